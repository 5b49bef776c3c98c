"""The exceptions, each of which carries the library's message."""


class Error(RuntimeError):
    """A call failed. `status` is the C library's name for why, such as "JIT_GEMM_NO_COMPILER"."""

    status: str


class ArgumentError(Error, ValueError):
    """An argument is wrong. Nothing was written."""

    status = "JIT_GEMM_INVALID_ARGUMENT"


class StrideError(ArgumentError):
    """The strides of the array named `operand` cannot be described, so it has to be copied."""

    operand: str


class MissError(Error):
    """No plan is stored for the product, and JIT_GEMM_ON_MISS forbids making one."""
