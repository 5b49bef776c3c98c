"""`torch.compile(backend="jitgemm")` on real models, and the moving of their joined weights."""

import copy
import io
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from compiling import OVERLAPS, Graphs, assert_near, interpreted
from tensors import DEVICE, ON_GPU, assert_equal, normal, torch

import jitgemm.torch

nn, Tensor = torch.nn, torch.Tensor

SIZES = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 128}
EXPERTS = {"num_experts_per_tok": 2, "num_key_value_heads": 1, "head_dim": 32}
FIELDS: dict[str, dict[str, Any]] = {
    "llama": {"intermediate_size": 128, "num_key_value_heads": 1},
    "bert": {"intermediate_size": 128},
    "gpt2": {"n_inner": 128, "bos_token_id": 0, "eos_token_id": 0},
    "qwen3_moe": {"num_experts": 4, "moe_intermediate_size": 64, **EXPERTS},
    "gpt_oss": {"num_local_experts": 4, "intermediate_size": 64, **EXPERTS},
}


@pytest.fixture
def graphs() -> Iterator[Graphs]:
    with torch.no_grad(), interpreted() as compiled:
        yield compiled


def tiny(kind: str, dtype: torch.dtype = torch.bfloat16) -> Any:
    transformers = pytest.importorskip("transformers", "5")
    config = transformers.AutoConfig.for_model(kind, **SIZES, **FIELDS[kind], use_cache=False)
    maker = transformers.AutoModel if kind == "bert" else transformers.AutoModelForCausalLM
    model = maker.from_config(config, dtype=dtype).to(DEVICE).eval()
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):  # which start as 0
            nn.init.normal_(parameter, std=0.02)
        elif parameter.dim() > 1:  # so that each layer matters to the result
            nn.init.normal_(parameter, std=0.1)
    return model


def tokens(rows: int = 2, length: int = 8) -> Tensor:
    return torch.randint(128, (rows, length), device=DEVICE)


def are_adjacent(*weights: Tensor) -> bool:
    pairs = zip(weights, weights[1:], strict=False)
    return all(x.data_ptr() + x.nbytes == y.data_ptr() for x, y in pairs)


# ---- Models ----


@pytest.mark.parametrize(
    "kind, quantise, parts",
    [
        ("llama", None, [3, 1, 2, 1, 1]),
        ("llama", "int4", [3, 1, 1, 1, 1, 1]),
        ("bert", None, [3, 1, 1, 1, 1]),
    ],
)
def test_inference(kind: str, quantise: Any, parts: list[int], graphs: Graphs) -> None:
    model = tiny(kind)
    if quantise:
        jitgemm.torch.swap_linear(model, quantise, group=32)
    prompts = [tokens(), tokens(3, 5)] if quantise else [tokens()]
    torch._dynamo.mark_dynamic(prompts[0], [0, 1] if quantise else [])
    compiled = torch.compile(model, backend="jitgemm", fullgraph=True)
    for prompt in prompts:
        stock, first = model(prompt)[0], compiled(prompt)[0]
        assert_near(first, stock, slack=2**-5)
        assert_equal((compiled(prompt)[0], model(prompt)[0]), (first, stock))  # after the move
    assert graphs.parts == parts and graphs.count("aten.addmm") == 0
    assert any("silu" in program or "gelu" in program for program in graphs.programs)


def test_training_follows_the_same_losses(graphs: Graphs) -> None:
    stock, prompt = tiny("gpt2", torch.float32), tokens()
    stock.loss_type = "ForCausalLM"
    ours = copy.deepcopy(stock)
    curves = []
    for model in stock, torch.compile(ours, backend="jitgemm", fullgraph=True):
        optimiser, losses = torch.optim.SGD(model.parameters(), lr=0.1), []
        for _ in range(4):
            with torch.enable_grad(), torch.autocast(DEVICE, torch.bfloat16):
                losses.append(model(prompt, labels=prompt).loss)
            optimiser.zero_grad()
            losses[-1].backward()
            optimiser.step()
        curves.append(torch.stack(losses))
    assert_near(curves[1], curves[0], slack=2**-8)
    assert_near(*([x.grad for x in model.parameters()] for model in (ours, stock)), slack=2**-4)
    assert curves[0][-1] < 0.9 * curves[0][0] and len(graphs.recipes) >= 15


