"""Starts Inductor, with a pass over each graph that it is about to lower."""

import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch._inductor import compile_fx, config
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch._inductor.decomposition import select_decomp_table
from torch.fx import Graph, GraphModule

from .._routes import _backend_is_host
from . import attention, overlap, stacks
from .fusion import DECOMPOSED_LATE, fuse
from .graphs import log

_SOURCES = tuple(sorted(map(str, Path(__file__).parent.glob("*.py"))))

if os.getenv("JIT_GEMM_LOG", "").strip(" \"'").lower() == "debug":
    _handler = logging.StreamHandler()
    _handler.setFormatter(logging.Formatter("jitgemm: debug: %(message)s"))
    log.addHandler(_handler)
    log.setLevel(logging.DEBUG)


class Pass(CustomGraphPass):
    """`joinable` numbers the inputs that may be stacked. `earlier` is the caller's own pass."""

    def __init__(self, joinable: list[int], earlier: Any) -> None:
        self.joinable, self.earlier = joinable, earlier

    def __call__(self, graph: Graph) -> None:
        if self.earlier:
            self.earlier(graph)
        fuse(graph, self.joinable)

    def uuid(self) -> bytes | None:
        """None turns Inductor's cache off. A graph from there would have nothing to log."""
        earlier = getattr(self.earlier, "uuid", lambda: None)() if self.earlier else ""
        if earlier is None or log.isEnabledFor(logging.DEBUG):
            return None
        return get_hash_for_files(_SOURCES, repr((self.joinable, earlier, _backend_is_host())))


class SchedulingPass(CustomGraphPass):
    def __call__(self, nodes: Any) -> Any:
        return overlap.schedule(nodes)

    def uuid(self) -> bytes:
        return get_hash_for_files(_SOURCES)


def _joinable(inputs: Sequence[Any], module: GraphModule) -> list[int]:
    placeholders = module.graph.find_nodes(op="placeholder")
    return [
        number
        for number, (node, given) in enumerate(zip(placeholders, inputs, strict=True))
        if node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type")
        or isinstance(given, torch.nn.Parameter)
        if stacks.is_movable(given)
    ]


def _take(options: dict[str, Any], name: str) -> bool:
    """Removes one of our own options, which Inductor would refuse."""
    if not isinstance(is_on := options.pop(name, True), bool):
        raise TypeError(f"the option {name} is {is_on!r}: it must be True or False")
    return is_on


def compile_module(
    module: GraphModule, inputs: Sequence[Any], mode: str | None, options: dict[str, Any]
) -> Callable[..., Any]:
    options = dict(options)
    is_training = torch.is_grad_enabled() and any(getattr(x, "requires_grad", 0) for x in inputs)
    # Training has little to gain by joining, and its saved tensors would pin the weights.
    joins = _take(options, "jitgemm.join") and not is_training
    joinable = _joinable(inputs, module) if joins else []
    if _take(options, "jitgemm.attention"):
        attention.simplify(module.graph)
        module.recompile()
    overlaps = _take(options, "jitgemm.overlap") and not is_training
    settings = torch._TorchCompileInductorWrapper(mode, options, None).config
    if settings.get("cpp_wrapper", config.cpp_wrapper):
        raise ValueError("Inductor's cpp_wrapper cannot call jitgemm's operators: turn it off")
    if not is_training:  # Inductor would copy operands to suit cuBLAS, and so keep products apart
        settings.setdefault("shape_padding", False)
    earlier = settings.get("post_grad_custom_pre_pass", config.post_grad_custom_pre_pass)
    settings["post_grad_custom_pre_pass"] = Pass(joinable, earlier)
    with config.patch(settings):
        table = select_decomp_table()
        # The caller's own choices for these come first.
        if overlaps and not config._pre_fusion_custom_pass and not config.triton.enable_pdl:
            settings["_pre_fusion_custom_pass"] = SchedulingPass()
    decompositions = {name: how for name, how in table.items() if name not in DECOMPOSED_LATE}
    compiled: Any = compile_fx.compile_fx(
        module, inputs, config_patches=settings, decompositions=decompositions
    )
    return stacks.moving(compiled) if joinable else compiled
