"""The package itself, on NumPy's arrays. Values are small integers, so that results are exact."""

import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jitgemm

Array = np.ndarray[Any, Any]
if os.getenv("JIT_GEMM_BACKEND") != "host":
    pytest.skip("NumPy needs JIT_GEMM_BACKEND=host", allow_module_level=True)


def integers(*shape: int, dtype: type = np.float32, low: int = -3, high: int = 4) -> Array:
    return np.random.randint(low, high, shape).astype(dtype)


def scattered(*shape: int) -> Array:
    """A slice of a larger array, in either layout."""
    if np.random.rand() < 0.5:
        return scattered(*shape[:-2], shape[-1], shape[-2]).swapaxes(-1, -2)
    row, column = np.random.randint(3, size=2)
    whole = integers(*shape[:-2], shape[-2] + 2 * row, shape[-1] + 2 * column)
    return whole[..., row : row + shape[-2], column : column + shape[-1]]


@pytest.mark.parametrize("case", range(24))
def test_any_sizes_layouts_and_slices(case: int) -> None:
    m, n, k = np.random.choice([0, 1, 2, 7, 16], 3, p=[0.1, 0.3, 0.2, 0.2, 0.2])
    batch = [(), (3,), (2, 1, 2)][case % 3]
    a, b = scattered(*batch, m, k), scattered(*(batch if case % 2 else ()), k, n)
    out = scattered(*batch, m, n)
    assert out.base is not None
    outside = out.base.sum() - out.sum()
    assert jitgemm.matmul(a, b, out=out) is out
    assert_array_equal(out, a @ b)
    assert out.base.sum() - out.sum() == outside
    assert_array_equal(jitgemm.matmul(a, b), a @ b, strict=True)


def test_the_whole_formula() -> None:
    a, b, c, bias = integers(5, 9), integers(9, 6), integers(5, 6), integers(12)[::2]
    result = jitgemm.matmul(a, b, c=c, alpha=2, beta=-0.5, bias=bias, activation="relu")
    assert_array_equal(result, np.maximum(2 * a @ b - 0.5 * c + bias, 0))
    assert_array_equal(jitgemm.matmul(a, b, c=c, beta=None, bias=None), a @ b + c)
    assert_array_equal(jitgemm.matmul(a, b, out=c.copy(), beta=1), a @ b + c)


@pytest.mark.parametrize("m", [1, 5])
@pytest.mark.parametrize("shape", [(6,), (3, 1, 6), (-1, 1), (3, -1, 1)])
def test_a_bias_broadcasts_as_in_numpy(shape: tuple[int, ...], m: int) -> None:
    a, b, bias = integers(3, m, 9), integers(9, 6), integers(*(max(s, 0) or m for s in shape))
    assert_array_equal(jitgemm.matmul(a, b, bias=bias), a @ b + bias)


@pytest.mark.parametrize("f32", ["f32", np.float32, np.dtype("float32")])
def test_a_wider_result(f32: object) -> None:
    a = np.full((2, 3), 255, np.float16)
    assert_array_equal(jitgemm.matmul(a, a.T, out_dtype=f32), np.full((2, 2), 3 * 255**2))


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
        lambda codes: nibbles(codes, [0, 2, 4, 6, 1, 3, 5, 7]).view(np.int32),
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


