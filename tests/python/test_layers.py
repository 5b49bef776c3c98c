"""The layers that `swap_linear` quantises: their rounding, their `weight` and their gradients."""

import copy
import io
import sys
from typing import Any
from unittest import mock

import pytest
from tensors import DEVICE, assert_equal, assert_rounded, gradients, normal, torch

import jitgemm.torch
from jitgemm.torch import QuantisedLinear

nn, linear = torch.nn, torch.nn.functional.linear
FORMATS = ["int8", "int4", "fp8", "mxfp4", "nvfp4", "nf4"]


def layer_of(format: Any, n: int = 32, k: int = 96) -> QuantisedLinear:
    return QuantisedLinear(normal(n, k), nn.Parameter(normal(n)), format)


def error_of(values: torch.Tensor, wanted: torch.Tensor) -> float:
    return float((values.double() - wanted.double()).norm() / wanted.double().norm())


# ---- int4 ----


@pytest.mark.parametrize(
    ("k", "asked", "group", "bits", "bound"),
    [
        (576, None, 32, 5, 0.08),
        (1536, None, 64, 4.5, 0.09),
        (4096, None, 128, 4.125, 0.115),
        (4096, 128, 128, 4.25, 0.099),
    ],
)
def test_int4_follows_the_layers_width(
    k: int, asked: int | None, group: int, bits: float, bound: float
) -> None:
    layer = QuantisedLinear(weight := normal(16, k), None, "int4", asked)
    size = sum(buffer.nbytes for buffer in layer.buffers()) - layer.format.nbytes
    assert (layer.group, 8 * size / weight.numel()) == (group, bits)
    assert error_of(layer.weight, weight) < bound


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("offset", [0, 20])
@torch.no_grad()
def test_int4_errs_little_and_multiplies_by_its_weight(dtype: torch.dtype, offset: int) -> None:
    """K is odd, and ends in a part of a group."""
    weight = normal(64, 139, dtype=dtype) + offset
    weight[3], weight[4] = 0, 3
    layer = QuantisedLinear(weight, None, "int4")
    assert error_of(layer.weight, weight) < (0.015 if offset else 0.078)
    assert_equal(layer.weight[3:5], weight[3:5])
    assert_rounded(layer(torch.eye(139).to(weight)).T, layer.weight[:])


def test_int4_favours_the_inputs_whose_weights_are_small() -> None:
    weight = normal(256, 128)
    weight[:, ::32] /= 8
    errors = (QuantisedLinear(weight, None, "int4").weight - weight).float().square().mean(0)
    assert errors[::32].max() < errors.median() / 10


def test_an_infinity_spoils_only_its_output() -> None:
    weight = normal(8, 64)
    weight[2, 5] = float("inf")
    values = QuantisedLinear(weight, None, "int4").weight
    assert values.isfinite().all(1).tolist() == [row != 2 for row in range(8)]
    assert error_of(values[3:], weight[3:]) < 0.09


# ---- Every format ----


@pytest.mark.parametrize("format", FORMATS)
def test_results_and_gradients_are_those_of_its_weight(format: Any) -> None:
    layer, x = layer_of(format), normal(2, 3, 96)
    assert layer.bias is not None
    ours = gradients(lambda x, b: torch.func.functional_call(layer, {"bias": b}, x), x, layer.bias)
    theirs = gradients(
        lambda x, b: linear(x, layer.weight.float(), b), x.float(), layer.bias.float()
    )
    assert error_of(ours[0].detach(), theirs[0].detach()) < (0.05 if format == "fp8" else 0.006)
    assert_rounded(ours[1], theirs[1])
    assert_rounded(ours[2], theirs[2])


