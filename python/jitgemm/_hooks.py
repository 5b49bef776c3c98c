"""What the extension leaves to Python: the rare, and whatever differs among array libraries."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from . import _nvrtc
from ._errors import ArgumentError, Error, MissError, StrideError

_DLPACK_CPU, _DLPACK_ROCM = 1, 10
_DTYPES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16", "i8": "int8", "u8": "uint8"}
_ERRORS = {"JIT_GEMM_INVALID_ARGUMENT": ArgumentError, "JIT_GEMM_MISS": MissError}


def error(status: str, message: str, to_copy: str | None) -> Error:
    made = _ERRORS.get(status, Error)(message)
    if to_copy:
        made = StrideError(f"{to_copy} needs a copy: {message}")
        made.operand = to_copy
    made.status = status
    return made


@functools.cache
def dtype_word(dtype: object) -> str:
    """Our word for a type of PyTorch, NumPy or CuPy, or failing that, a name for the message."""
    name = getattr(dtype, "__name__", str(dtype))
    return next((word for word, own in _DTYPES.items() if name in (own, f"torch.{own}")), name)


def find_compiler() -> bytes | None:
    """None leaves the search to the library."""
    if os.getenv("JIT_GEMM_COMPILER") or os.getenv("JIT_GEMM_BACKEND", "") not in ("", "cuda"):
        return None
    path = _nvrtc.for_driver()
    return os.fsencode(path) if path else None


def _find_library(kind: type) -> str | None:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((name for name in packages if name in ("torch", "cupy", "numpy")), None)


_library: Callable[[type], str | None] = functools.cache(_find_library)


@functools.cache
def version_bumper(kind: type) -> Callable[[tuple[Any]], None] | None:
    """What tells autograd that arrays of this kind were written, so that it refuses to use a saved
    one. It is what torch.autograd.graph.increment_version calls, at half the cost."""
    return sys.modules["torch"]._C._increment_version if _library(kind) == "torch" else None


def export(name: str, array: Any, stream: int) -> object:
    """A DLPack capsule of the array, which will be ready for work on the stream."""
    if not hasattr(array, "__dlpack__"):
        raise TypeError(f"{name} must be an array that supports DLPack, not {type(array).__name__}")
    device_type, _ = array.__dlpack_device__()
    # DLPack calls CUDA's default stream 1, and ROCm's 0.
    number = {_DLPACK_CPU: None, _DLPACK_ROCM: stream}.get(device_type, stream or 1)
    try:
        return array.__dlpack__(stream=number, max_version=(1, 0))
    except TypeError:  # from before DLPack 1
        return array.__dlpack__(stream=number)


def current_stream(array: Any) -> int:
    match _library(type(array)):
        case "torch" if array.is_cuda:
            return int(sys.modules["torch"].cuda.current_stream(array.device).cuda_stream)
        case "cupy":
            return int(sys.modules["cupy"].cuda.get_current_stream(array.device.id).ptr)
    return 0


def make_current(array: Any) -> contextlib.ExitStack:
    """Switches to the array's device until the stack is closed, if its library is known."""
    stack = contextlib.ExitStack()
    match _library(type(array)):
        case "torch":
            stack.enter_context(sys.modules["torch"].cuda.device(array.device))
        case "cupy":
            stack.enter_context(array.device)
    return stack


def empty(like: Any, shape: tuple[int, ...], dtype: str | None) -> Any:
    """An array from the library of `like`, on its device, and by default of its type."""
    library = _library(type(like))
    if library == "torch":
        if dtype is None:
            return like.new_empty(shape)
        return like.new_empty(shape, dtype=getattr(sys.modules["torch"], _DTYPES[dtype]))
    if library is None:
        raise TypeError(f"pass `out`: jitgemm cannot make an array like {type(like).__name__}")
    return sys.modules[library].empty(shape, _DTYPES[dtype] if dtype else like.dtype)
