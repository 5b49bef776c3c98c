"""Integer weights, as checkpoints store them and as `pack` does, on NumPy's arrays."""

import dataclasses
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from arrays import Array, integers
from numpy.testing import assert_array_equal

import jitgemm
from jitgemm import ArgumentError, Weights

AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7]


def nibbles(codes: Array, order: list[int]) -> Array:
    """Packs the last axis into words with as many nibbles as `order`, lowest first."""
    runs = (codes.astype(np.uint32) & 15).reshape(len(codes), -1, len(order))
    words = sum(runs[..., index] << 4 * place for place, index in enumerate(order))
    return np.array(words, np.uint8 if len(order) == 2 else np.uint32, order="C")


WEIGHTS: dict[str, tuple[Callable[[Array], Array], dict[str, Any]]] = {
    "int8": (lambda codes: codes.astype(np.int8), {}),
    "nibbles": (lambda codes: nibbles(codes.T, [0, 1]).T, {"b_dtype": "u4"}),
    "gptq": (
        lambda codes: nibbles(codes.T, list(range(8))).T.copy().view(np.int32),
        {"b_dtype": "u4", "b_layout": "gptq"},
    ),
    "awq": (
        lambda codes: nibbles(codes, AWQ_ORDER).view(np.int32),
        {"b_dtype": "u4", "b_layout": "awq"},
    ),
}


