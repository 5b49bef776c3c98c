"""The pass: it gives each product to jitgemm, with the best epilogue and the products beside it."""

import itertools
import operator
from collections.abc import Collection
from typing import Any

import torch
from torch._inductor import config
from torch.fx import Graph, Node

from . import gains, joins, mixtures
from .fused import DTYPE_NAMES, Recipe
from .gains import Epilogue
from .graphs import (
    Refusal,
    aten,
    call,
    equal,
    hint,
    is_mutation,
    is_opaque,
    late_ancestors,
    log,
    prims,
    replace,
    reshape,
    users_after_views,
    value,
)
from .products import FLOATS, Product, is_product, read
from .regions import ROUNDINGS, Region, Value
from .terms import Term, text_of

DECOMPOSED_LATE = (aten.mm.default, aten.bmm.default)
_ACTIVATIONS = ("relu", "gelu", "gelu_tanh", "silu")


def _report(products: list[Product], outcome: str) -> None:
    first = products[0]
    shape = "x".join(map(str, (*first.rows, sum(x.n for x in products), first.k)))
    log.debug("%s (%s): %s", " and ".join(x.node.name for x in products), shape, outcome)


def _report_rest(region: Region, epilogue: Epilogue | None) -> None:
    taken = epilogue.steps if epilogue else []
    if rest := region.steps[len(taken) :]:
        log.debug("    not worth fusing: %s", ", ".join(step.node.name for step in rest))
    for node, reason in region.refusals.items():
        log.debug("    cannot fuse %s: %s", node.name, reason)


# ---- Rewriting ----


def _place(products: list[Product]) -> Node:
    return min(product.node for product in products)


def _launch(
    products: list[Product],
    keywords: dict[str, Any],
    inputs: dict[str, Node],
    outputs: dict[str, Value],
) -> list[Node]:
    """Adds the operator's node, and returns a node for each of its results."""
    place, first = _place(products), products[0]
    arrays = {
        name: [x.arrays[name] for x in (products if name in joins.ALONG_N else [first])]
        for name in first.arrays
    }
    tensors = [*itertools.chain(*arrays.values()), *inputs.values()]
    for tensor in tensors:
        _make_ready(tensor, place)
    recipe = Recipe(
        {name: len(parts) for name, parts in arrays.items()},
        first.keywords | keywords,
        list(inputs),
        {name: (x.form, str(value(x.node).dtype).split(".")[1]) for name, x in outputs.items()},
    )
    results = call(place, torch.ops.jitgemm.fused.default, tensors, str(recipe))
    return [call(place, operator.getitem, results, i) for i in range(len(value(results)))]


def _make_ready(node: Node, place: Node) -> None:
    for ancestor in late_ancestors(node, place) or []:
        place.prepend(ancestor)


def _rewrite_bare(products: list[Product]) -> None:
    _report(products, "joined, with no epilogue" if len(products) > 1 else "no epilogue")
    first, place = products[0], _place(products)
    (d,) = _launch(products, {"out_dtype": DTYPE_NAMES[value(first.node).dtype]}, {}, {})
    parts, start = {}, 0
    for product in products:
        part = d
        if len(products) > 1:
            part = call(place, aten.slice.Tensor, d, 1, start, start := start + hint(product.n))
            # What the graph returns, or may write into, must not be part of a wider matrix.
            users = users_after_views(product.node)
            if any(is_opaque(x) and not isinstance(x.target, torch._ops.OpOverload) for x in users):
                part = call(place, aten.clone.default, part)
        parts[product.node] = reshape(place, part, value(product.node).shape)
    replace(parts)


def _stored(output: Value) -> Term:
    """Storing rounds, so the term need not."""
    term = output.term
    return term.arguments[0] if term.word == ROUNDINGS.get(value(output.node).dtype) else term


def _program(product: Product, terms: dict[str, Term]) -> dict[str, Any]:
    """The simplest programs have keywords, whose plans are shared with other callers."""
    if list(terms) == ["d"]:
        d = terms["d"]
        if d.word == "acc":
            return {}
        is_activation = d.word in _ACTIVATIONS and d.arguments[0].word == "acc"
        if is_activation and "activation" not in product.keywords:
            return {"activation": d.word}
    return {"epilogue": text_of(terms)}


