"""`jitgemm shapes config.json` against recordings of the models themselves, with random weights.

A context records each problem only once, so each model runs in a child with a context of its own.
"""

import json
import multiprocessing
import os
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import pytest
from blank_checkpoints import CHECKPOINTS
from shipped_models import write
from tensors import torch

import jitgemm.torch

transformers = pytest.importorskip("transformers", "5")
moe = pytest.importorskip("transformers.integrations.moe")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

PROGRAM = os.environ["JITGEMM_PROGRAM"]
BUCKETS = (1, 2, 4, 8)
Function = Callable[..., Any]

# No two sizes are alike, so that one cannot pass for another.
SIZES = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 250}
DENSE = {"intermediate_size": 176, "num_key_value_heads": 2}
BIASED = {"attention_bias": True, "head_dim": 24}
EXPERTS = {"num_experts": 3, "num_experts_per_tok": 2}
LATENT = {
    **{"kv_lora_rank": 40, "qk_rope_head_dim": 8, "qk_nope_head_dim": 20, "v_head_dim": 12},
    **{"n_routed_experts": 4, "n_shared_experts": 3, "n_group": 1, "topk_group": 1},
    **{"intermediate_size": 176, "num_key_value_heads": 4, "first_k_dense_replace": 1},
    **{"moe_intermediate_size": 48, "num_experts_per_tok": 2},
}
MODELS: dict[str, Any] = {
    "deepseek_v3": LATENT | {"q_lora_rank": 56, "attention_bias": True},
    "deepseek_v3 with whole queries": LATENT | {"q_lora_rank": None},
    "gemma": DENSE | BIASED,
    "gemma2": DENSE | BIASED,
    "gemma3_text": DENSE | BIASED,
    "gpt2": {},
    "gpt_oss": DENSE | {"head_dim": 24, "num_local_experts": 3, "num_experts_per_tok": 2},
    "granite": DENSE | {"attention_bias": True, "mlp_bias": True},
    "llama": DENSE,
    "llama with biases": DENSE | BIASED | {"mlp_bias": True},
    "mistral": DENSE | {"head_dim": 24},
    "mixtral": DENSE | {"num_local_experts": 3},
    "olmo2": DENSE | {"attention_bias": True},
    "olmoe": DENSE | EXPERTS | {"attention_bias": True},
    "phi3": DENSE,
    "qwen2": DENSE,
    "qwen2_moe": DENSE
    | EXPERTS
    | {"moe_intermediate_size": 48, "shared_expert_intermediate_size": 80, "mlp_only_layers": [0]},
    "qwen3": DENSE | BIASED,
    "qwen3_moe": DENSE | BIASED | EXPERTS | {"moe_intermediate_size": 48},
    "qwen3_moe in every other layer": DENSE
    | EXPERTS
    | {"moe_intermediate_size": 48, "decoder_sparse_step": 2},
    "smollm3": DENSE | {"attention_bias": True, "mlp_bias": True},
}
TYPES = {name.split()[0] for name in MODELS}


def build(name: str, **changes: int) -> Any:
    no_special_tokens = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"])
    settings = SIZES | no_special_tokens | MODELS[name] | changes
    config = transformers.AutoConfig.for_model(name.split()[0], **settings)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.config.architectures = [type(model).__name__]
    return model.eval()


def problems(path: Path, *options: str) -> set[str]:
    """Those at the tops of buckets, as `run` names them in failing to find their plans."""
    variables = os.environ | {"JIT_GEMM_ON_MISS": "fail", "JIT_GEMM_CACHE_DIR": "none"}
    command = [PROGRAM, "run", "--json", str(path), *options]
    run = subprocess.run(command, env=variables, capture_output=True, text=True)
    rows = [json.loads(line) for line in run.stdout.splitlines()]
    assert rows, run.stderr
    return {row["problem"] for row in rows if row["m"] in BUCKETS}


@torch.no_grad()
def serve(model: Any, prepare: Function, recording: Path) -> None:
    os.environ["JIT_GEMM_RECORD"] = str(recording)
    torch.set_num_threads(1)
    prepare(model)
    with mock.patch.object(moe, "_grouped_mm", jitgemm.torch.grouped_mm):
        for length in (1, 2, 4):
            model(torch.ones((1, length), dtype=torch.long))
        model.generate(torch.ones((2, 1), dtype=torch.long), max_new_tokens=2)
        model.generate(torch.ones((2, 2), dtype=torch.long), max_new_tokens=1)


