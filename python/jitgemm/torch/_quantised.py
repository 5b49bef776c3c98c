"""The layers whose weights are quantised."""

import functools
from abc import ABCMeta
from collections.abc import Mapping
from typing import Any, cast

import torch
from torch import Tensor, nn

from .. import ArgumentError, Weights, pack
from .._quantise import Format
from ._classes import change_class
from ._dequantised import LazyWeight, values_of
from ._expert_layers import MATRICES, gate_of
from ._experts import Gate, experts
from ._functions import autocast
from ._operator import product_of, with_vectors
from ._rounding import GROUPS, check_choice, rounded
from ._routes import start_cublas
from ._stored import HALVES, StoredWeights, format_of, saved_weights


def check_quantisable(name: str, weight: Tensor) -> None:
    if weight.dtype not in HALVES:
        raise ValueError(f"{name} is {weight.dtype}: convert it to float16 or bfloat16 first")
    if weight.is_meta:
        raise ValueError(f"{name} is on the meta device: load it first")
    # Packing nothing shows whether the library can reach the device.
    pack(weight.new_empty((0, 0), dtype=torch.int8))


def _in_16_bits(input: Tensor) -> Tensor:
    """Quantised weights take no float32, which training often brings."""
    return input.bfloat16() if input.dtype == torch.float32 else input