def _rewrite(products: list[Product], epilogue: Epilogue, pair: int | None = None) -> None:
    region, place = epilogue.region, _place(products)
    d = epilogue.d
    others = {f"y{i}": x for i, x in enumerate(x for x in epilogue.outputs if x is not d)}
    outputs = ({"d": d} if d else {}) | others
    terms = {name: _stored(x) for name, x in outputs.items()}
    keywords = _program(products[0], terms)
    _report(products, f"fused {', '.join(x.node.name for x in epilogue.steps)} as {text_of(terms)}")
    _report_rest(region, epilogue)

    if d:
        keywords["out_dtype"] = DTYPE_NAMES[value(d.node).dtype]
    if pair:
        keywords["pair"] = pair
    inputs = {}
    for x in epilogue.inputs:
        _make_ready(x.node, place)
        inputs[x.term.word] = reshape(place, x.node, region.shape_of(x.form))
    results = _launch(products, keywords, inputs, others)
    replace(
        {
            x.node: reshape(place, result, value(x.node).shape)
            for x, result in zip(outputs.values(), results, strict=True)
        }
    )


# ---- Choosing ----


def _region(product: Product) -> Region:
    return Region(product, {product.node: "acc"}, product.n, product.node)


def _takes_epilogue(product: Product) -> bool:
    return product.groups_divide_rows or not product.is_grouped


def _of_pair(products: list[Product], roots: dict[Node, str]) -> Epilogue | None:
    """The best epilogue, if it combines the two halves."""
    width = sum(hint(x.n) for x in products) // 2
    epilogue = gains.best(Region(products[0], roots, width, _place(products)))
    outputs = epilogue.outputs if epilogue else []
    return epilogue if any({"acc0", "acc1"} <= x.term.names() for x in outputs) else None


def _fuse_with_siblings(product: Product, weights: joins.Weights) -> bool:
    """Two of them may make a pair. Those with no epilogue of their own can share a launch."""
    siblings = joins.siblings(product, weights)
    for two in map(list, itertools.combinations(siblings, 2)):
        if product in two and joins.can_pair(*two):
            epilogue = _of_pair(two, {two[0].node: "acc0", two[1].node: "acc1"})
            if epilogue and weights.claim(two):
                _rewrite(two, epilogue, hint(product.n))
                return True
    bare = [x for x in siblings if not joins.meets(x, siblings) and not gains.best(_region(x))]
    if product not in bare or len(bare) < 2 or not weights.claim(bare):
        return False
    _rewrite_bare(bare)
    return True


def _fuse(product: Product, weights: joins.Weights) -> None:
    if not _takes_epilogue(product):
        return _rewrite_bare([product])
    if (halves := joins.halves(product)) and (epilogue := _of_pair([product], halves[0])):
        return _rewrite([product], epilogue, halves[1])
    if _fuse_with_siblings(product, weights):
        return
    region = _region(product)
    if epilogue := gains.best(region):
        return _rewrite([product], epilogue)
    _rewrite_bare([product])
    _report_rest(region, None)


def _decompose(node: Node) -> None:
    """Under max-autotune, Inductor makes a product of vectors a sum, which it can fuse and tune.
    That is put off until here, so that the pass sees such products first. An outer product, such as
    RoPE's angles, needs no launch of its own in any mode."""
    if node.target not in DECOMPOSED_LATE:
        return
    result = value(node)
    is_outer = equal(value(node.args[0]).shape[-1], 1) and result.dtype in FLOATS
    is_tuned = result.is_cuda and config.coordinate_descent_tuning
    if not is_outer and not (is_tuned and any(equal(size, 1) for size in result.shape[-2:])):
        return
    wide = torch.promote_types(result.dtype, torch.float32)
    a, b = (call(node, prims.convert_element_type.default, x, wide) for x in node.args)
    a, b = call(node, aten.unsqueeze.default, a, -1), call(node, aten.unsqueeze.default, b, -3)
    total = call(node, aten.sum.dim_IntList, call(node, aten.mul.Tensor, a, b), [-2])
    replace({node: call(node, prims.convert_element_type.default, total, result.dtype)})


def fuse(graph: Graph, joinable: Collection[int]) -> None:
    """`joinable` numbers the compiled function's inputs that may be moved into stacks."""
    weights = joins.Weights(graph, set(joinable))
    # Nodes can be moved only where nothing is written in place, which is at most at the end.
    if any(map(is_product, itertools.dropwhile(lambda x: not is_mutation(x), graph.nodes))):
        log.debug("a graph is left to Inductor: it writes in place ahead of a product")
        return
    for node in list(filter(mixtures.might_end_layer, graph.nodes)):
        try:
            log.debug("%s: fused a layer of experts, with %s", node.name, mixtures.fuse_layer(node))
        except Refusal as refusal:
            log.debug("%s is not taken as a layer of experts: %s", node.name, refusal)
    for node in list(filter(is_product, graph.nodes)):
        if node._erased:
            continue
        try:
            product = read(node)
        except Refusal as refusal:
            log.debug("%s is left as it is: %s", node.name, refusal)
            _decompose(node)
            continue
        _fuse(product, weights)
    graph.eliminate_dead_code()
    graph.lint()
