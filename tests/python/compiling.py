"""Runs the backend as far as its pass, and then interprets the graph in place of Inductor."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from tensors import DEVICE, ON_GPU, torch
from torch._functorch.aot_autograd import make_boxed_func
from torch._inductor import compile_fx, config
from torch.utils._pytree import tree_leaves

import jitgemm.torch  # noqa: F401 (registers the backend)
from jitgemm.torch._compiler import overlap
from jitgemm.torch._compiler.fused import Recipe, parse

OVERLAPS = not ON_GPU or overlap.is_possible(torch.device(DEVICE))


class Graphs:
    """What was compiled."""

    def __init__(self) -> None:
        self.nodes: list[torch.fx.Node] = []

    def interpret(self, module: torch.fx.GraphModule, *_: Any, **__: Any) -> Callable[..., Any]:
        compile_fx.view_to_reshape(module)
        earlier: Any = config.post_grad_custom_pre_pass
        earlier(module.graph)
        module.recompile()
        self.nodes += module.graph.nodes
        run: Callable[..., Any] = make_boxed_func(module.forward)
        return run

    def count(self, name: str) -> int:
        """Of the calls of an operator, such as "aten.mm"."""
        return sum(str(node.target).startswith(f"{name}.") for node in self.nodes)

    @property
    def others(self) -> set[str]:
        """The names of PyTorch's operators that are left."""
        targets = [str(node.target).split(".") for node in self.nodes]
        return {words[1] for words in targets if words[0] in ("aten", "prims")}

    @property
    def recipes(self) -> list[Recipe]:
        fused = [node for node in self.nodes if node.target is torch.ops.jitgemm.fused.default]
        return [parse(node.args[1]) for node in fused]

    @property
    def programs(self) -> list[str]:
        """Each product's epilogue or activation, or else nothing."""
        return [
            x.keywords.get("epilogue") or x.keywords.get("activation", "") for x in self.recipes
        ]

    @property
    def parts(self) -> list[int]:
        """How many products each one joins."""
        return [recipe.arrays["b"] for recipe in self.recipes]


@contextlib.contextmanager
def interpreted() -> Iterator[Graphs]:
    graphs = Graphs()
    stopped = functools.partial(compile_fx.compile_fx, inner_compile=graphs.interpret)
    torch.compiler.reset()
    with (
        mock.patch.object(compile_fx, "compile_fx", stopped),
        torch._functorch.config.patch(enable_autograd_cache=False),
        config.patch(fallback_random=True),
    ):
        yield graphs


def assert_near(ours: Any, theirs: Any, slack: float = 2**-6) -> None:
    """PyTorch rounds to 16 bits after each operation, so an element may be out by a few roundings
    of the largest."""
    for one, other in zip(tree_leaves(ours), tree_leaves(theirs), strict=True):
        largest = float(other.detach().abs().max())
        torch.testing.assert_close(one, other, rtol=0, atol=slack * largest)
