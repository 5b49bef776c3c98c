"""Lets the kernels of a graph with few rows overlap, as the library's own do.

Such a graph's time is that of reading weights, and of short kernels that leave memory idle. If each
of those lets the next kernel start at once, a product can fetch its first weights while they run.

Inductor's option `triton.enable_pdl` is not used. It makes a kernel wait only before it touches
what the kernel just ahead does, though that may have begun before its own predecessor ended, and
though a buffer's memory may be used again under another name. Here a kernel waits before anything.
"""

import math
from typing import Any

import torch
from torch._inductor import config
from torch._inductor.codegen.triton import TritonKernel
from torch._inductor.runtime.hints import ReductionHint
from torch._inductor.scheduler import SchedulerNode
from torch._inductor.utils import IndentedBuffer
from torch._inductor.virtualized import V
from torch.fx import Graph

from .graphs import hint, log, value

_FEW_ROWS = 64
_LONGEST_ROW = 8192  # that one block holds in its registers
_FEW_ELEMENTS = _FEW_ROWS * _LONGEST_ROW

PROLOGUE = ("tl.extra.cuda.gdc_launch_dependents()", "tl.extra.cuda.gdc_wait()")


def is_possible(device: torch.device) -> bool:
    is_nvidia = device.type == "cuda" and not torch.version.hip
    return is_nvidia and torch.cuda.get_device_capability(device)[0] >= 9


def _is_at_most(size: Any, limit: int) -> bool:
    return bool(V.graph.sizevars.statically_known_leq(size, limit))


class Kernel(TritonKernel):
    def codegen_static_numels(self, code: IndentedBuffer) -> None:
        """Inductor calls this for a kernel's first lines."""
        code.writelines(PROLOGUE)
        super().codegen_static_numels(code)

    def codegen_kernel(self, *args: Any, **kwargs: Any) -> str:
        """The loads and stores are written by now, so the option only changes the launch."""
        with config.patch({"triton.enable_pdl": True}):
            source: str = super().codegen_kernel(*args, **kwargs)
        if PROLOGUE[-1] not in source:
            raise RuntimeError('this PyTorch needs the option "jitgemm.overlap": False')
        return source

    def should_use_persistent_reduction(self) -> bool:
        """Each turn of a loop would wait for memory, with no other block to run meanwhile."""
        return super().should_use_persistent_reduction() or (
            self.inside_reduction
            and config.triton.persistent_reductions
            and self.features.get_reduction_hint() == ReductionHint.INNER
            and _is_at_most(self.features.reduction_numel, _LONGEST_ROW)
            and _is_at_most(self.features.reduction_numel * self.features.numel, _FEW_ELEMENTS)
        )


def _device_of_thin_products(graph: Graph) -> torch.device | None:
    """If all the products have few rows."""
    products = graph.find_nodes(op="call_function", target=torch.ops.jitgemm.fused.default)
    operands = [value(product.args[0][0]) for product in products]
    devices = {a.device for a in operands}
    is_thin = all(math.prod(map(hint, a.shape[:-1])) <= _FEW_ROWS for a in operands)
    return devices.pop() if is_thin and len(devices) == 1 else None


def _are_mostly_short(nodes: list[Any]) -> bool:
    """They are not in a convolutional network, whose one product may have few rows."""
    loops = [x.group[1] for x in nodes if isinstance(x, SchedulerNode) and x.is_gpu()]
    are_short = [_is_at_most(math.prod(sizes), _FEW_ELEMENTS) for sizes in loops]
    return 2 * sum(are_short) > len(loops)


def schedule(nodes: list[Any]) -> list[Any]:
    """A pass over Inductor's nodes, before it fuses them."""
    device = _device_of_thin_products(V.graph.graph)
    if not device or not is_possible(device) or config.cuda_backend != "triton":
        return nodes
    if not _are_mostly_short(nodes):
        return nodes
    log.debug("the products have few rows, so Inductor's kernels overlap")
    scheduler: Any = V.graph.scheduler
    scheduler.get_backend(device)._triton_scheduling.kernel_type = Kernel
    # A launch costs more than such a kernel's work, so even those that share no data are joined.
    nodes = scheduler.fuse_nodes(nodes)
    with config.patch(aggressive_fusion=True, score_fusion_memory_threshold=0):
        return list(scheduler.fuse_nodes(nodes))
