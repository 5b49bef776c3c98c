"""`torch.compile(model, backend="jitgemm")`: Inductor, with its products given to jitgemm.

The modules, in the order that a graph meets them:

    inductor.py    starts Inductor with our passes
    attention.py   spares attention the masks and copies that tracing forces on it
    one_query.py   turns a decoding step's attention into two products
    fusion.py      chooses what to fuse, and rewrites the graph
    mixtures.py    finds whole layers of experts
    products.py    reads the graph's many kinds of product as one
    joins.py       finds products that share an input, and columns that come in pairs
    regions.py     finds the work after a product that an epilogue can do
    operations.py  says what each of PyTorch's operations is as a term
    gains.py       estimates how much of that work is worth taking
    terms.py       turns terms into an epilogue's text
    fused.py       the operator that the rewritten graph calls
    overlap.py     lets Inductor's kernels overlap with products of few rows
    stacks.py      lays the weights of joined products end to end

They share graphs.py, which answers questions about nodes and makes new ones.
"""

from collections.abc import Callable, Sequence
from typing import Any

from torch._dynamo.backends import registry
from torch.fx import GraphModule


class Backend:
    def __call__(
        self,
        module: GraphModule,
        inputs: Sequence[Any],
        *,
        mode: str | None = None,
        options: dict[str, Any] | None = None,
    ) -> Callable[..., Any]:
        from .inductor import compile_module  # Inductor takes seconds to import

        return compile_module(module, inputs, mode, options or {})

    def reset(self) -> None:
        """`torch.compiler.reset` calls this, to free the CUDA graphs."""
        from torch._inductor.cudagraph_trees import reset_cudagraph_trees

        reset_cudagraph_trees()


backend: Any = Backend()

# If PyTorch knows the name, it has found the package's entry point, and registers that itself.
if "jitgemm" not in registry._BACKENDS:
    registry.register_backend(backend, name="jitgemm")