def in_child(job: Function, *arguments: Any) -> None:
    child = multiprocessing.get_context("fork").Process(target=job, args=arguments)
    child.start()
    child.join()
    assert child.exitcode == 0


def assert_as_recorded(
    model: Any,
    prepare: Function,
    folder: Path,
    *options: str,
    **more_config: Any,
) -> None:
    config, recording = folder / "config.json", folder / "recording.csv"
    config.write_text(json.dumps(json.loads(model.config.to_json_string()) | more_config))
    in_child(serve, model, prepare, recording)
    assert problems(config, "--tokens=1..4", *options) == problems(recording)


def test_a_folder_stands_for_its_config(tmp_path: Path) -> None:
    command = [PROGRAM, "shapes", "--tokens=1"]
    refusal = subprocess.run([*command, tmp_path], capture_output=True, text=True)
    assert f"{tmp_path}/config.json: No such file" in refusal.stderr
    transformers.LlamaConfig(dtype="bfloat16").save_pretrained(tmp_path)
    wanted = subprocess.check_output([*command, tmp_path / "config.json"])
    assert subprocess.check_output([*command, tmp_path]) == wanted


def test_every_architecture_is_tested(tmp_path: Path) -> None:
    (tmp_path / "config.json").write_text('{"model_type": "?"}')
    refusal = subprocess.run([PROGRAM, "shapes", tmp_path / "config.json"], capture_output=True)
    assert f"one of {', '.join(sorted(TYPES))}:" in refusal.stderr.decode()


@pytest.mark.parametrize("name", MODELS)
def test_a_plain_model(name: str, tmp_path: Path) -> None:
    assert_as_recorded(build(name), jitgemm.torch.swap_linear, tmp_path)


@pytest.mark.parametrize("name", [name for name in MODELS if not name.startswith("gpt")])
def test_one_rank_of_two(name: str, tmp_path: Path) -> None:
    parallel = pytest.importorskip("transformers.distributed.tensor_parallel")
    fake = pytest.importorskip("torch.testing._internal.distributed.fake_pg")

    def swap_and_shard(model: Any) -> None:
        jitgemm.torch.swap_linear(model)
        torch.distributed.init_process_group("fake", rank=0, world_size=2, store=fake.FakeStore())
        parallel.apply_tensor_parallelism(
            model, torch.distributed.device_mesh.init_device_mesh("cpu", (2,))
        )

    assert_as_recorded(build(name), swap_and_shard, tmp_path, "--tensor-parallel=2")


@pytest.mark.parametrize("name", sorted(TYPES - {"deepseek_v3", "gpt2"}))
def test_keys_that_older_configs_lack(name: str) -> None:
    """Each has the default of its config's class."""
    optional = {"head_dim", "num_key_value_heads", "attention_bias", "mlp_bias", "qkv_bias"}
    optional.add("tie_word_embeddings")
    whole = transformers.AutoConfig.for_model(name, dtype="bfloat16").to_dict()
    older = {key: whole[key] for key in whole.keys() - optional}
    command = [PROGRAM, "shapes", "-", "--tokens=1", "--quantise=int4"]
    shapes = partial(subprocess.check_output, command, text=True)
    assert shapes(input=json.dumps(older)) == shapes(input=json.dumps(whole))


@pytest.mark.parametrize(
    ("name", "kind", "group"),
    [
        ("qwen2_moe", "int8", None),
        ("gpt_oss", "int4", None),
        ("gpt2", "int4", 128),
        ("llama", "int4", None),
        ("mixtral", "fp8", None),
        ("gpt_oss", "mxfp4", None),
        ("qwen3_moe", "nvfp4", None),
        ("gemma", "nf4", None),
        ("gpt2", "nf4", 32),
        ("gpt2", "fp8", None),
    ],
)
def test_a_model_that_swap_linear_quantises(
    name: str, kind: Any, group: int | None, tmp_path: Path
) -> None:
    swap = partial(jitgemm.torch.swap_linear, quantise=kind, group=group)
    option = f"{kind}-{group}" if group else kind
    sizes: dict[str, int] = {}
    if name == "llama":  # whose layers then have each default of int4
        sizes = {"head_dim": 256, "intermediate_size": 4096, "num_hidden_layers": 1}
    assert_as_recorded(build(name, **sizes), swap, tmp_path, "--quantise", option)