@pytest.mark.parametrize("format", FORMATS)
@torch.no_grad()
def test_a_layer_converts_pickles_and_loads(format: Any) -> None:
    layer, other = layer_of(format), layer_of(format)
    assert all(tensor.is_contiguous() for tensor in layer.state_dict().values())
    other.load_state_dict(layer.state_dict())
    torch.save(layer, file := io.BytesIO())
    unpickled = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for same in (other, unpickled, copy.deepcopy(layer).float().bfloat16()):
        assert_equal(same.state_dict(), layer.state_dict())
    assert other.half().weight.dtype == torch.float16
    assert other.codes.dtype == layer.codes.dtype
    assert error_of(other.weight, layer.weight) < 0.004
    with pytest.raises(RuntimeError, match="size mismatch for codes"):
        layer.load_state_dict(layer_of("nf4" if format == "int4" else "int4").state_dict())


def test_float32_inputs_are_rounded_to_bfloat16() -> None:
    layer, x = layer_of("int4").float(), normal(6, 96).float()
    ours, theirs = gradients(layer, x), gradients(lambda x: linear(x, layer.weight, layer.bias), x)
    for mine, wanted in zip(ours, theirs, strict=True):
        assert mine.dtype == torch.float32 and error_of(mine.detach(), wanted.detach()) < 0.006


@pytest.mark.parametrize("format", ["int4", "nvfp4"])
def test_a_layer_and_its_weight_compile_whole(format: Any) -> None:
    layer, x = layer_of(format), normal(2, 3, 96)

    def forward(x: torch.Tensor) -> Any:
        return layer(x.to(layer.weight.dtype)) + layer.weight[:, 0]

    compiled = torch.compile(forward, backend="aot_eager", fullgraph=True)
    assert_equal(gradients(compiled, x), gradients(forward, x))
    assert_equal(torch.export.export(layer, (x,)).module()(x), layer(x))


# ---- The weight ----


def test_asking_about_the_weight_does_not_make_it() -> None:
    layer, native = layer_of("int4"), sys.modules["jitgemm._native"]
    with mock.patch.object(native, "dequantise", wraps=native.dequantise) as spy:
        weight = layer.weight
        assert isinstance(weight, torch.Tensor) and weight.device == layer.codes.device
        assert (weight.dtype, weight.shape, weight.size(1)) == (torch.bfloat16, (32, 96), 96)
        assert not spy.called
    wanted = layer.weights.dequantise().T
    for values in (weight.data, weight.T.T, torch.cat([weight]), copy.deepcopy(weight)):
        assert_equal(values, wanted)
    assert weight.tolist() == wanted.tolist()


def test_the_weight_may_be_replaced_but_not_changed() -> None:
    layer: Any = layer_of("int4")
    new = normal(16, 96)
    for change in (
        lambda: layer.weight.data.copy_(layer.weight),
        lambda: layer.weight.data.__iadd__(1),
        lambda: layer.weight.__setitem__(0, 1),
        lambda: setattr(layer.weight, "data", new),
        lambda: nn.init.normal_(layer.weight),
        lambda: torch.neg(new, out=layer.weight),
    ):
        with pytest.raises(RuntimeError, match="cannot be changed in place"):
            change()
    layer.weight, layer.bias = nn.Parameter(new), None
    assert_equal(layer.state_dict(), QuantisedLinear(new, None, "int4").state_dict())


@torch.no_grad()
def test_an_encoder_layer_that_reads_weights_still_calls_its_layers() -> None:
    encoder = nn.TransformerEncoderLayer(96, 4, 32, batch_first=True).to(DEVICE, torch.bfloat16)
    jitgemm.torch.swap_linear(encoder.eval(), "int4")
    native = sys.modules["jitgemm._native"]
    with mock.patch.object(native, "matmul", wraps=native.matmul) as spy:
        encoder(normal(2, 3, 96))
    assert spy.call_count == 2


@pytest.mark.parametrize("format", FORMATS)
def test_a_layer_prints_its_format_as_it_was_asked_for(format: Any) -> None:
    assert f"quantise={format!r}" in repr(layer_of(format))


def test_a_wrong_format_or_group_is_named_alone() -> None:
    with pytest.raises(ValueError, match=r"^quantise is 'fp4': it must be one of int8, "):
        layer_of("fp4")
    with pytest.raises(ValueError, match=r"^group is 48: it must be 32, 64 or 128$"):
        QuantisedLinear(normal(8, 96), None, "int4", 48)
