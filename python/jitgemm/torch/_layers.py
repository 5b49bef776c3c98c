"""Layers that run on jitgemm, and the swap that puts them into a model."""

import sys
from collections.abc import Collection
from typing import Literal, cast

import torch
from torch import Tensor, nn

from .. import ArgumentError, pack
from ._functions import autocast, linear, matmul, row_product

Quantisation = Literal["int8", "int4"]


class Linear(nn.Linear):
    """`nn.Linear`, with the same parameters."""

    batch_invariant = False

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias, batch_invariant=self.batch_invariant)


class _Conv1D(nn.Module):
    """What GPT-2's Conv1D becomes: a linear layer whose weight is [K, N]."""

    weight: Tensor
    bias: Tensor
    batch_invariant = False

    def forward(self, x: Tensor) -> Tensor:
        return matmul(x, self.weight, self.bias, batch_invariant=self.batch_invariant)


def _to_int8(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Codes [N, K] and scales [N, 1]."""
    scales = (weight.abs().amax(-1, keepdim=True).float() / 127).to(weight.dtype)
    codes = (weight.float() / scales).nan_to_num(0).round().clamp(-127, 127)
    return codes.to(torch.int8), scales


def _to_int4(weight: Tensor, group: int) -> tuple[Tensor, Tensor]:
    """Pairs of codes [N, K / 2] and scales [N, K / group]."""
    k = weight.shape[-1]
    groups = nn.functional.pad(weight, (0, -k % group)).unflatten(-1, (-1, group))
    # The scale's sign sends each group's largest weight to -8, so that all 16 codes are in use.
    scales = groups.gather(-1, groups.abs().argmax(-1, keepdim=True)) / -8
    codes = (groups.float() / scales).nan_to_num(0).round().clamp(-8, 7).to(torch.int8)
    codes = codes.flatten(-2)[:, : k + k % 2]
    return codes[:, 0::2] & 15 | codes[:, 1::2] << 4, scales.squeeze(-1)


def _check_quantisable(name: str, weight: Tensor, quantise: Quantisation, group: int) -> None:
    if quantise not in ("int8", "int4") or group not in (32, 64, 128):
        raise ValueError(
            f"quantise is {quantise!r} and group is {group}: "
            "they must be 'int8' or 'int4', and 32, 64 or 128"
        )
    if weight.dtype not in (torch.float16, torch.bfloat16):
        raise ValueError(f"{name} is {weight.dtype}: convert it to float16 or bfloat16 first")
    if weight.is_meta:
        raise ValueError(f"{name} is on the meta device: load it first")
    # Packing nothing shows whether the library can reach the device.
    pack(weight.new_empty((0, 0), dtype=torch.int8))


class QuantisedLinear(nn.Module):
    """A linear layer for inference, made by rounding a weight [N, K] to the nearest integers.

    "int8" has a scale for each output, and "int4" one for each `group` of 32, 64 or 128 inputs.
    The weight must be f16 or bf16, and already on its device, where it is packed.
    """

    codes: Tensor
    scales: Tensor
    batch_invariant = False

    def __init__(
        self,
        weight: Tensor,
        bias: nn.Parameter | None = None,
        quantise: Quantisation = "int8",
        group: int = 128,
    ) -> None:
        super().__init__()
        _check_quantisable("the weight", weight, quantise, group)
        self.out_features, self.in_features = weight.shape
        self.b_dtype: Literal["i8", "i4"] = "i8" if quantise == "int8" else "i4"
        weight = weight.detach().contiguous()
        codes, scales = _to_int8(weight) if quantise == "int8" else _to_int4(weight, group)
        # Both have a row for each output, and so are contiguous, as some ways of saving require.
        self.register_buffer("codes", pack(codes.t(), b_dtype=self.b_dtype).t())
        self.register_buffer("scales", scales)
        self.bias = bias

    def forward(self, input: Tensor) -> Tensor:
        # Packing pads K, so the library would accept any width near the true one.
        if input.dim() == 0 or input.shape[-1] != self.in_features:
            raise ArgumentError(
                f"the input is {list(input.shape)}, but in_features is {self.in_features}"
            )
        if torch._C._is_any_autocast_enabled():
            input = autocast(input)
        return row_product(
            input,
            self.codes.t(),
            bias=self.bias,
            scale_b=self.scales.t(),
            b_dtype=self.b_dtype,
            b_layout="interleaved_1",
            batch_invariant=self.batch_invariant,
        )

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, {self.b_dtype}"


def _parameters(layer: nn.Module) -> tuple[Tensor, nn.Parameter | None]:
    """The weight, as [N, K], and the bias."""
    weight = layer.get_parameter("weight")
    bias = None if layer.bias is None else layer.get_parameter("bias")
    return weight if isinstance(layer, nn.Linear) else weight.t(), bias


def _skipped(model: nn.Module, skip: set[str]) -> set[str]:
    """The full names of the modules that `skip` names, and of all those inside them."""
    skipped, unmatched = set(), set(skip)
    for name, _ in model.named_modules(remove_duplicate=False):  # parents come first
        parent, _dot, last = name.rpartition(".")
        unmatched -= {name, last}
        if name in skip or last in skip or parent in skipped:
            skipped.add(name)
    if unmatched:
        raise ValueError(f"skip has {sorted(unmatched)}, but the model has no module so named")
    return skipped


def swap_linear(
    model: nn.Module,
    quantise: Quantisation | None = None,
    *,
    group: int = 128,
    skip: Collection[str] = (),
    batch_invariant: bool = False,
) -> list[str]:
    """Makes the model's `nn.Linear` layers, and Hugging Face's `Conv1D`, run on jitgemm.

    Without `quantise` they keep their parameters and hooks, and can be trained. With it, each is
    replaced by a `QuantisedLinear`, which has none of its hooks. Subclasses, which may do more than
    multiply, are left alone. So is all of a module whose name, or the last part of it, is in
    `skip`. Every layer is checked before any is changed. Returns the names of those swapped.

    `batch_invariant` becomes each one's attribute of that name, which it passes to its product.
    """
    ours: dict[type, type[nn.Module]] = {nn.Linear: Linear, Linear: Linear, _Conv1D: _Conv1D}
    if hugging_face := sys.modules.get("transformers.pytorch_utils"):
        ours[hugging_face.Conv1D] = _Conv1D
    skipped = _skipped(model, {skip} if isinstance(skip, str) else set(skip))

    # Names rather than layers, so that each old weight is freed as soon as it is replaced.
    places: dict[int, list[str]] = {}
    for name, layer in model.named_modules(remove_duplicate=False):
        if type(layer) in ours and name not in skipped:
            places.setdefault(id(layer), []).append(name)
    if quantise:
        if id(model) in places:
            raise ValueError("the model is itself a linear layer: make a QuantisedLinear of it")
        for name, *_ in places.values():
            weight, _bias = _parameters(model.get_submodule(name))
            _check_quantisable(f"{name}.weight", weight, quantise, group)

    for names in places.values():
        layer = model.get_submodule(names[0])
        if quantise:
            layer = QuantisedLinear(*_parameters(layer), quantise, group).train(layer.training)
            for name in names:
                model.set_submodule(name, layer)
        else:
            layer.__class__ = ours[type(layer)]
        cast(Linear, layer).batch_invariant = batch_invariant
    return [name for names in places.values() for name in names]
