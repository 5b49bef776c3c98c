"""What each release saved, used as its manual said."""

from pathlib import Path
from typing import Any

import pytest
from tensors import DEVICE, assert_equal, assert_rounded, normal, torch

import jitgemm.torch

FIXTURES = Path(__file__).parents[1] / "fixtures/python-0.1.0"
K, N, GROUP = 200, 8, 64
RELEASES = sorted(FIXTURES.parent.glob("release-*"))


# ---- Release 0.1.0 ----


@pytest.mark.parametrize("b_dtype", ["i8", "u8", "i4", "u4"])
def test_packed_weights(b_dtype: Any) -> None:
    safetensors = pytest.importorskip("safetensors.torch")
    saved = safetensors.load_file(FIXTURES / f"packed-{b_dtype}.safetensors", device=DEVICE)
    ours = jitgemm.matmul(
        saved["x"],
        saved["b"].mT,
        scale_b=saved["scales"],
        zero_b=saved["zeros"],
        b_dtype=b_dtype,
        b_layout="interleaved_1",
        group=GROUP,  # 4 scales along 200 could also be for groups of 50
        out_dtype="f32",
    )
    assert_equal(ours, saved["wanted"])
    weights = jitgemm.Weights(
        saved["b"].mT, dtype=b_dtype, k=K, scales=saved["scales"], zeros=saved["zeros"], group=GROUP
    )
    assert_equal(jitgemm.matmul(saved["x"], weights, out_dtype="f32"), saved["wanted"])


@pytest.mark.parametrize("quantise", ["int8", "int4"])
@torch.no_grad()
def test_state_dicts(quantise: Any) -> None:
    saved = torch.load(FIXTURES / f"model-{quantise}.pt", map_location=DEVICE)
    model = torch.nn.Sequential(torch.nn.Linear(K, 64), torch.nn.Linear(64, N, bias=False))
    jitgemm.torch.swap_linear(model.to(DEVICE, saved["x"].dtype), quantise, group=GROUP)
    model.load_state_dict(saved["state_dict"])
    assert_rounded(model(saved["x"]), saved["wanted"], slack=2**-8)


@pytest.mark.parametrize("assign", [False, True])
@torch.no_grad()
def test_int4_in_the_default_groups_with_a_tied_head(assign: bool) -> None:
    """Release 0.1 had groups of 128, and quantised the head. The first layer's K is 200, so the
    fixture's 4 scales to a row become 2."""
    state = torch.load(FIXTURES / "model-int4.pt", map_location=DEVICE)["state_dict"]
    state["0.scales"] = state["0.scales"][:, :2].contiguous()
    x = normal(3, K)
    wanted = x
    for layer, k in (("0.", K), ("1.", 64)):
        codes, scales = state[layer + "codes"].T, state[layer + "scales"].T
        weights = jitgemm.Weights(codes, dtype="i4", k=k, scales=scales, group=128)
        wanted = jitgemm.matmul(wanted, weights, bias=state.get(layer + "bias"))

    for _ in range(2):  # the second time, from what the first model saves
        nn = torch.nn
        model = nn.Sequential(nn.Linear(K, 64), nn.Linear(64, N, bias=False), nn.Embedding(N, 64))
        model[1].weight = model[2].weight
        jitgemm.torch.swap_linear(model.to(DEVICE, x.dtype), "int4")
        assert type(model[1]) is jitgemm.torch.Linear
        model.load_state_dict(state | {"2.weight": normal(N, 64)}, assign=assign)
        assert_rounded(model[:2](x), wanted, slack=2**-8)
        state = model.state_dict()


def test_int4_of_a_wide_layer_keeps_its_padding() -> None:
    layer = jitgemm.torch.QuantisedLinear(normal(N, 4096 + 64), None, "int4")
    codes = torch.nn.functional.pad(layer.codes, (0, 32))
    wanted = layer.weight * 2
    layer.load_state_dict({"codes": codes, "scales": layer.scales * 2})
    assert_equal(layer.weight[:], wanted)


@torch.no_grad()
def test_a_pickled_layer() -> None:
    """It had no format, and only these attributes."""
    saved = torch.load(FIXTURES / "model-int4.pt", map_location=DEVICE)
    arrays = {name: saved["state_dict"]["0." + name] for name in ("codes", "scales")}
    state = vars(torch.nn.Module()) | {"in_features": K, "out_features": 64, "b_dtype": "i4"}
    layer = object.__new__(jitgemm.torch.QuantisedLinear)
    layer.__setstate__(state | {"_buffers": dict(arrays), "bias": None})
    weights = jitgemm.Weights(
        arrays["codes"].T, dtype="i4", k=K, scales=arrays["scales"].T, group=GROUP
    )
    assert_equal(layer(saved["x"]), jitgemm.matmul(saved["x"], weights))


# ---- Later releases, whose files tests/fixtures/make wrote ----

each_release = pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)


def test_this_release_has_its_fixtures() -> None:
    major, minor, _ = jitgemm.__version__.split(".")
    assert any(folder.name.startswith(f"release-{major}.{minor}.") for folder in RELEASES)


@each_release
def test_weights_in_every_format(folder: Path) -> None:
    safetensors = pytest.importorskip("safetensors.torch")
    saved = safetensors.load_file(folder / "weights.safetensors", device=DEVICE)
    prefixes = [key.removesuffix("format") for key in saved if key.endswith(".format")]
    assert len(prefixes) >= 9
    for prefix in prefixes:
        weights = jitgemm.Weights.from_state_dict(saved, prefix)
        assert_equal(weights.dequantise(), saved[prefix + "values"])
        assert_rounded(jitgemm.matmul(saved["x"], weights), saved[prefix + "wanted"], slack=2**-8)


@each_release
@torch.no_grad()
def test_state_dicts_and_pickled_layers_in_every_format(folder: Path) -> None:
    cases = torch.load(folder / "layers.pt", map_location=DEVICE, weights_only=False)
    assert len(cases) >= 10
    for case in cases:
        x, wanted = case["x"], case["wanted"]
        model = torch.nn.Sequential(torch.nn.Linear(x.shape[-1], wanted.shape[-1])).to(x)
        jitgemm.torch.swap_linear(model, case["quantise"], group=case["group"])
        model.load_state_dict(case["state_dict"])
        assert_rounded(model(x), wanted, slack=2**-8)
        assert_rounded(case["pickled"](x), wanted, slack=2**-8)


@each_release
@torch.no_grad()
def test_a_saved_model(folder: Path) -> None:
    transformers = pytest.importorskip("transformers", "5")
    safetensors = pytest.importorskip("safetensors.torch")
    saved = safetensors.load_file(folder / "logits.safetensors", device=DEVICE)
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder / "pretrained", output_loading_info=True
    )
    assert not any(report.values())
    block = model.model.layers[0]
    assert block.self_attn.q_proj.batch_invariant and type(model.lm_head) is jitgemm.torch.Linear
    assert block.mlp.experts.down_proj.weights.dtype == "e2m1"
    assert_rounded(model(saved["tokens"]).logits, saved["wanted"], slack=2**-6)
