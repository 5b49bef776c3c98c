"""Activations of 8 bits, on NumPy's arrays."""

from typing import Any

import numpy as np
import pytest
from arrays import Array, integers
from numpy.testing import assert_allclose, assert_array_equal

import jitgemm
from jitgemm import ArgumentError


def codes(*shape: int) -> Array:
    return integers(*shape, low=-128, high=128, dtype=np.int8)


def test_int8_by_int8_is_exact() -> None:
    a, b = codes(5, 3000) % 16 + 112, codes(3000, 7) % 16 + 112  # so that sums pass 2^24
    wanted = a.astype(np.int32) @ b.astype(np.int32)
    result = jitgemm.matmul(a, b)
    assert result.dtype == np.int32
    assert_array_equal(result, wanted)
    assert_array_equal(jitgemm.matmul(a, b, out=result, beta=1), 2 * wanted)
    with pytest.raises(ArgumentError, match="takes no activation"):
        jitgemm.matmul(a, b, activation="relu")


def test_scaled_int8_with_an_epilogue() -> None:
    a, b = codes(5, 64) // 8, codes(64, 8) // 8
    of_rows, of_columns = integers(5, 1, low=1) / 4, integers(8, low=1) / 4
    product = (a * of_rows) @ (b * of_columns)
    result = jitgemm.matmul(
        a,
        b,
        scale_a=of_rows,
        scale_b=of_columns,
        out_dtype="f32",
        epilogue="d = max(acc0, acc1)",
        pair=4,
    )
    assert_array_equal(result, np.maximum(product[:, :4], product[:, 4:]))


@pytest.mark.parametrize("block", [None, 128])
def test_activations_are_quantised_as_the_header_says(block: int | None) -> None:
    a = np.random.default_rng(0).normal(size=(6, 256)).astype(np.float16)
    b, scales = codes(256, 8), integers(8, low=1) / 64
    blocks = a.astype(np.float32).reshape(6, -1, block or 256)
    scale = np.abs(blocks).max(-1, keepdims=True) / np.float32(127)
    rounded = (np.rint(blocks * (1 / scale)) * scale).reshape(a.shape)
    weights = jitgemm.pack(b, scale_b=scales)
    result = jitgemm.matmul(a, weights, quantise_a="i8", quantise_a_block_k=block, out_dtype="f32")
    assert_allclose(result, rounded.astype(np.float64) @ (b * scales), atol=1e-4)


def test_quantising_to_another_type_is_refused() -> None:
    a = integers(2, 64, dtype=np.float16)
    with pytest.raises(ArgumentError, match="one of 'e4m3', 'i8', 'e4m3fnuz'"):
        jitgemm.matmul(a, codes(64, 8), quantise_a="u8")  # type: ignore[arg-type]


def test_a_tall_product_with_an_epilogue_fits_a_small_workspace() -> None:
    a, b = integers(300, 256, dtype=np.float16), codes(256, 8)
    of_rows = integers(300, 1)
    keywords: dict[str, Any] = {"quantise_a": "i8", "out_dtype": "f32"}
    plain = jitgemm.matmul(a, b, **keywords)
    keywords |= {"epilogue": "d = acc * r", "operands": {"r": of_rows}, "workspace_limit": 1 << 16}
    assert_allclose(jitgemm.matmul(a, b, **keywords), plain * of_rows, atol=0.01)
