"""Questions about a graph's nodes and their sizes, and making new nodes.

Sizes may be symbols. Nothing here adds a guard on them, so nothing causes a recompilation.
"""

import logging
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._dispatch.python import enable_python_dispatcher
from torch._inductor.lowering import fallbacks, lowerings
from torch._ops import OpOverload
from torch.fx import Graph, Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true

aten, prims = torch.ops.aten, torch.ops.prims
log = logging.getLogger("jitgemm.torch")

_RESHAPES = (aten.reshape, aten.view, aten._unsafe_view, aten.unsqueeze, aten.squeeze, aten.alias)
_LIBRARY_CALLS = (
    *(aten.mm, aten.addmm, aten.bmm, aten.baddbmm, aten._int_mm, aten._weight_int8pack_mm),
    *(aten._scaled_mm, aten._grouped_mm, aten._scaled_grouped_mm, aten.convolution),
)


class Refusal(Exception):
    """Why something is left to Inductor, in words for the log."""


# ---- Sizes ----


def value(node: Any) -> Tensor:
    tensor: Tensor = node.meta["val"]
    return tensor


def example(node: Any) -> Any:
    """As `value`, in Dynamo's graph."""
    return node.meta.get("example_value")


def is_tensor(argument: Any) -> bool:
    return isinstance(argument, Node) and isinstance(argument.meta.get("val"), Tensor)


def equal(one: Any, other: Any) -> bool:
    return statically_known_true(one == other)


def same_shape(one: Sequence[Any], other: Sequence[Any]) -> bool:
    return len(one) == len(other) and all(map(equal, one, other))


def is_fixed(size: Any) -> bool:
    return isinstance(size, int) or bool(size.node.expr.is_number)


def hint(size: Any) -> int:
    """Its value in the call that is being compiled, or 0 if it depends on data."""
    return size if isinstance(size, int) else int(size.node.hint or 0)


def is_packed(sizes: Sequence[Any], strides: Sequence[Any], step: Any = 1) -> bool:
    """Are the elements `step` apart, in order?"""
    return all(
        equal(size, 1) or equal(stride, step * math.prod(sizes[axis + 1 :]))
        for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True))
    )


def is_contiguous(tensor: Tensor) -> bool:
    return is_packed(tensor.shape, tensor.stride())


# ---- Kinds of node ----


def operation(node: Any) -> Any:
    """What the node calls, whichever overload that is."""
    target = getattr(node, "target", None)
    return getattr(target, "overloadpacket", target)


def arguments(node: Any) -> dict[str, Any]:
    """By their names in the operator's schema, with the defaults."""
    named = {x.name: x.default_value for x in node.target._schema.arguments}
    return named | dict(zip(named, node.args, strict=False)) | dict(node.kwargs)


def is_reshape(node: Node) -> bool:
    """Does it keep the elements in their order?"""
    return operation(node) in _RESHAPES and node.target is not aten.view.dtype


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.all_input_nodes[0])
    return is_reshape(node) or (isinstance(node.target, OpOverload) and node.target.is_view)


def is_elementwise(node: Node) -> bool:
    is_tagged = torch.Tag.pointwise in getattr(node.target, "tags", ())
    return bool(node.all_input_nodes) and (
        is_tagged or operation(node) is prims.convert_element_type
    )


def is_opaque(node: Node) -> bool:
    """Inductor generates no code for such a node, so its arguments and results are in memory."""
    if not isinstance(target := node.target, OpOverload):
        return node.op != "call_function" or isinstance(target, torch._ops.HigherOrderOperator)
    is_generated = target in lowerings and target not in fallbacks
    return operation(node) in _LIBRARY_CALLS or not (is_generated or is_view(node))


def is_mutation(node: Node) -> bool:
    return isinstance(node.target, OpOverload) and node.target._schema.is_mutable


# ---- Neighbours ----


