"""How `swap_linear` rounds a weight. Integers are chosen in PyTorch, so they need no compiler."""

from dataclasses import replace
from functools import partial
from typing import get_args

import torch
from torch import Tensor, nn

from .. import Weights, pack, quantise
from .._quantise import Format
from .._stacking import stacked

GROUPS = (32, 64, 128)
_RUN = 64  # of interleaved codes
_WEIGHTS_AT_ONCE = 1 << 22  # which bounds the search's memory
_REFITS = 3


def check_choice(format: Format, group: int | None) -> None:
    if format not in get_args(Format):
        raise ValueError(f"quantise is {format!r}: it must be one of {', '.join(get_args(Format))}")
    if group not in (None, *GROUPS):
        raise ValueError(f"group is {group!r}: it must be 32, 64 or 128")


def rounded(weight: Tensor, format: Format, group: int | None) -> Weights:
    """`weight` is [N, K]. Only "int4" and "nf4" heed `group`."""
    weight = weight.detach()
    if format == "int8":
        return _to_int8(weight)
    if format == "fp8":
        return quantise(weight.t(), format)
    k = weight.shape[1]
    if format == "int4":
        weights = _to_int4(weight, *((group, True) if group else default_int4(k)))
    else:
        weights = quantise(weight.t(), format, group=group if format == "nf4" else None)
    # Packing may have added a whole run of padding, which nothing reads.
    return replace(weights, codes=weights.codes[: (k + -k % _RUN) // 2])


def rounded_experts(weight: Tensor, format: Format, group: int | None) -> Weights:
    """`weight` is [E, N, K]. Each is rounded as a layer of its own would be."""
    experts = [rounded(each.contiguous(), format, group) for each in weight.detach()]
    return stacked(experts, [f"expert {i}" for i in range(len(experts))])


def default_int4(k: int) -> tuple[int, bool]:
    """The group, and whether it has a zero point. Small models lose most by rounding, and large
    ones most by reading more than their codes."""
    return (32, True) if k < 1024 else (64, True) if k < 4096 else (128, False)


def _narrow(scales: Tensor, dtype: torch.dtype) -> Tensor:
    """Subnormal scales round up, since the nearest could clip weights, or be 0."""
    limits = torch.finfo(dtype)
    least = limits.tiny * limits.eps
    coarse = (scales.abs().double() / least).ceil().copysign(scales) * least
    return torch.where(scales.abs() < limits.tiny, coarse.to(dtype), scales.to(dtype))


def _to_int8(weight: Tensor) -> Weights:
    scales = _narrow(weight.abs().amax(-1, keepdim=True).float() / 127, weight.dtype)
    codes = (weight.float() / scales).nan_to_num(0).round().clamp(-127, 127)
    return pack(codes.to(torch.int8).contiguous().t(), scale_b=scales.t(), group=-1)


# ---- int4: a weight is (code - zero) * scale ----


def _to_int4(weight: Tensor, group: int, has_zeros: bool) -> Weights:
    k = weight.shape[1]
    parts = weight.split(-(_WEIGHTS_AT_ONCE // -k))

    def in_groups(x: Tensor) -> Tensor:
        return torch.unflatten(nn.functional.pad(x, (0, -k % group)), -1, (-1, group))

    choose = partial(_search, importance=in_groups(_importance(parts))) if has_zeros else _symmetric
    found = (choose(in_groups(part)) for part in parts)
    codes, scales, zeros = (torch.cat(each).flatten(1) for each in zip(*found, strict=True))
    codes = codes[:, : k + k % 2]
    pairs = codes[:, 0::2] | codes[:, 1::2] << 4
    packed = pack(pairs.t(), b_dtype="u4") if has_zeros else pack(pairs.t() ^ 0x88, b_dtype="i4")
    return replace(
        packed,
        k=k,
        scales=scales.t(),
        zeros=zeros.t() if has_zeros else None,
        group=group if group < k else -1,
    )


def _importance(parts: tuple[Tensor, ...]) -> Tensor:
    """Guesses how large each input is, without seeing any: training gives large inputs small
    weights. Imaginary rows of average weights keep a layer with few outputs from guessing."""
    rows = (nn.functional.normalize(part.float(), dim=1, eps=1e-30) for part in parts)
    sizes = torch.stack([each.square().nansum(0) for each in rows]).sum(0) * parts[0].shape[1] + 32
    return (sizes.median() / sizes).square().clamp(1 / 256, 256)


def _codes(x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    return (x / scale).nan_to_num_(0).add_(zero).round_().clamp_(0, 15)


def _fit(x: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """Spans each group's range, and then refits the scale and zero point to the codes in turn."""

    def mean(y: Tensor) -> Tensor:
        return (y * shares).sum(-1, keepdim=True)

    low, high = x.aminmax(dim=-1, keepdim=True)
    scale, centre = (high - low) / 15, mean(x)
    zero, centred = -low / scale, x - centre
    for _ in range(_REFITS):
        codes = _codes(x, scale, zero)
        middle = mean(codes)
        codes -= middle
        scale = mean(codes * centred) / mean(codes.square())
        zero = middle - centre / scale
    return scale, zero


def _symmetric(groups: Tensor) -> tuple[Tensor, ...]:
    """Codes, scales and zero points, which are all 8. The scale's sign sends each group's largest
    weight to the code 0, so that all 16 are in use."""
    largest = groups.gather(-1, groups.abs().argmax(-1, keepdim=True))
    scale, zero = _narrow(largest.float() / -8, groups.dtype), torch.full_like(largest, 8)
    return _codes(groups.float(), scale, zero).byte(), scale, zero


def _search(groups: Tensor, importance: Tensor) -> tuple[Tensor, ...]:
    """The same, with any zero points. Large weights count for more, since clipping them harms a
    model more than their squared error says."""
    x, dtype = groups.float(), groups.dtype
    size = x.abs().amax(-1, keepdim=True)
    squares = (x / size).square_()
    shares = squares.add_(squares.mean(-1, keepdim=True)).sqrt_().mul_(importance)
    shares /= shares.sum(-1, keepdim=True)

    def error(codes: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        errors = ((codes.to(dtype) - zero) * scale - x).div_(size)  # rounded as products round
        return errors.square_().mul_(shares).sum(-1, keepdim=True)

    scale, zero = _fit(x, shares)
    scale, zero = _narrow(scale, dtype), zero.to(dtype)
    fitted, symmetric = (_codes(x, scale, zero).byte(), scale, zero), _symmetric(groups)
    is_better = error(*fitted) < error(*symmetric)  # not if all are alike, and the fit is NaN
    return tuple(map(torch.where, [is_better] * 3, fitted, symmetric))