@pytest.mark.parametrize("way", ["batched_mm", "grouped_mm"])
@pytest.mark.parametrize("kind", ["qwen3_moe", "gpt_oss"])
def test_a_layer_of_experts_is_one_call(
    kind: str, way: str, graphs: Graphs, monkeypatch: Any
) -> None:
    model = tiny(kind)
    model.set_experts_implementation(way)
    # On the CPU, this asks for addresses, which breaks the graph.
    monkeypatch.setattr("transformers.integrations.moe._can_use_grouped_mm", lambda *_: True)
    experts = model.model.layers[0].mlp.experts

    def layer(x: Tensor) -> Any:
        weights, chosen = x[:, :5].sigmoid().topk(2)  # the last stands for another device's expert
        return experts(8 * x, chosen, weights * (chosen < 4))

    compiled = torch.compile(layer, backend="jitgemm", fullgraph=True)
    for x in [normal(rows, 64) for rows in ([1, 6, 9] if kind == "qwen3_moe" else [6])]:
        assert_near(compiled(x), layer(x), slack=2**-5)
    assert graphs.count("jitgemm.experts") == (2 if kind == "qwen3_moe" else 1)
    assert not graphs.others & {"bmm", "sort", "index"}


def test_experts_that_need_gradients_keep_their_products(graphs: Graphs, monkeypatch: Any) -> None:
    monkeypatch.setattr("transformers.integrations.moe._can_use_grouped_mm", lambda *_: True)
    experts = tiny("qwen3_moe").model.layers[0].mlp.experts
    inputs = normal(8, 64), *reversed(normal(8, 4).softmax(-1).topk(4))
    with torch.enable_grad():
        ours, stock = (
            torch.autograd.grad(layer(*inputs).square().sum(), list(experts.parameters()))
            for layer in (torch.compile(experts, backend="jitgemm", fullgraph=True), experts)
        )
    assert_near(ours, stock, slack=2**-5)
    assert graphs.count("jitgemm.experts") == graphs.count("aten._grouped_mm") == 0


# ---- Moving weights ----


class Heads(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(32, n).to(DEVICE, torch.bfloat16) for n in (32, 16, 16))

    def forward(self, x: Tensor, names: str = "qkv") -> list[Tensor]:
        return [self.get_submodule(name)(x) for name in names]

    def is_stacked(self) -> bool:
        layers = self.q, self.k, self.v
        return all(are_adjacent(*(x.get_parameter(y) for x in layers)) for y in ("weight", "bias"))


def test_moved_weights_save_load_and_train_as_before(graphs: Graphs, tmp_path: Path) -> None:
    safetensors = pytest.importorskip("safetensors.torch")
    model, x = Heads(), normal(4, 32)
    twin, optimiser = copy.deepcopy(model), torch.optim.SGD(model.parameters(), lr=1)
    compiled = torch.compile(model, backend="jitgemm")
    with torch.inference_mode():
        results = compiled(x)
    assert model.is_stacked() and graphs.parts == [3]
    assert all(y.is_contiguous() and y.untyped_storage().nbytes() == y.nbytes for y in results)
    assert all(w.untyped_storage().nbytes() == w.nbytes for w in model.parameters())

    safetensors.save_model(model, tmp_path / "model.safetensors")
    assert_equal(safetensors.load_file(tmp_path / "model.safetensors", DEVICE), twin.state_dict())
    torch.save(model.state_dict(), saved := io.BytesIO())
    assert_equal(torch.load(io.BytesIO(saved.getvalue())), twin.state_dict())

    with torch.enable_grad():
        torch.cat(model(x), 1).sum().backward()
    optimiser.step()
    assert_near(compiled(x), model(x))
    model.load_state_dict(twin.state_dict())
    assert_equal(compiled(x), results)


def test_each_layer_that_shares_a_graph_is_moved(graphs: Graphs) -> None:
    x, layers = normal(4, 32), [Heads(), Heads()]
    for layer in layers:
        assert_near(torch.compile(layer, backend="jitgemm")(x), layer(x))
    assert graphs.parts == [3] and all(layer.is_stacked() for layer in layers)


def test_a_stack_may_grow_but_is_never_split(graphs: Graphs) -> None:
    model, x = Heads(), normal(4, 32)
    compiled = torch.compile(model, backend="jitgemm")
    for names in "qk", "qkv", "kv":
        assert_near(compiled(x, names), model(x, names))
    with pytest.warns(UserWarning, match="jitgemm.join"):
        assert_near(compiled(x, "qv"), model(x, "qv"))
    assert model.is_stacked()


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_weight_that_is_used_again_has_one_stack(graphs: Graphs) -> None:
    model, x = Heads(), normal(4, 32)

    def thrice(x: Tensor) -> Any:
        return model(x), model(x + 1, "qv"), model(x + 2)

    assert_near(torch.compile(thrice, backend="jitgemm")(x), thrice(x))
    assert graphs.parts == [3, 1, 1, 3] and model.is_stacked()