def before_reshapes(node: Node) -> Node:
    return before_reshapes(node.all_input_nodes[0]) if is_reshape(node) else node


def before_views(node: Node) -> Node:
    return before_views(node.all_input_nodes[0]) if is_view(node) else node


def users_after_reshapes(node: Node) -> Iterator[Node]:
    for user in node.users:
        yield from users_after_reshapes(user) if is_reshape(user) else [user]


def users_after_views(node: Node) -> Iterator[Node]:
    for user in node.users:
        yield from users_after_views(user) if is_view(user) else [user]


def depends_on_layout(node: Node) -> bool:
    """Would any user notice if the node's elements lay elsewhere in memory?"""
    return any(
        operation(user) in (aten.as_strided, aten.as_strided_scatter)
        or user.target is aten.view.dtype
        or (is_view(user) and depends_on_layout(user))
        for user in node.users
    )


def is_stored(node: Node) -> bool:
    """Does Inductor write it to memory in any case? We assume so too if two kernels need it, unless
    each can compute it from one other tensor."""
    node = before_views(node)
    if is_opaque(node.all_input_nodes[0] if node.target is operator.getitem else node):
        return True
    users = sorted(set(users_after_views(node)))
    if any(map(is_opaque, users)):
        return True
    if not users or _has_one_source(node):
        return False
    between = users[0]
    while between < users[-1] and not is_opaque(between):
        between = between.next
    return is_opaque(between)


def _has_one_source(node: Node, most: int = 16) -> bool:
    """Is it a function of one tensor's elements?"""
    needed = {node}
    for _ in range(most):
        last = max(needed)
        if not is_elementwise(last) and not is_reshape(last):
            break
        needed = needed - {last} | set(last.all_input_nodes)
    return len(needed) == 1 and node not in needed


def late_ancestors(node: Node, place: Node, most: int = 64) -> list[Node] | None:
    """What must move ahead of `place`, for the node to be ready there. None if that is too much."""
    late: set[Node] = set()
    waiting = [node]
    while waiting:
        ancestor = waiting.pop()
        if ancestor < place or ancestor in late:
            continue
        if is_opaque(ancestor) or ancestor is place or len(late) == most:
            return None
        late.add(ancestor)
        waiting += ancestor.all_input_nodes
    return sorted(late)


# ---- Changing a graph ----


def call(place: Node, target: Any, *args: Any) -> Node:
    """A new node, just ahead of `place`."""
    with place.graph.inserting_before(place):
        node = place.graph.call_function(target, args)
    values: Any = map_arg(args, value)
    with enable_python_dispatcher():
        node.meta["val"] = target(*values)
    return node


def sizes(graph: Graph, shape: Sequence[Any]) -> list[Any]:
    """The shape as `reshape` takes it: numbers, the graph's symbols, and at most one -1."""
    named: list[Any] = [hint(size) if is_fixed(size) else -1 for size in shape]
    if named.count(-1) > 1:
        symbols = {
            symbol.node.expr: node
            for node in graph.find_nodes(op="placeholder")
            if isinstance(symbol := node.meta.get("val"), torch.SymInt)
        }
        named = [hint(x) if is_fixed(x) else symbols.get(x.node.expr, -1) for x in shape]
    if named.count(-1) > 1:
        raise Refusal(f"the graph has no names for the sizes {list(shape)}")
    return named


def reshape(place: Node, node: Node, shape: Sequence[Any]) -> Node:
    if same_shape(value(node).shape, shape):
        return node
    return call(place, aten.reshape.default, node, sizes(place.graph, shape))


def replace(replacements: dict[Node, Node]) -> None:
    """It also erases what only the old nodes needed, so that later questions get true answers."""
    for old, new in replacements.items():
        old.replace_all_uses_with(new)
    waiting = list(replacements)
    while waiting:
        node = waiting.pop()
        if not node.users and not node._erased and not node.is_impure():
            waiting += node.all_input_nodes
            node.graph.erase_node(node)
