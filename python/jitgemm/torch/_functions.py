"""Counterparts of PyTorch's own products, with their order of arguments."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .. import Activation, ArgumentError
from ._operator import needs_gradient, product

_ACTIVATIONS: dict[str | None, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": functional.silu,
}


def row_product(x: Tensor, b: Tensor, **keywords: Any) -> Tensor:
    """As `product`, but `x` may be one vector."""
    if x.dim() == 1:
        return product(x.unsqueeze(0), b, **keywords).squeeze(-2)
    return product(x, b, **keywords)


def autocast(tensor: Tensor) -> Tensor:
    device = tensor.device.type
    return (
        tensor.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else tensor
    )


def matmul(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    *,
    activation: Activation | None = None,
    out_dtype: torch.dtype | None = None,
    batch_invariant: bool = False,
) -> Tensor:
    """`activation(a @ b + bias)`, for a `b` of at least two axes.

    With `batch_invariant`, a row's bits depend neither on how many rows there are nor on its place.
    """
    if torch._C._is_any_autocast_enabled():
        a, b = autocast(a), autocast(b)
    if activation in _ACTIVATIONS and needs_gradient(a, b, bias):
        # The gradient needs the sum, which a fused activation never stores.
        total = row_product(a, b, bias=bias, out_dtype=out_dtype, batch_invariant=batch_invariant)
        return _ACTIVATIONS[activation](total)
    fused = None if activation == "none" else activation
    return row_product(
        a, b, bias=bias, activation=fused, out_dtype=out_dtype, batch_invariant=batch_invariant
    )


def linear(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    activation: Activation | None = None,
    batch_invariant: bool = False,
) -> Tensor:
    """`torch.nn.functional.linear`, and then the activation."""
    return matmul(input, weight.t(), bias, activation=activation, batch_invariant=batch_invariant)


def scaled_mm(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None = None,
    scale_result: None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> Tensor:
    """`torch._scaled_mm`: FP8, with scales for each tensor, each row and column, or each block.

    The result is bf16 by default. It is never FP8, so there can be no `scale_result`.
    """
    if scale_result is not None:
        raise ArgumentError("scale_result must be None, since the result is never FP8")
    return product(
        a,
        b,
        bias=bias,
        scale_a=scale_a,
        scale_b=scale_b,
        out_dtype=out_dtype,
        fast_accumulation=use_fast_accum,
    )


def weight_int8pack_mm(input: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
    """`torch._weight_int8pack_mm`: int8 weights [N, K], with scales [N]."""
    return product(input, weight.t(), scale_b=scales)


def grouped_mm(
    a: Tensor,
    b: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    *,
    expected: int | None = None,
) -> Tensor:
    """`torch._grouped_mm`, for any strides and sizes of group.

    `offs` holds int32. `bias` is [N], or unless N is the ragged size, [G, N].

    What lies past the last offset is left unwritten in the result, and gets no gradient. If that is
    much of it, `expected` should say about how much is used.
    """
    bias = None if bias is None else bias.unsqueeze(-2)
    return product(a, b, bias=bias, offsets=offs, out_dtype=out_dtype, expected=expected)
