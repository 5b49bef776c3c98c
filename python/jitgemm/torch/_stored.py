"""A module that keeps a `Weights` in buffers, so that it moves, converts and saves with a model."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .. import ArgumentError, Weights
from .._quantise import Format

HALVES = (torch.float16, torch.bfloat16)

# A saved format holds a place in this list, so only append to it.
_CODES: tuple[Any, ...] = ("i8", "u8", "i4", "u4", "e4m3", "e2m1", "nf4")
_OPTIONAL = ("zeros", "tensor_scale", "order")
_FORMATS: dict[str, Format] = {
    "i8": "int8",
    "u8": "int8",
    "i4": "int4",
    "u4": "int4",
    "e4m3": "fp8",
    "e2m1": "mxfp4",
    "nf4": "nf4",
}


def format_of(codes: str, k: int, group: int | None) -> list[int]:
    return [_CODES.index(codes), k, group or -1]


def parse_format(name: str, format: Tensor) -> tuple[Any, int, int]:
    """The type of the codes, K and the group."""
    if format.shape != (3,) or format.is_floating_point() or not 0 <= format[0] < len(_CODES):
        raise ArgumentError(f"{name!r} is damaged, or needs a later jitgemm")
    index, k, group = format.tolist()
    return _CODES[index], k, group


def _as_weights(arrays: Mapping[str, Any], codes: Any, k: int, group: int) -> Weights:
    scales, zeros = arrays["scales"], arrays.get("zeros")
    if scales.element_size() == 1:
        scales = scales[..., : -(k // -group)]
    return Weights(
        arrays["codes"].mT,
        dtype=codes,
        layout="col" if codes == "e4m3" else "interleaved_1",
        k=k,
        scales=scales.mT,
        zeros=None if zeros is None else zeros.mT,
        group=group,
        tensor_scale=arrays.get("tensor_scale"),
        order=arrays.get("order"),
    )


def saved_weights(state_dict: Mapping[str, Tensor], prefix: str) -> Weights:
    """From the `state_dict` of a `StoredWeights`."""
    for name in ("codes", "scales", "format"):
        if prefix + name not in state_dict:
            raise ArgumentError(f"{prefix + name!r} is missing from these saved weights")
    arrays = {name: state_dict.get(prefix + name) for name in ("codes", "scales", *_OPTIONAL)}
    codes, k, group = parse_format(prefix + "format", state_dict[prefix + "format"])
    if codes in ("u4", "u8") and arrays["zeros"] is None:
        raise ArgumentError(f"{prefix + 'zeros'!r} is missing from these saved weights")
    return _as_weights(arrays, codes, k, group)


def _by_output(scales: Tensor) -> Tensor:
    return torch.atleast_2d(scales).mT  # type: ignore[no-any-return]


def _dense(tensor: Tensor) -> Tensor:
    """Unlike `contiguous`, it also puts right the stride of a last axis of 1."""
    return tensor.contiguous().view(-1).view(tensor.shape)


def _may_become(array: Tensor, dtype: torch.dtype) -> bool:
    """Kernels are quickest with scales and zero points of the activations' type. But scales are far
    smaller than weights, so float16 may lose them."""
    if array.dtype not in HALVES or dtype not in HALVES:
        return False
    if dtype != torch.float16 or array.dtype == dtype or array.is_meta:
        return True
    return not ((array != 0) & (array.abs() < torch.finfo(dtype).tiny)).any()


class StoredWeights(nn.Module):
    """Codes, scales and zero points have a row for each output, and are contiguous, as some ways
    of saving require."""

    codes: Tensor
    scales: Tensor
    format: Tensor
    """The type of the codes, K and the group. Packing pads K, so no array's shape tells them."""
    plain_dtype: torch.dtype
    """The type that plain weights would have now."""

    def hold(self, weights: Weights, dtype: torch.dtype) -> None:
        """Takes these weights, in place of any that it had."""
        if weights.scales is None:
            raise ArgumentError("these weights hold no scales: give scale_b to pack")
        scales = _by_output(weights.scales)
        if scales.element_size() == 1:  # which kernels load four at a time
            padding = 0, -scales.shape[-1] % 4
            scales = nn.functional.pad(_dense(scales).view(torch.uint8), padding).view(scales.dtype)
        zeros = None if weights.zeros is None else _by_output(weights.zeros)
        arrays = {"codes": weights.mT, "scales": scales, "zeros": zeros}
        arrays |= {"tensor_scale": weights.tensor_scale, "order": weights.order}
        for name, array in arrays.items():
            self._buffers.pop(name, None)
            if array is not None:  # torch.export fails on a buffer of None
                self.register_buffer(name, _dense(array))
        self.b_dtype, self.in_features, self.out_features = weights.dtype, weights.k, weights.n
        self.group = weights.group or -1
        self.plain_dtype = dtype
        self.register_buffer("format", torch.tensor(self._format(), device=self.codes.device))

    def _format(self) -> list[int]:
        return format_of(self.b_dtype, self.in_features, self.group)

    def _format_name(self) -> Format:
        return "nvfp4" if "tensor_scale" in self._buffers else _FORMATS[self.b_dtype]

    @property
    def weights(self) -> Weights:
        """The quantised weights [..., K, N]. They share the buffers' memory."""
        return _as_weights(self._buffers, self.b_dtype, self.in_features, self.group)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        dtype = fn(self.codes.new_empty(0, dtype=self.plain_dtype)).dtype
        buffers = self.buffers(recurse=False)
        kept = {id(b) for b in buffers if b.is_floating_point() and not _may_become(b, dtype)}

        def convert(tensor: Tensor) -> Tensor:
            """As bytes, a tensor moves but is not converted."""
            if id(tensor) in kept:
                return fn(tensor.view(torch.uint8)).view(tensor.dtype)
            return fn(tensor)

        self.plain_dtype = dtype
        return super()._apply(convert, recurse)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        errors = rest[-1]
        saved = state_dict.get(prefix + "format")
        if saved is not None and not saved.is_meta and saved.tolist() != self._format():
            errors.append(
                f"size mismatch for {prefix}codes: their type, in_features and group are "
                f"{parse_format(prefix + 'format', saved)} in the checkpoint, but "
                f"{self.b_dtype, self.in_features, self.group} in the model."
            )
            return
        for name in ("scales", "zeros"):
            own, saved = self._buffers.get(name), state_dict.get(prefix + name)
            if own is None or not isinstance(saved, Tensor) or own.dtype not in HALVES:
                continue
            if not _may_become(saved, own.dtype):
                self._buffers[name] = own.to(saved.dtype)
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        group = f", group={self.group}" if self.group != -1 else ""
        return f"{sizes}, quantise={self._format_name()!r}{group}"
