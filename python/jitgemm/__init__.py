"""Matrix products, compiled and tuned for your shape and your GPU.

    y = jitgemm.matmul(x, w.T, bias=bias, activation="gelu")

Arrays come from any library that supports DLPack, and are used where they lie. The JIT_GEMM_*
variables are read at the first call. For autograd and torch.compile, see `jitgemm.torch`.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict, TypeVar

from . import _hooks, _native
from ._errors import ArgumentError, Error, MissError, StrideError

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = [
    "Activation",
    "ArgumentError",
    "Array",
    "Choice",
    "Counters",
    "Error",
    "MissError",
    "Options",
    "StrideError",
    "counters",
    "explain",
    "matmul",
    "pack",
    "preload",
    "prepare",
]
__version__ = _native.version


class Array(Protocol):
    """A PyTorch tensor, a CuPy or NumPy array, or anything else that supports DLPack."""

    def __dlpack__(self) -> Any: ...


_ArrayT = TypeVar("_ArrayT", bound=Array)
Activation = Literal["none", "relu", "gelu", "gelu_tanh", "silu"]
_WeightType = Literal["i8", "u8", "i4", "u4"]


class Options(TypedDict, total=False):
    """The keywords of a product. None stands for the default."""

    alpha: float | None
    beta: float | None
    """By default 1 if there is a `c`, else 0. With no `c`, it multiplies what `out` held."""
    c: Array | None
    bias: Array | None
    """[N], or [M, 1] for one value a row."""
    activation: Activation | None
    out_dtype: object
    """One of "f32", "f16" and "bf16", or that dtype of PyTorch, NumPy or CuPy. By default a's type,
    or bf16 for FP8."""

    scale_a: Array | None
    """One value, [M, 1] or [M], or [M, K / 128]."""
    scale_b: Array | None
    """One value, [N], [K / group, N], or for FP8 [K / 128, N / 128]."""
    zero_b: Array | None
    """Zero points of integer weights, in a floating type and in scale_b's shape."""
    b_dtype: _WeightType | None
    """What b's integers hold. With 4 bits, b is bytes [K / 2, N] with a stride of 1 along K."""
    b_layout: Literal["interleaved_1", "gptq", "awq"] | None
    """b is what `pack` made, or a checkpoint's `qweight`."""

    offsets: Array | None
    """Where each of G groups ends, in int32: along M if b is [G, K, N], along N if a is [G, M, K],
    and otherwise along K, which makes the result [G, M, N]."""
    expected: int | None
    """About how much of that size the groups will fill. It only affects speed."""

    stream: int | None
    """A stream's handle. By default, the current stream of a's library."""
    varying: Literal["m", "n", "k", "none"] | None
    """The size that changes from call to call, so that nearby values share a plan."""
    tf32: bool | None
    fast_accumulation: bool | None
    batch_invariant: bool | None
    b_constant: bool | None
    """These four are the flags of <jitgemm.h>."""
    max_multiprocessors: int | None
    workspace_limit: int | None


def matmul(
    a: _ArrayT, b: Array, *, out: _ArrayT | None = None, **options: Unpack[Options]
) -> _ArrayT:
    """Queues `activation(alpha * a @ b + beta * c + bias)`, summed in fp32 and rounded once.

    `a` is [..., M, K] and `b` is [..., K, N]; the leading axes broadcast. The result is `out`, or
    else a new array from a's library. The first call for a shape may compile and tune.
    """
    result: _ArrayT = _native.matmul(a, b, out, options)
    if out is not None and (bump := _hooks.version_bumper(out.__class__)):
        bump((out,))
    return result


def prepare(
    a: Array,
    b: Array,
    *,
    sizes: tuple[int, int] | None = None,
    out: Array | None = None,
    **options: Unpack[Options],
) -> int:
    """Does all that a first `matmul` would, short of launching.

    `sizes` gives the first and last value of the varying size, M by default, to prepare instead of
    the arrays' own. Returns the most bytes of workspace that any of those calls needs.
    """
    return _native.prepare(a, b, out, options, *(sizes or (0, 0)))


@dataclass(frozen=True)
class Choice:
    """The plan that serves a call: jit_gemm_choice in <jitgemm.h>."""

    name: str
    reason: str
    origin: str
    """One of "tuned", "quick", "cache", "preload" and "nearest"; "none" for an empty product."""
    tuned_here: bool
    microseconds: float
    launches: int
    workspace_size: int


def explain(a: Array, b: Array, *, out: Array | None = None, **options: Unpack[Options]) -> Choice:
    """Prepares this one call, and says what was chosen and why."""
    origins = ("none", "tuned", "quick", "cache", "preload", "nearest")
    facts = _native.explain(a, b, out, options)
    return Choice(facts[0], facts[1], origins[facts[2]], *facts[3:])


def pack(
    b: _ArrayT,
    *,
    b_dtype: _WeightType | None = None,
    b_layout: Literal["gptq", "awq"] | None = None,
    stream: int | None = None,
) -> _ArrayT:
    """Copies integer weights to the form that tensor cores read, which a plan may otherwise do at
    every call. Pass the result as `b`, with `b_layout="interleaved_1"` and the same other keywords.
    Nothing in it says that it is packed: without `b_layout`, it may be misread with no error.
    """
    keywords = {"b_dtype": b_dtype, "b_layout": b_layout, "stream": stream}
    packed: _ArrayT = _native.pack(b, keywords).swapaxes(-1, -2)
    return packed


def preload(path: str | os.PathLike[str], *, modules: bool = False) -> None:
    """Adds a bundle or a cache directory to the places that plans come from.

    With `modules`, it also loads the kernels onto the current device. The path holds executable
    code: trust it as you would a shared library.
    """
    _native.preload(os.fsencode(path), modules)


@dataclass(frozen=True)
class Counters:
    """Totals for this process: jit_gemm_counters in <jitgemm.h>."""

    memory_hits: int
    preload_hits: int
    cache_hits: int
    nearest_hits: int
    tuned: int
    quick: int
    failed: int
    missed_absent: int
    missed_stale: int
    missed_incompatible: int
    missed_damaged: int
    compiles: int
    rejected: int
    cache_faults: int


def counters() -> Counters:
    """How lookups of plans have ended, and how many kernels were compiled."""
    return Counters(*memoryview(_native.counters()).cast("q"))