@pytest.mark.parametrize(("form", "group"), list(zip(WEIGHTS, [200, 32, 64, 128], strict=True)))
def test_weights_as_stored_and_packed(form: str, group: int) -> None:
    store, keywords = WEIGHTS[form]
    k, n = 200, 24
    a, codes = integers(2, 3, k, dtype=np.float16), integers(2, k, n, low=0, high=16)
    scales = integers(2, -(-k // group), n, low=1) / 16
    zeros = integers(*scales.shape, low=6, high=10)
    wanted = a @ ((codes - zeros.repeat(group, 1)[:, :k]) * scales.repeat(group, 1)[:, :k])

    b = np.stack([store(item) for item in codes])
    common: dict[str, Any] = {"scale_b": scales, "zero_b": zeros, "out_dtype": "f32", **keywords}
    common["group"] = group
    assert_array_equal(jitgemm.matmul(a, b, **common), wanted)
    common["b_layout"] = "interleaved_1"
    assert_array_equal(jitgemm.matmul(a, jitgemm.pack(b, **keywords), **common), wanted)


def test_quantised_experts() -> None:
    a, out = integers(9, 64, dtype=np.float16), np.full((9, 8), 77, np.float16)
    b, scales, bias = integers(3, 64, 8, dtype=np.int8), integers(3, 2, 8), integers(3, 1, 8)
    jitgemm.matmul(
        a,
        jitgemm.pack(b),
        out=out,
        offsets=np.array([2, 2, 7], np.int32),
        bias=bias,
        scale_b=scales,
        b_layout="interleaved_1",
    )
    by_each = a @ (b * scales.repeat(32, 1)) + bias
    assert_array_equal(out, np.concatenate([by_each[0, :2], by_each[2, 2:7], np.full((2, 8), 77)]))


@pytest.mark.parametrize("offsets", [None, np.array([2, 4], np.int32)])
def test_a_row_for_each_matrix_is_not_taken_for_groups_along_k(offsets: Array | None) -> None:
    a, b = integers(4, 64, dtype=np.float16), integers(2, 64, 8, dtype=np.int8)
    rows = integers(2, 8)
    with pytest.raises(ValueError, match=r"scale_b is \[2, 8\].* write \[G, 1, N\]"):
        jitgemm.matmul(a, b, offsets=offsets, scale_b=rows)
    with pytest.raises(ValueError, match=r"zero_b is \[2, 8\].* write \[G, 1, N\]"):
        jitgemm.matmul(a, b, offsets=offsets, scale_b=rows[None], zero_b=rows)
    by_each = a @ (b * rows.repeat(32, 0))
    wanted = by_each if offsets is None else np.concatenate([by_each[0, :2], by_each[1, 2:]])
    assert_array_equal(jitgemm.matmul(a, b, offsets=offsets, scale_b=rows[None]), wanted)


def dequantised(codes: Array, scales: Array, zeros: Array, group: int) -> Array:
    rows = np.arange(len(codes)) // group
    result: Array = (codes.astype(np.float32) - zeros[rows]) * scales[rows]
    return result


@pytest.mark.parametrize(
    ("layout", "b_dtype"),
    [("gptq", "u4"), ("gptq_v2", "u4"), ("awq", "u4"), ("gptq", "u8"), ("gptq_v2", "u8")],
)
def test_a_checkpoints_qzeros(layout: str, b_dtype: str) -> None:
    k, n, count = 128, 16, 16 if b_dtype == "u4" else 256
    a, scales = integers(3, k, dtype=np.float16), integers(2, n, low=1, dtype=np.float16) / 16
    codes, zeros = integers(k, n, low=0, high=count), integers(2, n, low=0, high=count)
    zeros[0, :2] = 0, count - 1

    def words(values: Array) -> Array:
        if b_dtype == "u8":
            return np.array(values, np.uint8, order="C").view(np.int32)
        return nibbles(values, AWQ_ORDER if layout == "awq" else list(range(8))).view(np.int32)

    qweight = words(codes) if layout == "awq" else words(codes.T).T.copy()
    qzeros = words((zeros - (layout == "gptq")) % count)
    keywords: dict[str, Any] = {"b_dtype": b_dtype, "b_layout": layout, "scale_b": scales}
    wanted = a @ dequantised(codes, scales, zeros, 64)
    ours = jitgemm.matmul(a, qweight, zero_b=qzeros, out_dtype="f32", **keywords)
    assert_array_equal(ours, wanted)
    weights = jitgemm.pack(qweight, zero_b=qzeros, **keywords)
    assert_array_equal(weights.zeros, zeros.astype(np.float16), strict=True)
    assert_array_equal(jitgemm.matmul(a, weights, out_dtype="f32"), wanted)
    with pytest.raises(ArgumentError, match=r"zero_b is \[2, 1\]: as qzeros .* where N is 16"):
        jitgemm.pack(qweight, zero_b=qzeros[:, :1], **keywords)
    with pytest.raises(ArgumentError, match="zero_b holds int32.* give it to pack"):
        jitgemm.matmul(a, dataclasses.replace(weights, zeros=None), zero_b=qzeros)


@pytest.mark.parametrize(("k", "group", "rival"), [(192, 128, 96), (96, 64, 48), (320, 128, 112)])
def test_a_group_that_could_be_another_must_be_given(k: int, group: int, rival: int) -> None:
    a, b = integers(3, k, dtype=np.float16), integers(k, 8, dtype=np.int8)
    scales = integers(-(-k // group), 8)
    for call in (lambda **given: jitgemm.matmul(a, b, **given), lambda **x: jitgemm.pack(b, **x)):
        with pytest.raises(ArgumentError, match=f"ambiguous .* {group} or of {rival}, so pass"):
            call(scale_b=scales)
        with pytest.raises(ArgumentError, match=f"group is {group - 1}: it must be a multiple of"):
            call(scale_b=scales, group=group - 1)
        with pytest.raises(ArgumentError, match=f"a group of 32 cuts a K of {k} into {k // 32}"):
            call(scale_b=scales, group=32)
    for given in (group, rival):
        found = jitgemm.matmul(a, b, scale_b=scales, group=given, out_dtype="f32")
        assert_array_equal(found, a @ dequantised(b, scales, 0 * scales, given))


@pytest.mark.parametrize(("k", "group"), [(200, 32), (576, 128)])
def test_a_partial_group_that_leaves_no_doubt(k: int, group: int) -> None:
    b, scales = integers(k, 8, dtype=np.int8), integers(-(-k // group), 8)
    assert jitgemm.pack(b, scale_b=scales).group == group
    assert jitgemm.pack(b, scale_b=scales[0], group=-1).group == -1


def four_bit_weights() -> tuple[Array, Weights, Array]:
    """An input, weights that hold all that they can, and the product."""
    a, codes = integers(3, 128, dtype=np.float16), integers(128, 8, low=0, high=16)
    scales, zeros = integers(8, 2).T, integers(2, 8, low=0, high=16)
    weights = jitgemm.pack(nibbles(codes.T, [0, 1]).T, b_dtype="u4", scale_b=scales, zero_b=zeros)
    return a, weights, a @ dequantised(codes, scales, zeros, 64)


def test_weights_need_no_keywords_and_refuse_wrong_ones() -> None:
    a, weights, wanted = four_bit_weights()
    facts = weights.dtype, weights.layout, weights.shape, weights.group
    assert facts == ("u4", "interleaved_1", (128, 8), 64)
    assert_array_equal(jitgemm.matmul(a, weights, out_dtype="f32"), wanted)
    assert_array_equal(jitgemm.matmul(a[0], weights, out_dtype="f32"), wanted[0])
    assert jitgemm.prepare(a, weights, sizes=(3, 4), out_dtype="f32") == 0
    assert jitgemm.explain(a, weights, out_dtype="f32").launches == 1
    mistakes: list[tuple[dict[str, Any], str]] = [
        ({"b_dtype": "i4"}, "b_dtype is 'i4', but b is a Weights that has 'u4'"),
        ({"b_layout": "awq"}, "b_layout is 'awq', but"),
        ({"group": 32}, "group is 32, but"),
        ({"scale_b": weights.scales + 1}, "scale_b is given, but b is a Weights that holds its"),
    ]
    for keywords, message in mistakes:
        with pytest.raises(ArgumentError, match=message):
            jitgemm.matmul(a, weights, **keywords)
    with pytest.raises(ArgumentError, match="packed already"):
        jitgemm.pack(weights)  # type: ignore[arg-type]
    with pytest.raises(ArgumentError, match="b holds f16: only integer weights"):
        jitgemm.pack(a)


@pytest.mark.parametrize(("b_dtype", "width"), [("i8", 64), ("i8", 127), ("i4", 126), ("i4", 129)])
def test_weights_know_their_k(b_dtype: Any, width: int) -> None:
    b = integers(8, 128 if b_dtype == "i8" else 64, dtype=np.int8).T
    weights = jitgemm.pack(b, b_dtype=b_dtype, scale_b=integers(8))
    for call in (jitgemm.matmul, jitgemm.prepare, jitgemm.explain):
        with pytest.raises(ArgumentError, match=rf"a is \[3, {width}\], but .* a K of 128"):
            call(integers(3, width, dtype=np.float16), weights)


def test_an_odd_k_of_four_bits() -> None:
    a, codes = integers(3, 75, dtype=np.float16), integers(76, 8, low=0, high=16)
    weights = jitgemm.pack(nibbles(codes.T, [0, 1]).T, b_dtype="u4", scale_b=np.ones(8, "f"))
    assert_array_equal(jitgemm.matmul(a, weights, out_dtype="f32"), a @ codes[:75])


def test_weights_are_saved_with_safetensors() -> None:
    safetensors = pytest.importorskip("safetensors.numpy")
    a, weights, wanted = four_bit_weights()
    bare = jitgemm.pack(integers(2, 70, 8, dtype=np.int8))
    saved = safetensors.load(safetensors.save(weights.state_dict("up.") | bare.state_dict()))
    loaded = Weights.from_state_dict(saved, "up.")
    assert repr(loaded) == repr(weights)
    assert_array_equal(jitgemm.matmul(a, loaded, out_dtype="f32"), wanted)
    assert Weights.from_state_dict(saved).shape == (2, 70, 8)
    assert_array_equal(Weights.from_state_dict(saved).codes, bare.codes)

    later = json.dumps(json.loads(bytes(saved["up.format"])) | {"order": 1}).encode()
    for text, message in [(later, r"\['order'\]: they need a later"), (b"{", "not saved by")]:
        with pytest.raises(ArgumentError, match=message):
            Weights.from_state_dict(saved | {"up.format": np.frombuffer(text, "B")}, "up.")
    del saved["up.zeros"]
    with pytest.raises(ArgumentError, match="'up.zeros' is missing"):
        Weights.from_state_dict(saved, "up.")