def test_weights_that_others_refer_to_are_not_moved(graphs: Graphs) -> None:
    model, x = Heads(), normal(4, 32)
    held = model.state_dict()
    assert_near(torch.compile(model, backend="jitgemm")(x), model(x))
    assert graphs.parts == [1, 1, 1] and held["k.weight"].data_ptr() == model.k.weight.data_ptr()


def test_options(graphs: Graphs) -> None:
    model, x, seen = Heads(), normal(4, 32), []

    def earlier(graph: torch.fx.Graph) -> None:
        seen.append((torch._inductor.config.max_autotune, torch._inductor.config.shape_padding))

    options: Any = {
        "jitgemm.join": False,
        "post_grad_custom_pre_pass": earlier,
        "max_autotune": True,
    }
    torch.compile(model, backend="jitgemm", options=options)(x)
    assert graphs.parts == [1, 1, 1] and seen == [(True, False)]
    for wrong, said in [
        ({"jitgemm.join": "no"}, "True or False"),
        ({"joins": 1}, "Unexpected"),
        ({"cpp_wrapper": True}, "turn it off"),
    ]:
        with pytest.raises(Exception, match=said):
            torch.compile(model, backend="jitgemm", options=wrong)(x)


# ---- PyTorch's side ----


def test_an_installed_package_needs_no_import(tmp_path: Path) -> None:
    text = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    points = pytest.importorskip("tomllib").loads(text)["project"]["entry-points"]
    (folder := tmp_path / "jitgemm-0.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: jitgemm\n")
    group = "torch_dynamo_backends"
    (folder / "entry_points.txt").write_text(f"[{group}]\njitgemm = {points[group]['jitgemm']}\n")
    program = (
        f"import sys, torch; sys.path.append({str(tmp_path)!r}); torch.compile(backend='jitgemm')"
        "(abs); assert 'jitgemm.torch' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_inductor_runs_the_graph_and_then_its_cached_copy() -> None:
    """On a GPU the third call replays a CUDA graph."""
    counters = torch._dynamo.utils.counters
    hits = counters["inductor"]["fxgraph_cache_hit"]
    for _ in range(2):
        torch.compiler.reset()
        mlp, x = tiny("llama").model.layers[0].mlp, normal(16, 64)
        compiled = torch.compile(mlp, backend="jitgemm", mode="reduce-overhead" if ON_GPU else None)
        with torch.no_grad():
            for _ in range(4):
                assert_near(compiled(x.normal_()), mlp(x))
        assert are_adjacent(mlp.gate_proj.weight, mlp.up_proj.weight)
    assert counters["inductor"]["fxgraph_cache_hit"] == hits + 1
    assert not counters["inductor"]["cudagraph_skips"]


@pytest.mark.skipif(not (ON_GPU and OVERLAPS), reason="needs a GPU whose kernels can overlap")
def test_overlapping_kernels_decode_as_they_do_one_at_a_time() -> None:
    """A kernel that read too early would make a graph's replays differ from the plain calls."""
    from torch._inductor.utils import run_and_get_code
    from transformers import StaticCache

    model, slots = tiny("llama"), torch.arange(64, device=DEVICE)
    cache, position = StaticCache(model.config, 64), slots.new_zeros(1)

    def advance() -> Any:
        mask, places = (slots <= position)[None, None, None], position[None]
        logits = model(places, mask, places, past_key_values=cache).logits
        position.add_(1)
        return logits

    def decode(step: Any) -> Tensor:
        logits = torch.cat([step().clone() for _ in slots])
        cache.reset()
        position.zero_()
        return logits

    def replay() -> Any:
        graph.replay()
        return result

    torch.compiler.reset()
    compiled, graph = torch.compile(advance, backend="jitgemm"), torch.cuda.CUDAGraph()
    with torch.no_grad():
        stock = decode(advance)
        ours, (code,) = run_and_get_code(decode, compiled)
        assert 0 < code.count("gdc_wait()") == code.count("'launch_pdl': True")
        with torch.cuda.graph(graph):
            result = compiled()
        assert_near(ours, stock, slack=2**-5)
        assert_equal(decode(replay), ours)
