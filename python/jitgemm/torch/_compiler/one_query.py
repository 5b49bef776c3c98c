"""Turns the attention of a decoding step into two products, with a softmax between them.

With one query and a small cache, PyTorch's kernels spend their time in starting and ending. These
three overlap with their neighbours. Like attention.py, this works on Dynamo's graph.
"""

import math
from typing import Any, cast

import torch
from torch import Tensor
from torch.fx import Node, Proxy, map_arg
from torch.fx.proxy import GraphAppendingTracer

from . import overlap
from .graphs import example, is_packed
from .products import HALVES

_MOST_BYTES = 32 << 20  # of keys and values


def _is_read_in_place(cache: Tensor) -> bool:
    """At full speed, and with one stride for the batch and the heads."""
    strides = cache.stride()
    is_aligned = all(x % 8 == 0 for x in (*cache.shape[2:], *strides[:3]))
    return is_aligned and strides[3] == 1 and is_packed(cache.shape[:2], strides[:2], strides[1])


def suits(node: Node, named: dict[str, Any]) -> bool:
    """A cache that grows is left alone, since its sizes would each need plans."""
    tensors = [example(x) for x in named.values() if isinstance(x, Node)]
    if not all(isinstance(x, Tensor) for x in tensors):
        return False
    if not all(isinstance(size, int) for x in tensors for size in (*x.shape, *x.stride())):
        return False
    if named.get("is_causal") or named.get("dropout_p") or example(node).requires_grad:
        return False
    q, k, v = (example(named[name]) for name in ("query", "key", "value"))
    return (
        (q.is_cpu or overlap.is_possible(q.device))  # the host backend stands for such a card
        and all(x.dim() == 4 and x.dtype == example(node).dtype for x in (q, k, v))
        and q.dtype in HALVES
        and q.shape[2] == 1
        and q.shape[0] == k.shape[0]
        and q.shape[1] >= k.shape[1]
        and k.shape[:3] == v.shape[:3]
        and 0 < k.nbytes + v.nbytes <= _MOST_BYTES
        and all(map(_is_read_in_place, (k, v)))
    )


class _Tracer(GraphAppendingTracer):
    """It gives each node an example, as Dynamo does."""

    def create_node(self, *args: Any, **kwargs: Any) -> Node:
        node: Any = super().create_node(*args, **kwargs)
        function = getattr(Tensor, node.target) if node.op == "call_method" else node.target
        examples: Any = map_arg((node.args, node.kwargs), example)
        node.meta["example_value"] = function(*examples[0], **examples[1])
        return cast(Node, node)


def _attend(scale: float | None, q: Any, k: Any, v: Any, mask: Any = None) -> Any:
    """Of proxies. The heads that share their keys are the rows of one product."""
    batch, heads, _, width = example(q.node).shape
    groups = example(k.node).shape[1]
    by_heads, by_groups = (batch, heads, 1, -1), (batch, groups, heads // groups, -1)
    product = torch.ops.jitgemm.matmul.default

    scores = product(q.reshape(by_groups), k.transpose(2, 3), out_dtype=torch.float32)
    scores = scores.view(by_heads) * (width**-0.5 if scale is None else scale)
    if mask is not None:
        is_boolean = example(mask.node).dtype == torch.bool
        scores = scores.masked_fill(~mask, -math.inf) if is_boolean else scores + mask
    # The two limits change only a row that is wholly hidden, which must give zeros.
    weights = (scores - scores.amax(-1, True).clamp_min(torch.finfo(torch.float32).min)).exp()
    weights = (weights / weights.sum(-1, True).clamp_min(1)).to(example(v.node).dtype)
    return product(weights.view(by_groups), v).view(by_heads)


def rewrite(node: Node, named: dict[str, Any]) -> None:
    tracer = _Tracer(node.graph)
    operands = [named.get(name) for name in ("query", "key", "value", "attn_mask")]
    with node.graph.inserting_before(node):
        result = _attend(named.get("scale"), *(Proxy(x, tracer) for x in operands if x))
    node.replace_all_uses_with(result.node)
    node.graph.erase_node(node)