class Foreign:
    """An array of a library that jitgemm does not know, from before DLPack 1."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def __dlpack__(self, stream: None = None) -> Any:
        return self.array.__dlpack__()

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0


def test_any_library_will_do_given_out() -> None:
    a, b, out = integers(5, 9), integers(9, 6), integers(5, 6)
    jitgemm.matmul(Foreign(a), Foreign(b), out=Foreign(out))
    assert_array_equal(out, a @ b)
    with pytest.raises(TypeError, match="pass `out`.*Foreign"):
        jitgemm.matmul(Foreign(a), b)


A, B, HALF = np.ones((5, 8), np.float32), np.ones((8, 6), np.float32), np.ones((5, 8), np.float16)
ENDS = np.array([2, 5], np.int32)
GROUPED = {"b": np.stack([B] * 2), "offsets": ENDS}
MISTAKES: list[tuple[dict[str, Any], type[Exception], str]] = [
    ({"b": B[:7]}, ValueError, r"b is \[7, 6\]: it must be K by N, where M is 5, N 6 and K 8"),
    ({"a": A[0]}, ValueError, r"a is \[8\]: it must have at least two axes"),
    ({"a": A.reshape(*[1] * 7, 5, 8)}, ValueError, "a has 9 axes"),
    ({"a": A.astype(float)}, ValueError, "a has 64-bit elements"),
    ({"a": HALF}, ValueError, "b.dtype is f32 but a.dtype is f16"),
    ({"a": A.tolist()}, TypeError, "a must be an array that supports DLPack, not list"),
    ({"a": A[::-1]}, jitgemm.StrideError, "a needs a copy: its strides are -8 and 1"),
    ({"b": B[:, ::2]}, jitgemm.StrideError, "b needs a copy"),
    ({"a": np.stack([A] * 2), "b": np.stack([B] * 3)}, ValueError, "does not broadcast"),
    ({"a": np.stack([A] * 2)[:, None], "b": np.stack([B] * 3)}, jitgemm.StrideError, "evenly"),
    ({"out": A}, ValueError, r"out is \[5, 8\], but the result is \[5, 6\]"),
    ({"out": A[:, :6]}, ValueError, "overlaps D"),
    ({"out": np.broadcast_to(A @ B, (5, 6))}, ValueError, "out is read-only"),
    ({"out": A @ B, "out_dtype": "f16"}, ValueError, "out has another type"),
    ({"c": B}, ValueError, r"c is \[8, 6\]: it must be M by N"),
    ({"c": (A @ B).astype(np.int32)}, ValueError, "c holds int32"),
    ({"beta": 1}, ValueError, "neither c nor out"),
    ({"bias": A[0]}, ValueError, r"bias is \[8\]"),
    ({"bias": B[0, ::-1]}, jitgemm.StrideError, "bias needs a copy"),
    ({"activation": "tanh"}, ValueError, "activation is tanh: it must be one of 'none', 'relu'"),
    ({"activation": abs}, ValueError, "activation is not a string"),
    ({"out_dtype": np.float64}, ValueError, "out_dtype is float64: it must be one of 'f32'"),
    ({"alpha": "2"}, TypeError, "real number"),
    ({"alhpa": 2}, TypeError, "unexpected keyword argument 'alhpa'"),
    ({"offsets": ENDS.astype(np.float32)}, ValueError, "offsets must be a vector of int32"),
    ({"offsets": ENDS.astype(np.int64)}, ValueError, "offsets has 64-bit .*: it must be int32$"),
    ({"offsets": ENDS[::-1]}, jitgemm.StrideError, "offsets needs a copy"),
    ({"offsets": ENDS, "b": np.stack([B] * 3)}, ValueError, r"broadcast to a batch of \[2\]"),
    ({**GROUPED, "a": np.stack([A] * 2)}, ValueError, "a has 3 axes and b has 3"),
    ({**GROUPED, "c": np.stack([A @ B] * 2)}, ValueError, "c is .* it has no axis of groups"),
    ({"b_dtype": "i4"}, ValueError, "b holds no integers"),
    ({"a": HALF, "b": B.astype(np.int8)}, ValueError, "need a scale"),
    ({"a": HALF, "b": B.astype(np.int8), "scale_b": B[:3]}, ValueError, r"scale_b is \[3, 6\]"),
    ({"a": HALF, "b": B.astype(np.int8), "b_dtype": "i4"}, ValueError, "packed along K"),
    ({"a": HALF, "b": B[:4].astype(np.int8), "b_dtype": "i4"}, jitgemm.StrideError, "along K"),
    ({"a": HALF, "b": B.astype(np.int8), "b_layout": "interleaved_1"}, ValueError, "what pack"),
    ({"a": HALF, "b": B[:1].astype(np.int32), "b_layout": "gptq"}, ValueError, "b_dtype must say"),
]


@pytest.mark.parametrize(("keywords", "error", "message"), MISTAKES)
def test_mistakes_are_named(keywords: dict[str, Any], error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=message):
        jitgemm.matmul(**{"a": A, "b": B, **keywords})


def test_calls_keep_no_references() -> None:
    a, b, bias = integers(5, 9), integers(9, 6), integers(6)
    before = [sys.getrefcount(array) for array in (a, b, bias)]
    result, control = jitgemm.matmul(a, b, bias=bias), a @ b
    with pytest.raises(jitgemm.ArgumentError):
        jitgemm.matmul(a, b, c=bias, bias=bias.astype(float))
    assert [sys.getrefcount(array) for array in (a, b, bias)] == before
    assert sys.getrefcount(result) == sys.getrefcount(control)


def test_after_prepare_nothing_is_made_even_for_a_batch_that_shares_b() -> None:
    a, b = integers(2, 4, 12), integers(12, 20)
    before = jitgemm.counters()
    jitgemm.prepare(a[0], b, sizes=(3, 8))
    assert jitgemm.counters().quick == before.quick + 2
    assert_array_equal(jitgemm.matmul(a, b), a @ b)
    assert_array_equal(jitgemm.matmul(a[0, :3], b), a[0, :3] @ b)
    assert jitgemm.counters().quick == before.quick + 2
    choice = jitgemm.explain(a, b)
    assert (choice.origin, choice.launches, choice.name.split()[0]) == ("quick", 1, "portable")
    # Fields will be added, which would break code that unpacked them.
    assert not any(isinstance(record, Iterable) for record in (before, choice))


def test_threads() -> None:
    matrices, b = integers(32, 5, 9), integers(9, 6)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(lambda a: jitgemm.matmul(a, b), matrices)), matrices @ b)
