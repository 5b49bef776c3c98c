"""Lets `scaled_dot_product_attention` choose the kernel that it would in eager code.

Under tracing, a model cannot look at its mask, so it passes one even if that is causal or hides
nothing. It then repeats the keys and values of grouped heads too. That can cost more than all that
fusing gains. This pass runs on Dynamo's graph, since PyTorch chooses the kernel as it traces that.
"""

from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.fx import Graph, Node, map_arg
from torch.nn.attention import SDPBackend

from . import one_query
from .graphs import Refusal, equal, example, hint, log, same_shape
from .products import is_served

_ARGUMENTS = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal")
# What a mask may be made with. None of these is random, or writes in place.
_PURE = {
    *("arange", "ones", "zeros", "new_ones", "new_zeros", "full", "tril", "triu", "diff", "cumsum"),
    *("add", "sub", "abs", "floordiv", "lt", "le", "gt", "ge", "eq", "ne"),
    *("and", "and_", "or", "or_", "invert"),
    *("getitem", "unsqueeze", "expand", "view", "reshape", "contiguous", "to", "bool", "long"),
}


def _name(node: Node) -> str:
    """Of a tensor's method, or of a function of PyTorch's or Python's own. Otherwise nothing."""
    target: Any = node.target
    if node.op == "call_method":
        return str(target[2:-2] if target.startswith("__") else target)
    is_known = node.op == "call_function" and getattr(target, "__module__", "") in (
        "torch",
        "_operator",
    )
    return str(getattr(target, "__name__", "")) if is_known else ""


# ---- Masks ----


def _evaluate(node: Node, known: dict[Node, Tensor]) -> Tensor:
    if node not in known:
        tensor = example(node)
        if _name(node) not in _PURE or not isinstance(tensor, Tensor):
            raise Refusal(f"its mask depends on {node}")
        if tensor.is_floating_point() or tensor.is_inference() or tensor._version:
            raise Refusal(f"its mask depends on {node}, which is not of integers, or is written to")
        args, kwargs = map_arg((node.args, node.kwargs), lambda x: _evaluate(x, known))
        target: Any = node.target
        method = node.op == "call_method"
        known[node] = (getattr(Tensor, target) if method else target)(*args, **kwargs)
    return known[node]


def _kind_of(mask: Node) -> str:
    """Refuses all but a constant mask that is "empty" or "causal"."""
    allowed = _evaluate(mask, {})
    if allowed.dtype == torch.bool and allowed.dim() >= 2:
        if allowed.all():
            return "empty"
        rows, columns = allowed.shape[-2:]
        if rows == columns and (allowed == allowed.new_ones(rows, columns).tril()).all():
            return "causal"
    raise Refusal("its mask is neither causal nor empty")


def _simplify_mask(node: Node, named: dict[str, Any], kinds: dict[Node, str]) -> None:
    mask = named["attn_mask"]
    try:
        if mask not in kinds:
            kinds[mask] = _kind_of(mask)
    except Refusal as refusal:
        log.debug("%s keeps its mask: %s", node.name, refusal)
        if example(mask).dim() and not equal(example(mask).stride(-1), 1):  # no kernel takes it
            with node.graph.inserting_before(node):
                named["attn_mask"] = node.graph.call_method("contiguous", (mask,))
            named["attn_mask"].meta["example_value"] = example(mask).contiguous()
        return
    log.debug("%s drops its mask, which is %s", node.name, kinds[mask])
    named.update(attn_mask=None, is_causal=kinds[mask] == "causal")


# ---- Grouped heads ----


def _before_repeating(repeated: Node, attention: Node) -> Node | None:
    """The x of `x[:, :, None].expand(B, H, G, S, D).reshape(B, H * G, S, D)`."""
    chain = [repeated]
    for names in ("reshape",), ("expand",), ("getitem", "unsqueeze"):
        if _name(chain[-1]) not in names:
            return None
        chain.append(chain[-1].all_input_nodes[0])
    merged, expanded, _, source = (tuple(example(x).shape) for x in chain)
    index: Any = chain[2].args[-1]
    whole = slice(None)
    if index not in (2, (whole, whole, None), (whole, whole, None, whole, whole)):
        return None
    if (
        len(source) != 4
        or len(expanded) != 5
        or not same_shape(expanded[:2] + expanded[3:], source)
    ):
        return None
    between = repeated
    while between is not attention and _name(between) in _PURE:  # so nothing writes to either
        between = between.next
    is_merged = same_shape(merged, (source[0], source[1] * expanded[2], *source[2:]))
    return chain[3] if is_merged and between is attention else None


def _has_fused_kernel(named: dict[str, Any]) -> bool:
    def stand_in(node: Node) -> Tensor:
        tensor = example(node)
        row = torch.empty(hint(tensor.shape[-1]), dtype=tensor.dtype, device=tensor.device)
        return row.expand(*map(hint, tensor.shape)).requires_grad_(tensor.requires_grad)

    tensors = [x for x in named.values() if isinstance(x, Node)]
    if not all(isinstance(example(x), Tensor) and example(x).dim() for x in tensors):
        return False
    if not all(equal(example(x).stride(-1), 1) for x in tensors):
        return False
    arguments: Any = map_arg(named, stand_in)
    try:
        return torch._fused_sdp_choice(**arguments) != SDPBackend.MATH.value
    except RuntimeError:  # the caller has turned off each kernel that could serve
        return False


def _share_heads(node: Node, named: dict[str, Any]) -> None:
    key, value = (_before_repeating(named[name], node) for name in ("key", "value"))
    if not key or not value:
        return
    heads = [example(x).shape[-3:-2] for x in (named["query"], named["key"], key, value)]
    shared = named | {"key": key, "value": value, "enable_gqa": True}
    if same_shape(*heads[:2]) and same_shape(*heads[2:]) and _has_fused_kernel(shared):
        log.debug("%s reads its keys and values without repeating them", node.name)
        named.update(shared)


# ---- The pass ----


def _takes_any_layout(user: Node) -> bool:
    """Each kernel has its own order for the result, which a `view` might not suit."""
    if _name(user) in ("transpose", "permute"):
        return all(map(_takes_any_layout, user.users))
    return _name(user) in ("contiguous", "reshape")


def simplify(graph: Graph) -> None:
    if any(getattr(x.target, "__module__", "") == "torch.nn.attention" for x in graph.nodes):
        return  # the model chooses its own kernels
    kinds: dict[Node, str] = {}
    attention = torch.nn.functional.scaled_dot_product_attention
    for node in graph.find_nodes(op="call_function", target=attention):
        # A subclass, such as DTensor, has rules of its own for attention.
        is_plain = all(type(example(x)) is FakeTensor for x in (node, *node.all_input_nodes))
        if not (is_plain and is_served(example(node)) and all(map(_takes_any_layout, node.users))):
            continue
        named = dict(zip(_ARGUMENTS, node.args, strict=False)) | dict(node.kwargs)
        if named.get("attn_mask") is not None and named.get("is_causal", False) is False:
            _simplify_mask(node, named, kinds)
        _share_heads(node, named)
        if one_query.suits(node, named):
            log.debug("%s has one query, and becomes two products", node.name)
            one_query.rewrite(node, named)
        else:
            node.args, node.kwargs = tuple(named.pop(name) for name in _ARGUMENTS[:3]), named