def _group_of(scales: Tensor, k: int) -> int:
    """No two of 32, 64 and 128 cut K into the same number of groups, unless that is one."""
    return next((group for group in GROUPS if -(k // -group) == scales.shape[-1] > 1), -1)


class QuantisedLayer(StoredWeights):
    """What `nn.Linear` and Hugging Face's `Conv1D` have in common once they are quantised."""

    bias: nn.Parameter | None
    batch_invariant = False

    def forward(self, input: Tensor) -> Tensor:
        if input.dim() == 0 or input.shape[-1] != self.in_features:
            raise ArgumentError(
                f"the input is {list(input.shape)}, but in_features is {self.in_features}"
            )
        start_cublas(input)
        if torch._C._is_any_autocast_enabled():
            input = autocast(input)
        keywords: dict[str, Any] = {"bias": self.bias, "batch_invariant": self.batch_invariant}
        if input.dtype == torch.float32:
            keywords["out_dtype"] = torch.float32
        return with_vectors(product_of, _in_16_bits(input), self.weights, keywords)

    @property
    def weight(self) -> Tensor:
        """The dequantised weight. Reading makes its values, and assigning quantises another."""
        is_transposed = isinstance(self, nn.Linear)
        if torch.compiler.is_compiling():  # which drops the values if nothing reads them
            values = values_of(self.weights, self.plain_dtype)
            return values.mT if is_transposed else values
        return LazyWeight(self.weights, self.plain_dtype, is_transposed=is_transposed)

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "weight":
            return super().__setattr__(name, value)
        weight = value.detach().to(self.plain_dtype if self.plain_dtype in HALVES else HALVES[1])
        weight = weight if isinstance(self, nn.Linear) else weight.t()
        group = self.group if self.group in GROUPS and self.b_dtype != "i4" else None
        return self.hold(rounded(weight, self._format_name(), group), self.plain_dtype)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "format" not in self._buffers:  # as release 0.1 pickled it
            arrays = cast(dict[str, Tensor], dict(self._buffers))
            arrays["format"] = self._unstated_format(arrays, "")
            self.hold(saved_weights(arrays, ""), self.scales.dtype)

    def _unstated_format(self, state_dict: dict[str, Tensor], prefix: str) -> Tensor:
        """Release 0.1 saved none. It had only int8, and int4 with no zero points."""
        k, scales = self.in_features, state_dict[prefix + "scales"]
        is_int8 = self.b_dtype == "i8"
        format = format_of("i8", k, -1) if is_int8 else format_of("i4", k, _group_of(scales, k))
        return torch.tensor(format, device=scales.device)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        if prefix + "codes" in state_dict and prefix + "scales" in state_dict:
            state_dict.setdefault(prefix + "format", self._unstated_format(state_dict, prefix))
            if self.b_dtype in ("u4", "i4") and prefix + "zeros" not in state_dict:
                self._make_room(state_dict[prefix + "codes"], state_dict[prefix + "scales"])
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def _make_room(self, codes: Tensor, scales: Tensor) -> None:
        """In release 0.1, the same `swap_linear` call gave int4 with no zero points, by default in
        groups of 128. If these could be such weights, the layer takes that form."""
        k, n = self.in_features, self.out_features
        shapes = self.scales.shape, (n, -(k // -128))
        held = self.b_dtype, self.codes.shape, self.scales.shape
        fits = codes.shape == (n, (k + -k % 128) // 2) and scales.shape in shapes
        if fits and held != ("i4", codes.shape, scales.shape):
            codes, scales = self.codes.new_zeros(codes.shape), self.scales.new_zeros(scales.shape)
            room = Weights(
                codes.t(), dtype="i4", k=k, scales=scales.t(), group=_group_of(scales, k)
            )
            self.hold(room, self.plain_dtype)


class QuantisedLinear(QuantisedLayer, nn.Linear, metaclass=ABCMeta):  # type: ignore[misc, override]
    """A linear layer whose weight is quantised. Gradients reach its input and its bias.

    `weight` is a `Weights`, or else is [N, K] of f16 or bf16, on its device, and is rounded as
    `swap_linear` would.
    """

    def __init__(
        self,
        weight: Tensor | Weights,
        bias: nn.Parameter | None = None,
        quantise: Format = "int8",
        group: int | None = None,
    ) -> None:
        nn.Module.__init__(self)
        if isinstance(weight, Weights):
            if len(weight.shape) != 2:
                raise ValueError(f"the weight is {list(weight.shape)}: it must be [K, N]")
            dtype = getattr(weight.scales, "dtype", None)
            dtype = getattr(torch, weight.plain_dtype) if weight.plain_dtype else dtype
            self.hold(weight, dtype if dtype in HALVES else torch.bfloat16)
        else:
            check_choice(quantise, group)
            check_quantisable("the weight", weight)
            self.hold(rounded(weight, quantise, group), weight.dtype)
        self.register_parameter("bias", bias)


@functools.cache
def _conv1d() -> type[QuantisedLayer]:
    """Its weight is [K, N], which peft knows only by its class. It is made on demand, since
    Transformers is optional."""
    from transformers.pytorch_utils import Conv1D

    @QuantisedLinear.register
    class _QuantisedConv1D(QuantisedLayer, Conv1D):  # type: ignore[misc]
        __qualname__ = "_QuantisedConv1D"
        __repr__ = nn.Module.__repr__

    return _QuantisedConv1D


def __getattr__(name: str) -> type[nn.Module]:
    if name == "_QuantisedConv1D":  # as pickle asks for it
        return _conv1d()
    raise AttributeError(name)


def class_for(layer: nn.Module) -> type[QuantisedLayer]:
    return QuantisedLinear if isinstance(layer, nn.Linear) else _conv1d()


class QuantisedExperts(nn.Module):
    """What a Hugging Face model's experts become when they are quantised."""

    gate_up_proj: StoredWeights
    down_proj: StoredWeights
    gate_up_proj_bias: Tensor
    down_proj_bias: Tensor
    has_bias: bool
    gate_kind: Gate
    batch_invariant = False
    plain_class: type[nn.Module] | None = None
    """What they would be if `swap_linear` had not quantised them."""

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        return experts(
            _in_16_bits(hidden_states),
            self.gate_up_proj.weights,
            self.down_proj.weights,
            top_k_index,
            top_k_weights,
            up_bias=self.gate_up_proj_bias if self.has_bias else None,
            down_bias=self.down_proj_bias if self.has_bias else None,
            gate=self.gate_kind,
            batch_invariant=self.batch_invariant,
        ).to(hidden_states.dtype)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Release 0.1 left experts plain, and they become so again if they are given weights."""
        has_weights = all(
            prefix + name in state_dict and f"{prefix}{name}.codes" not in state_dict
            for name in MATRICES
        )
        if self.plain_class and has_weights:
            for name in MATRICES:
                stored = cast(StoredWeights, self._modules.pop(name))
                room = stored.codes.new_empty(stored.weights.shape, dtype=stored.plain_dtype)
                room = room if self.is_transposed else room.mT
                self.register_parameter(name, nn.Parameter(room.contiguous()))
            change_class(self, vars(self).pop("plain_class"))
        nn.Module._load_from_state_dict(self, state_dict, prefix, *rest)


def give_experts(layer: Any, found: Mapping[str, Weights], dtype: torch.dtype) -> None:
    """Makes experts quantised ones, in place. `found` has each of `MATRICES`."""
    layer.gate_kind = gate_of(layer)
    change_class(layer, QuantisedExperts)
    for name, weights in found.items():
        layer._parameters.pop(name, None)
        layer.add_module(name, StoredWeights().train(layer.training))
        layer.get_submodule(name).hold(weights, dtype)
