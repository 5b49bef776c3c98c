"""The pass behind `torch.compile(backend="jitgemm")`, on small functions."""

import logging
from collections.abc import Callable, Iterator
from typing import Any

import pytest
from compiling import OVERLAPS, Graphs, assert_near, interpreted
from tensors import DEVICE, assert_equal, integers, normal, torch

import jitgemm.torch
from jitgemm.torch._compiler import gains

Tensor, F = torch.Tensor, torch.nn.functional
M, N, K = 24, 128, 32


@pytest.fixture
def graphs() -> Iterator[Graphs]:
    with torch.no_grad(), interpreted() as compiled:
        yield compiled


@pytest.fixture
def eagerly(monkeypatch: pytest.MonkeyPatch) -> None:
    """Fuses all that can be fused, however little it gains."""
    monkeypatch.setattr(gains, "_gain", lambda epilogue: gains.LAUNCH + len(epilogue.steps))


def check(function: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
    results = torch.compile(function, backend="jitgemm", fullgraph=True, **options)(*inputs)
    assert_near(results, function(*inputs))
    return results


def operands() -> tuple[Tensor, Tensor]:
    return normal(2, M // 2, K), normal(N, K) / K**0.5


# ---- Epilogues ----


@pytest.mark.usefixtures("eagerly")
def test_each_elementwise_operation(graphs: Graphs) -> None:
    def function(x: Tensor, w: Tensor, rows: Tensor, columns: Tensor, one: Tensor) -> Any:
        y = F.linear(x, w)
        size = y.abs() + 1
        return (
            torch.add(y, rows, alpha=3) - torch.sub(columns, y, alpha=0.5) / size + (2 - y) / 3,
            size.sqrt() + size.rsqrt() + size.log() + size.reciprocal() + size**3 * one + size**0.5,
            (-y).exp() + y.tanh() + y.erf() + y.sigmoid() + y.relu() + y.square(),
            y.clamp(-0.5, 0.25) + torch.minimum(y, columns) - torch.maximum(y, rows),
        )

    shapes = (2, M // 2, K), (N, K), (2, M // 2, 1), (N,), ()
    inputs = [normal(*shape, dtype=torch.float32) / 2 for shape in shapes]
    assert_near(check(function, *inputs), function(*inputs), slack=2**-18)
    assert len(graphs.recipes) == 1 and len(graphs.recipes[0].outputs) == 3
    assert graphs.others <= {"permute", "reshape"}


@pytest.mark.usefixtures("eagerly")
def test_choices_see_the_values_that_are_stored(graphs: Graphs) -> None:
    def function(x: Tensor, w: Tensor, allowed: Tensor) -> Any:
        y = F.linear(x, w)
        kept = ((y > 0.1) & ~allowed) | (y <= -1)
        return y, kept, y.masked_fill(kept, -torch.inf), y.float().amax(-1), y.argmax(-1)

    allowed = integers(N) > 0
    y, kept, masked, most, best = torch.compile(function, backend="jitgemm")(*operands(), allowed)
    assert graphs.others <= {"permute", "reshape"}
    assert_equal(kept, ((y > 0.1) & ~allowed) | (y <= -1))
    assert_equal(masked, y.masked_fill(kept, -torch.inf))
    assert_equal((most, best), (y.float().amax(-1), y.argmax(-1)))


@pytest.mark.usefixtures("eagerly")
def test_reductions_need_no_stored_product(graphs: Graphs) -> None:
    def function(x: Tensor, w: Tensor) -> Any:
        y = F.linear(x, w).square()
        return y.sum(-1), y.mean(-1, keepdim=True), y.sum((0, 1)), y.flatten(0, 1).mean(0)

    check(function, *operands())
    assert "out_dtype" not in graphs.recipes[0].keywords and len(graphs.recipes[0].outputs) == 4


@pytest.mark.usefixtures("eagerly")
def test_a_cast_to_a_narrower_type_rounds(graphs: Graphs) -> None:
    def function(x: Tensor, w: Tensor) -> Tensor:
        return (x @ w).half() * x[:, :1] - 2048

    x, w = torch.ones(M, K, device=DEVICE), torch.zeros(K, N, device=DEVICE)
    w[0] = 2048.75
    assert_equal(check(function, x, w), torch.zeros(M, N, device=DEVICE))
    assert "f16(acc)" in graphs.programs[0]


def test_a_result_of_another_type(graphs: Graphs) -> None:
    x, w = operands()
    check(lambda x, w: (F.linear(x, w).half(), F.linear(x.float(), w.float()).bfloat16()), x, w)
    assert sorted(graphs.programs) == ["", "y0 = acc"]


SPELLINGS: dict[str, tuple[Callable[[Tensor], Tensor], str | None]] = {
    "erf": (F.gelu, "gelu"),
    "tanh": (lambda y: F.gelu(y, approximate="tanh"), "gelu_tanh"),
    "bloom": (
        lambda y: y * 0.5 * (1 + (0.79788456 * y * (1 + 0.044715 * y * y)).tanh()),
        "gelu_tanh",
    ),
    "silu": (lambda y: y / (1 + (-y).exp()), "silu"),
    "nearly silu": (lambda y: y * (1.001 * y).sigmoid(), None),
    "clamped silu": (lambda y: y * y.clamp(max=500).sigmoid(), None),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_activations_are_known_by_their_values(spelling: str, graphs: Graphs) -> None:
    activation, name = SPELLINGS[spelling]
    check(lambda x, w: activation(F.linear(x, w)), *operands())
    assert graphs.recipes[0].keywords.get("activation") == name and graphs.programs[0]


def test_an_activation_is_known_after_other_work(graphs: Graphs) -> None:
    check(lambda x, w, bias: F.gelu(F.linear(x, w) + bias), *operands(), normal(N))
    assert graphs.programs == ["t0 = acc + x0; d = gelu(t0)"]


STOPS: dict[str, tuple[Callable[[Tensor], Tensor], str]] = {
    "unknown": (lambda y: y.sin(), "has no aten.sin"),
    "own result": (lambda y: y - y.sum(-1, keepdim=True), "is not ready"),
    "some rows": (lambda y: y + y.new_ones(M // 2).cumsum(0)[:, None], "only some of the rows"),
    "repeated": (lambda y: y[None] * y.new_ones(3).cumsum(0).view(3, 1, 1, 1), "repeats"),
    "one axis of rows": (lambda y: y.sum(1), "no such reduction"),
    "other rows": (lambda y: y.view(-1, 48).sum(-1), "make up the product's rows"),
    "floor": (lambda y: torch.div(y.abs(), 100, rounding_mode="floor"), "division that rounds"),
    "nan": (lambda y: y.masked_fill(y > 100, torch.nan), "NaN"),
    "double": (lambda y: y.double(), "torch.float64"),
}


@pytest.mark.usefixtures("eagerly")
@pytest.mark.parametrize("case", STOPS)
def test_the_log_says_why_fusing_stopped(case: str, graphs: Graphs, caplog: Any) -> None:
    after, reason = STOPS[case]
    with caplog.at_level(logging.DEBUG, "jitgemm.torch"):
        check(lambda x, w: after(F.linear(x, w)), *operands())
    assert graphs.count("aten.mm") == 0 and reason in caplog.text


@pytest.mark.usefixtures("eagerly")
def test_a_long_program_is_cut_to_the_librarys_limits(graphs: Graphs) -> None:
    def function(x: Tensor, w: Tensor, *terms: Tensor) -> Tensor:
        return sum(terms, F.linear(x, w))

    check(function, *operands(), *(normal(N) for _ in range(20)))
    assert len(graphs.recipes[0].inputs) == 14


def test_what_would_be_slower_is_left(graphs: Graphs) -> None:
    def function(x: Tensor, w: Tensor) -> Any:
        return F.linear(x, w).float().softmax(-1), F.rms_norm(F.linear(x + 1, w), [N])

    check(function, *operands())
    assert graphs.programs == ["", ""]


# ---- Pairs ----


@pytest.mark.parametrize("pair", [N // 2, 1])
def test_halves_of_one_product(pair: int, graphs: Graphs) -> None:
    def function(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        y = F.linear(x, w, bias)
        first, second = (y[..., ::2], y[..., 1::2]) if pair == 1 else y.chunk(2, -1)
        return first * F.silu(second)

    check(function, *operands(), normal(N))
    assert graphs.programs == ["t0 = silu(acc1); d = acc0 * t0"]
    assert graphs.recipes[0].keywords["pair"] == pair


def test_weights_that_are_not_parameters_stay_apart(graphs: Graphs) -> None:
    check(lambda x, w, v: F.silu(F.linear(x, w)) * F.linear(x, v), *operands(), operands()[1])
    assert graphs.programs == ["", "t0 = silu(x0); d = t0 * acc"]


# ---- Kinds of product ----


def test_addmm_and_bmm(graphs: Graphs) -> None:
    def function(a: Tensor, b: Tensor, c: Tensor) -> Any:
        added = torch.addmm(c, a[0], b[0], beta=2, alpha=0.5)
        return added, (a @ b).relu() * c[0]

    check(function, normal(3, M, K), normal(3, K, N), normal(M, N))
    assert len(graphs.recipes) == 2 and "relu(acc)" in "".join(graphs.programs)


WEIGHT_ONLY: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "operator": lambda x, w, s: torch._weight_int8pack_mm(x.flatten(0, 1), w, s),
    "scaled after": lambda x, w, s: F.linear(x, w.to(x.dtype)) * s,
    "scaled before": lambda x, w, s: F.linear(x, w.to(x.dtype) * s[:, None]),
}


@pytest.mark.parametrize("spelling", WEIGHT_ONLY)
def test_int8_weights_are_never_widened(spelling: str, graphs: Graphs) -> None:
    codes = torch.randint(-128, 128, (N, K), dtype=torch.int8, device=DEVICE)
    check(lambda *xs: WEIGHT_ONLY[spelling](*xs).relu(), operands()[0], codes, normal(N) / 64)
    assert graphs.programs == ["relu"] and graphs.others <= {"permute", "reshape", "unsqueeze"}


def test_int8_by_int8(graphs: Graphs) -> None:
    a, b = (torch.randint(-128, 128, (x, K), dtype=torch.int8, device=DEVICE) for x in (M, N))
    assert_equal(check(lambda a, b: torch._int_mm(a, b.T), a, b), torch._int_mm(a, b.T))
    check(lambda a, b, s: (torch._int_mm(a, b.T) * s).bfloat16(), a, b, normal(M, 1).float())
    assert graphs.programs == ["", "d = acc * x0"]


@pytest.mark.parametrize("scales", [((), ()), ((M, 1), (1, N))])
def test_scaled_products(scales: Any, graphs: Graphs) -> None:
    def function(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor) -> Tensor:
        return F.gelu(torch._scaled_mm(a, b.T, scale_a, scale_b, out_dtype=torch.bfloat16))

    a, b = (normal(x, K, dtype=torch.float8_e4m3fn) for x in (M, N))
    scale_a, scale_b = (torch.rand(shape, device=DEVICE) for shape in scales)
    ours = torch.compile(function, backend="jitgemm")(a, b, scale_a, scale_b)
    assert_near(ours, F.gelu(a.float() @ b.float().T * scale_a * scale_b).bfloat16())
    assert graphs.programs == ["gelu"]


def test_grouped_products(graphs: Graphs) -> None:
    def function(x: Tensor, w: Tensor, ends: Tensor) -> Any:
        gate, up = torch._grouped_mm(x, w.mT, ends).chunk(2, -1)
        is_used = torch.arange(M, device=DEVICE)[:, None] < ends[-1]
        masked = torch._grouped_mm(x + 1, w.mT, ends).where(is_used, 0)
        return (F.silu(gate) * up)[:16], masked, torch._grouped_mm(x.T.contiguous(), x, ends)

    ends = torch.tensor([8, 8, 16], dtype=torch.int32, device=DEVICE)
    check(function, normal(M, K), normal(3, N, K), ends)
    assert sorted(graphs.programs) == ["", "", "t0 = silu(acc0); d = t0 * acc1"]


def test_products_that_are_left(graphs: Graphs, caplog: Any) -> None:
    def function(x: Tensor, w: Tensor) -> Any:
        invariant = jitgemm.torch.linear(x, w, batch_invariant=True).relu()
        return invariant, x[..., :4] @ w[:4], x @ w[:1].T

    with caplog.at_level(logging.DEBUG, "jitgemm.torch"):
        check(function, *operands())
    assert not graphs.recipes
    assert "batch-invariant" in caplog.text and caplog.text.count("too thin") == 2


# ---- Sizes that change, and gradients ----


def test_one_graph_serves_every_size(graphs: Graphs) -> None:
    def function(x: Tensor, w: Tensor, added: Tensor) -> Tensor:
        return F.linear(x, w).relu() + added

    compiled, w = torch.compile(function, backend="jitgemm"), operands()[1]
    for batch, length in (2, 12), (3, 5), (4, 6):
        x, added = normal(batch, length, K), normal(batch, length, N)
        for tensor in x, added:
            torch._dynamo.mark_dynamic(tensor, [0, 1])
        assert_near(compiled(x, w, added), function(x, w, added))
    assert graphs.programs == ["t0 = relu(acc); d = t0 + x0"]


def test_the_backward_pass_is_fused_too(graphs: Graphs) -> None:
    def loss(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        with torch.autocast(DEVICE, torch.bfloat16):
            return (F.gelu(F.linear(x, w, bias), approximate="tanh") @ w).float().square().sum()

    leaves = [x.float().requires_grad_() for x in (normal(M, K), operands()[1], normal(N))]
    torch._dynamo.mark_dynamic(leaves[0], 0)
    with torch.enable_grad():
        ours = torch.autograd.grad(torch.compile(loss, backend="jitgemm")(*leaves), leaves)
        assert_near(ours, torch.autograd.grad(loss(*leaves), leaves))
    assert graphs.count("aten.mm") == 0 and graphs.programs[0] == "d = gelu_tanh(acc); y0 = acc"
    assert sum("column_sum" in x and "tanh" not in x for x in graphs.programs) == 1
    assert sum(x.keywords.get("varying") == "k" for x in graphs.recipes) == 2


# ---- Attention ----


def attend(q: Tensor, k: Tensor, mask: Tensor, *, is_interleaved: bool = False) -> Tensor:
    """Two heads of keys serve four of queries."""
    repeated = (k[:, None] if is_interleaved else k[:, :, None]).expand(2, 2, 2, 16, 64)
    k = repeated.reshape(2, 4, 16, 64)
    return F.scaled_dot_product_attention(q, k, k, mask).transpose(1, 2).contiguous()


def written_to(i: Tensor, j: Tensor) -> Tensor:
    mask = j <= i
    mask[0].fill_(True)
    return mask


MASKS: dict[str, tuple[Callable[[Tensor, Tensor], Tensor], str]] = {
    "causal": (lambda i, j: j <= i, "which is causal"),
    "empty": (lambda i, j: (i >= 0).expand(2, 1, 16, 16), "which is empty"),
    "window": (lambda i, j: (j <= i) & (j > i - 15), "neither causal nor empty"),
    "written to": (written_to, "is written to"),
    "added": (lambda i, j: (j <= i).bfloat16(), "depends on"),
}


@pytest.mark.parametrize("case", MASKS)
def test_attention_drops_only_a_mask_that_it_can(case: str, graphs: Graphs, caplog: Any) -> None:
    mask_of, said = MASKS[case]

    def function(q: Tensor, k: Tensor) -> Tensor:
        places = torch.arange(16, device=DEVICE)
        return attend(q, k, mask_of(places[:, None], places))

    with caplog.at_level(logging.DEBUG, "jitgemm.torch"):
        check(function, normal(2, 4, 16, 64), normal(2, 2, 16, 64))
    assert said in caplog.text and ("which is" not in said or "without repeating" in caplog.text)


@pytest.mark.parametrize("is_interleaved", [False, True])
def test_attention_keeps_a_mask_that_is_given(
    is_interleaved: bool, graphs: Graphs, caplog: Any
) -> None:
    def function(q: Tensor, k: Tensor, mask: Tensor) -> Tensor:
        return attend(q, k, mask, is_interleaved=is_interleaved)

    q, k = normal(2, 4, 16, 64), normal(2, 2, 16, 64)
    everything = torch.ones(16, 16, dtype=torch.bool, device=DEVICE)
    with caplog.at_level(logging.DEBUG, "jitgemm.torch"):
        for mask in everything, everything.triu():
            check(function, q, k, mask)
    assert "keeps its mask" in caplog.text
    assert not is_interleaved or "without repeating" not in caplog.text


@pytest.mark.parametrize("kind", ["boolean", "added", "none"])
def test_attention_with_one_query_is_two_products(kind: str, graphs: Graphs) -> None:
    def function(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
        scale = 0.3 if kind == "added" else None
        y = F.scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=True)
        return y.transpose(1, 2).reshape(2, -1)

    q, k, v = normal(2, 4, 1, 32), normal(2, 2, 24, 32), normal(2, 2, 24, 16)
    allowed = normal(2, 4, 1, 24) > 0
    allowed[1, 2] = False
    added = normal(2, 1, 1, 24).masked_fill(~allowed, -torch.inf)
    mask = {"boolean": allowed, "added": added, "none": None}[kind]
    ours = torch.compile(function, backend="jitgemm", fullgraph=True)(q, k, v, mask)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        assert_near(ours, function(q, k, v, mask))
    assert mask is None or not ours[1, 32:48].any()
    assert graphs.count("jitgemm.matmul") == (2 if OVERLAPS else 0)


@pytest.mark.parametrize("case", ["is_causal", "growing", "strided"])
def test_other_attention_with_one_query_is_left(case: str, graphs: Graphs) -> None:
    def function(q: Tensor, k: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q, k, k, is_causal=case == "is_causal").contiguous()

    k = normal(2, 24, 2, 32).transpose(1, 2) if case == "strided" else normal(2, 2, 24, 32)
    torch._dynamo.mark_dynamic(k, [2] if case == "growing" else [])
    check(function, normal(2, 2, 1, 32), k)
    assert graphs.count("jitgemm.matmul") == 0


def test_an_outer_product_needs_no_launch(graphs: Graphs) -> None:
    check(lambda a, b: (a @ b).cos(), normal(2, 8, 1).float(), normal(2, 1, 3).float())
    assert "bmm" not in graphs.others and not graphs.recipes
