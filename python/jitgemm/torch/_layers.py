"""Layers that run on jitgemm, and the swap that puts them into a model."""

import functools
import sys
import weakref
from collections.abc import Collection
from types import MethodType
from typing import Any, cast

from torch import Tensor, nn
from torch.jit import is_scripting  # type: ignore[attr-defined]

from . import _expert_layers
from ._functions import linear, matmul
from ._quantised import Quantisation, QuantisedLinear, check_quantisable
from ._routes import calls_directly, start_cublas


class Linear(nn.Linear):
    """`nn.Linear`, with the same parameters."""

    batch_invariant = False

    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        if not is_scripting():  # noqa: SIM102 (TorchScript skips a block only under this alone)
            if self.batch_invariant or calls_directly(input, weight, bias):
                start_cublas(input)
                return linear(input, weight, bias, batch_invariant=self.batch_invariant)
        return nn.functional.linear(input, weight, bias)


@functools.cache
def _conv1d() -> type[nn.Module]:
    """What GPT-2's Conv1D becomes: a linear layer whose weight is [K, N]. It is made on demand,
    since Transformers is optional."""
    from transformers.pytorch_utils import Conv1D

    class _Conv1D(Conv1D):  # type: ignore[misc]
        __qualname__ = "_Conv1D"
        batch_invariant = False

        def forward(self, x: Tensor) -> Any:
            weight, bias = self.weight, self.bias
            if self.batch_invariant or calls_directly(x, weight, bias):
                start_cublas(x)
                return matmul(x, weight, bias, batch_invariant=self.batch_invariant)
            return super().forward(x)

    return _Conv1D


def __getattr__(name: str) -> type[nn.Module]:
    if name == "_Conv1D":  # as pickle asks for it
        return _conv1d()
    raise AttributeError(name)


def _parameters(layer: nn.Module) -> tuple[Tensor, nn.Parameter | None]:
    """The weight, as [N, K], and the bias."""
    weight = layer.get_parameter("weight")
    bias = None if layer.bias is None else layer.get_parameter("bias")
    return weight if isinstance(layer, nn.Linear) else weight.t(), bias


def _forward_name(layer: nn.Module) -> str:
    return "_old_forward" if "_old_forward" in vars(layer) else "forward"  # as Accelerate wraps it


def _has_usual_forward(layer: nn.Module, kinds: Collection[type[nn.Module]]) -> bool:
    forward = getattr(layer, _forward_name(layer))
    return getattr(forward, "__func__", None) in {kind.forward for kind in kinds}


def _bypassed(model: nn.Module) -> set[int]:
    """In inference these encoder layers read the weights, and do not call the layers."""
    return {
        id(layer)
        for parent in model.modules()
        if isinstance(parent, nn.TransformerEncoderLayer)
        and type(parent).forward is nn.TransformerEncoderLayer.forward
        and parent.self_attn.batch_first
        for layer in (parent.linear1, parent.linear2)
    }


def _change_class(layer: nn.Module, kind: type[nn.Module]) -> None:
    layer.__class__ = kind
    if (name := _forward_name(layer)) in vars(layer):  # bound to the old class's function
        vars(layer)[name] = MethodType(kind.forward, layer)


def _check_replaceable(name: str, layer: nn.Module, kinds: Collection[type[nn.Module]]) -> None:
    if "weight" not in layer._parameters or "bias" not in layer._parameters:
        raise ValueError(f"{name} computes its parameters, as pruning does: undo that, or skip it")
    if not _has_usual_forward(layer, kinds):
        raise ValueError(f"{name} was given a forward of its own, which would be lost: skip it")


def _replacement(old: nn.Module, quantise: Quantisation, group: int) -> QuantisedLinear:
    """It takes over the hooks, and whatever else was put on the layer, which they may read."""
    new = QuantisedLinear(*_parameters(old), quantise, group)
    for name, value in old.__getstate__().items():
        if name in ("_parameters", "_buffers", "_modules"):
            vars(new)[name].update({key: x for key, x in value.items() if key != "weight"})
        elif name not in ("forward", "_old_forward", "in_features", "out_features", "group"):
            vars(new)[name] = value  # the same tables of hooks, so their handles still serve
    for hook in new._load_state_dict_pre_hooks.values():
        if getattr(hook, "with_module", False):
            hook.module = weakref.ref(new)  # type: ignore[attr-defined]
    if hook := vars(new).pop("_hf_hook", None):  # Accelerate's, which moves inputs among devices
        sys.modules["accelerate.hooks"].add_hook_to_module(new, hook)
    return new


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


def _swap_experts(model: nn.Module, skipped: set[str], batch_invariant: bool) -> list[str]:
    names = []
    for name, layer in model.named_modules(remove_duplicate=False):
        kind = _expert_layers.class_for(layer)
        if kind and name not in skipped and _has_usual_forward(layer, [type(layer)]):
            _change_class(layer, kind)
            cast(Linear, layer).batch_invariant = batch_invariant
            names.append(name)
    return names


def swap_linear(
    model: nn.Module,
    quantise: Quantisation | None = None,
    *,
    group: int = 128,
    skip: Collection[str] = (),
    batch_invariant: bool = False,
) -> list[str]:
    """Makes the model's `nn.Linear` layers, and Hugging Face's `Conv1D`, run on jitgemm.

    Without `quantise` they keep their parameters, and can be trained. With it, each is replaced by
    a `QuantisedLinear`. Either way they keep their hooks. Subclasses, which may do more than
    multiply, are left alone. So is all of a module whose name, or the last part of it, is in
    `skip`. Every layer is checked before any is changed. Returns the names of those swapped.

    The experts of Mixtral, Qwen3-MoE and gpt-oss run as `experts`, and are never quantised.

    On NVIDIA's GPUs, the first unquantised layer to need a gradient calls `jitgemm.enable()`, and
    such products then go through PyTorch's own code. To prevent that, call `jitgemm.disable()`.

    `batch_invariant` becomes each one's attribute of that name, which it passes to its product.
    """
    ours: dict[type[nn.Module], type[nn.Module]] = {nn.Linear: Linear, Linear: Linear}
    if hugging_face := sys.modules.get("transformers.pytorch_utils"):
        ours[hugging_face.Conv1D] = ours[_conv1d()] = _conv1d()
    skipped = _skipped(model, {skip} if isinstance(skip, str) else set(skip))

    # Names rather than layers, so that each old weight is freed as soon as it is replaced.
    places: dict[int, list[str]] = {}
    bypassed = _bypassed(model)
    for name, layer in model.named_modules(remove_duplicate=False):
        if type(layer) not in ours or name in skipped:
            continue
        if quantise or (id(layer) not in bypassed and _has_usual_forward(layer, ours)):
            places.setdefault(id(layer), []).append(name)
    if quantise:
        if id(model) in places:
            raise ValueError("the model is itself a linear layer: make a QuantisedLinear of it")
        for name, *_ in places.values():
            layer = model.get_submodule(name)
            _check_replaceable(name, layer, ours)
            check_quantisable(f"{name}.weight", _parameters(layer)[0], quantise, group)

    for names in places.values():
        layer = model.get_submodule(names[0])
        if quantise:
            layer = _replacement(layer, quantise, group)
            for name in names:
                model.set_submodule(name, layer)
        else:
            _change_class(layer, ours[type(layer)])
        cast(Linear, layer).batch_invariant = batch_invariant
    swapped = [name for names in places.values() for name in names]
    return swapped + _swap_experts(model, skipped, batch_invariant)