@pytest.mark.parametrize(
    ("name", "checkpoint"),
    [
        *(("qwen3_moe", checkpoint) for checkpoint in CHECKPOINTS if checkpoint != "mxfp4"),
        ("gpt_oss", "mxfp4"),
    ],
)
def test_a_quantised_checkpoint(name: str, checkpoint: str, tmp_path: Path) -> None:
    """Loads it with from_checkpoint, and also asks each layer for its values."""
    config, format, tensors_of = CHECKPOINTS[checkpoint]
    sizes = {"hidden_size": 256, "head_dim": 64, "num_hidden_layers": 2}
    sizes["moe_intermediate_size" if name == "qwen3_moe" else "intermediate_size"] = 128

    def read(prefix: Any, tensors: dict[str, torch.Tensor]) -> jitgemm.Weights:
        weights = jitgemm.from_checkpoint(format, tensors, prefix)
        weights.dequantise()
        return weights

    def read_experts(layer: Any, number: int) -> list[jitgemm.Weights]:
        if name == "gpt_oss":
            return [
                read("", tensors_of(*w.mT.shape)) for w in (layer.gate_up_proj, layer.down_proj)
            ]
        count, k, n = layer.down_proj.shape
        tensors = {
            f"{e}.{part}.{key}": tensor * 2 if "_scale_2" in key and number == i else tensor
            for e in range(count)
            for i, (part, shape) in enumerate({"d": (k, n), "g": (n, k), "u": (n, k)}.items())
            for key, tensor in tensors_of(*shape).items()
        }
        pairs = [(f"{e}.g.", f"{e}.u.") for e in range(count)]
        return [read(pairs, tensors), read([f"{e}.d." for e in range(count)], tensors)]

    def linear(w: jitgemm.Weights, bias: Any, x: torch.Tensor) -> Any:
        return jitgemm.matmul(x.flatten(0, -2), w, bias=bias).unflatten(0, x.shape[:-1])

    def experts(layer: Any, up: Any, down: Any, x: torch.Tensor, *routing: torch.Tensor) -> Any:
        more: Any = {}
        if name == "gpt_oss":
            more = {"up_bias": layer.gate_up_proj_bias, "down_bias": layer.down_proj_bias}
            more["gate"] = "gpt-oss"
        return jitgemm.torch.experts(x, up, down, *routing, **more)

    def load(model: Any) -> None:
        jitgemm.torch.swap_linear(model)
        for number, block in enumerate(model.model.layers):
            for layer in block.modules():
                if isinstance(layer, torch.nn.Linear) and name != "gpt_oss":
                    weights = read("", tensors_of(*layer.weight.shape))
                    vars(layer)["forward"] = partial(linear, weights, layer.bias)
            if checkpoint != "nf4":
                layer = block.mlp.experts
                vars(layer)["forward"] = partial(experts, layer, *read_experts(layer, number))

    assert_as_recorded(build(name, **sizes), load, tmp_path, quantization_config=config)


@pytest.mark.parametrize(
    ("name", "checkpoint"),
    [
        ("olmoe", "act-order"),
        ("qwen2_moe", "fbgemm"),
        ("deepseek_v3", "int8"),
        ("mixtral", "nvfp4"),
    ],
)
def test_the_rows_serve_from_pretrained(name: str, checkpoint: str, tmp_path: Path) -> None:
    model, recording = build(name, hidden_size=128, intermediate_size=128), tmp_path / "calls.csv"
    projections = r"(_proj|_mqa|\.w\d)\.weight"

    def serve_loaded() -> None:
        os.environ["JIT_GEMM_RECORD"] = str(recording)
        jitgemm.torch.register_quantisers()
        loader = transformers.core_model_loading
        read = loader._materialize_copy  # which aligns a tensor only by moving it to a GPU
        with mock.patch.object(loader, "_materialize_copy", lambda *given: read(*given).clone()):
            loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
        serve(loaded, jitgemm.torch.swap_linear, recording)

    in_child(write, model, checkpoint, tmp_path, projections)
    in_child(serve_loaded)
    assert problems(recording) <= problems(tmp_path / "config.json", "--tokens=1..4")
