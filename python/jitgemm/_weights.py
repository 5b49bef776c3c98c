"""Packed weights, together with all that a product must know of them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from importlib import import_module
from typing import Any, Literal

from . import _hooks
from ._errors import ArgumentError

WeightType = Literal["i8", "u8", "i4", "u4", "e2m1", "nf4"]

# What is saved: these arrays, and these fields as JSON in an array of bytes.
_ARRAYS = ("codes", "scales", "zeros")
_FIELDS = ("dtype", "layout", "k", "k_step", "group")


@dataclass(frozen=True, eq=False)
class Weights:
    """Quantised weights [..., K, N], as `pack` returns them and `matmul` takes them for `b`."""

    codes: Any = field(repr=False)
    """Bytes, with a column for each of N. They are the transpose of a contiguous array."""
    _: KW_ONLY
    dtype: WeightType
    layout: Literal["interleaved_1"] = "interleaved_1"
    k: int
    k_step: int = 1
    """How many of K each element held before packing. The last may have held fewer."""
    scales: Any = field(default=None, repr=False)
    zeros: Any = field(default=None, repr=False)
    group: int | None = None
    """These three are `matmul`'s scale_b, zero_b and group. A call may give any that is None."""

    @property
    def n(self) -> int:
        return int(self.codes.shape[-1])

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.codes.shape[:-2], self.k, self.n)

    @property
    def mT(self) -> Any:
        """The codes alone, as a contiguous array."""
        return self.codes.swapaxes(-1, -2)

    def state_dict(self, prefix: str = "") -> dict[str, Any]:
        """Contiguous arrays that hold all of this, as safetensors saves them."""
        held = {"codes": self.mT, "scales": self.scales, "zeros": self.zeros}
        arrays = {name: _hooks.contiguous(held[name]) for name in _ARRAYS if held[name] is not None}
        text = json.dumps(
            {"arrays": list(arrays)} | {name: getattr(self, name) for name in _FIELDS}
        )
        library = import_module("torch" if _hooks.library(type(self.codes)) == "torch" else "numpy")
        arrays["format"] = library.asarray(list(text.encode()), dtype=library.uint8)
        return {prefix + name: array for name, array in arrays.items()}

    @classmethod
    def from_state_dict(cls, arrays: Mapping[str, Any], prefix: str = "") -> Weights:
        """Undoes `state_dict`. The arrays stay where they are, and others are ignored."""

        def array(name: str) -> Any:
            if prefix + name not in arrays:
                raise ArgumentError(f"{prefix + name!r} is missing from these saved weights")
            return arrays[prefix + name]

        text = array("format")
        try:
            fields = json.loads(bytes(text.tolist()))
            names = fields.pop("arrays")
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ArgumentError(f"{prefix + 'format'!r} was not saved by jitgemm") from error
        if unknown := {*names, *fields} - {*_ARRAYS, *_FIELDS}:
            raise ArgumentError(f"these weights have {sorted(unknown)}: they need a later jitgemm")
        held = {name: array(name) for name in names}
        return cls(held.pop("codes").swapaxes(-1, -2), **held, **fields)

    def _keywords(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """A call's options, with those that stand for these weights. It may only repeat them."""
        own = {
            "b_dtype": self.dtype,
            "b_layout": self.layout,
            "k_range": (self.k - self.k_step + 1, self.k),
            "group": self.group,
            "scale_b": self.scales,
            "zero_b": self.zeros,
        }
        for name, given in options.items():
            held = own.get(name)
            if held is None:
                own[name] = given
            elif given is None or given is held:
                continue
            elif name in ("scale_b", "zero_b"):
                raise ArgumentError(f"{name} is given, but b is a Weights that holds its own")
            elif given != held:
                raise ArgumentError(f"{name} is {given!r}, but b is a Weights that has {held!r}")
        return own

    @classmethod
    def __torch_function__(cls, function: Any, _types: Any, args: Any, kwargs: Any = None) -> Any:
        """Lets `torch.ops.jitgemm.matmul`, whose `b` is a tensor, take these too."""
        from .torch._operator import call_with_weights

        return call_with_weights(function, args, kwargs or {})
