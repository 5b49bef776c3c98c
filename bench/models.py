#!/usr/bin/env python3
"""Times Hugging Face models with random weights, on stock PyTorch and on jitgemm.

It prints what an eager call costs the host; each model's prefill time, and its decode time under a
CUDA graph; and whether a bundle made from a recording of that run serves it with no compiler.
Without a GPU it runs on the host backend, where the times mean nothing.
"""

import argparse
import copy
import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

import jitgemm
import jitgemm.torch

ON_GPU = torch.cuda.is_available() and os.getenv("JIT_GEMM_BACKEND") != "host"
DEVICE = torch.device("cuda" if ON_GPU else "cpu")
TURNS, STEPS = (7, 16) if ON_GPU else (1, 1)

# Each has its kind, the tokens of its prompt, and its configuration.
MODELS: dict[str, tuple[str, int, dict[str, int]]] = {
    "llama-8b": ("llama", 2048, dict(
        hidden_size=4096, intermediate_size=14336, num_hidden_layers=32, num_attention_heads=32,
        num_key_value_heads=8, vocab_size=128256, max_position_embeddings=8192)),
    "llama-1b": ("llama", 2048, dict(
        hidden_size=2048, intermediate_size=8192, num_hidden_layers=16, num_attention_heads=32,
        num_key_value_heads=8, vocab_size=128256, max_position_embeddings=8192)),
    "gpt2": ("gpt2", 512, {}),
    "tiny": ("llama", 8, dict(
        hidden_size=64, intermediate_size=64, num_hidden_layers=1, num_attention_heads=2,
        vocab_size=64)),
}  # fmt: skip


def seconds(work: Callable[[], object], calls: int = 1, *, wait: bool = True) -> float:
    """The median time of a call. Without `wait` that is only the host's part."""
    synchronise = torch.cuda.synchronize if ON_GPU else lambda: None
    times = []
    for _ in range(1 + TURNS):
        synchronise()
        start = time.perf_counter()
        for _ in range(calls):
            work()
        if wait:
            synchronise()
        times.append((time.perf_counter() - start) / calls)
    return statistics.median(times[1:])


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def time_eager_calls() -> None:
    x, w = torch.randn(2, 64, 64, dtype=torch.bfloat16, device=DEVICE)
    x = x if ON_GPU else x[:0]  # the host backend would compute within the call
    b, y = w.T, torch.empty_like(x)
    pairs: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
        "mm": (lambda: torch.mm(x, b), lambda: jitgemm.matmul(x, b)),
        "mm with out": (lambda: torch.mm(x, b, out=y), lambda: jitgemm.matmul(x, b, out=y)),
        "linear": (lambda: torch.nn.functional.linear(x, w), lambda: jitgemm.torch.linear(x, w)),
    }
    print_header("Eager call", "PyTorch, us", "jitgemm, us", "Ratio")
    for name, pair in pairs.items():
        # Bursts of 200 never fill the launch queue.
        theirs, ours = (1e6 * seconds(call, 200, wait=False) for call in pair)
        print_row(name, f"{theirs:.1f}", f"{ours:.1f}", f"{ours / theirs:.2f}")


class Generation:
    """A model, a prompt, and a key-value cache whose addresses never change."""

    def __init__(self, model: Any, prompt: Tensor) -> None:
        self.model, self.prompt = model, prompt
        length = prompt.shape[1]
        self.slots = torch.arange(length + (TURNS + 2) * STEPS + 16, device=DEVICE)
        self.cache = transformers.StaticCache(model.config, len(self.slots))
        self.position = self.slots[length : length + 1].clone()
        self.token = self.advance(prompt, self.slots[:length]).argmax(-1)

    def advance(self, tokens: Tensor, positions: Tensor) -> Tensor:
        # Given the whole mask, the model never asks the device for anything, so it can be captured.
        logits: Tensor = self.model(
            tokens,
            attention_mask=(self.slots <= positions[:, None])[None, None],
            position_ids=positions[None],
            past_key_values=self.cache,
            logits_to_keep=1,
        ).logits
        return logits

    def prefill(self) -> Tensor:
        logits: Tensor = self.model(self.prompt, logits_to_keep=1).logits
        return logits

    def decode(self) -> Tensor:
        logits = self.advance(self.token, self.position)
        self.token.copy_(logits.argmax(-1))
        self.position += 1
        return logits

    def sample(self) -> Tensor:
        """Logits from both paths. The token is fixed, so that all variants can be compared."""
        self.token.zero_()
        prefilled = self.prefill()
        with sdpa_kernel(SDPBackend.MATH):  # the usual kernel's last bits vary from run to run
            return torch.cat([prefilled, self.decode()]).float().cpu()


def captured(step: Callable[[], object]) -> Callable[[], object]:
    if not ON_GPU:
        return step
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()  # cuBLAS sets itself up for each stream
    with torch.cuda.graph(graph, stream=stream):
        step()
    return graph.replay


def variants(name: str, batch: int) -> Iterator[tuple[str, Generation]]:
    kind, length, fields = MODELS[name]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **fields)
    with DEVICE:
        stock = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
        prompt = torch.randint(config.vocab_size, (batch, length))
    yield "stock", Generation(stock, prompt)
    for quantise in (None, "int8", "int4"):
        model = copy.deepcopy(stock)
        jitgemm.torch.swap_linear(model, quantise)
        yield quantise or "bf16", Generation(model, prompt)


def time_models(names: list[str], batch: int) -> dict[str, Tensor]:
    """Returns a sample of each variant's logits."""
    samples = {}
    print_header(
        "Model", "Weights", "Decode, ms", "Speed-up", "Prefill, ms", "Speed-up", "Logits' error"
    )
    for name in names:
        for variant, generation in variants(name, batch):
            sample = samples[f"{name} {variant}"] = generation.sample()
            times = seconds(captured(generation.decode), STEPS), seconds(generation.prefill)
            if variant == "stock":
                stock_sample, stock_times = sample, times
            cells = [
                cell
                for ours, theirs in zip(times, stock_times, strict=True)
                for cell in (f"{1e3 * ours:.3f}", f"{theirs / ours:.2f}")
            ]
            error = torch.dist(sample, stock_sample) / stock_sample.square().sum().sqrt()
            print_row(name, variant, *cells, f"{error:.4f}")
    return samples


def ship(scratch: Path, samples: dict[str, Tensor]) -> int:
    bundle = scratch / "kernels.bundle"
    shapes = os.environ.pop("JIT_GEMM_RECORD")
    create = [sys.executable, "-m", "jitgemm", "bundle", "create", bundle, "--shapes", shapes]
    subprocess.run([str(word) for word in create], check=True, stdout=subprocess.DEVNULL)
    print(f"\nThe bundle takes {bundle.stat().st_size / 1e6:.1f} MB.", flush=True)
    torch.save(samples, scratch / "samples.pt")
    gc.collect()
    torch.cuda.empty_cache()
    production = {
        "JIT_GEMM_PRELOAD": str(bundle),
        "JIT_GEMM_ON_MISS": "fail",
        "JIT_GEMM_CACHE_DIR": "none",
        "JIT_GEMM_COMPILER": "/no/compiler",
    }
    rerun = [sys.executable, *sys.argv, "--rerun", str(scratch / "samples.pt")]
    return subprocess.run(rerun, env=os.environ | production).returncode


def rerun(names: list[str], batch: int, samples: dict[str, Tensor]) -> int:
    differing = [
        f"{name} {variant}"
        for name in names
        for variant, generation in variants(name, batch)
        if not torch.equal(generation.sample(), samples[f"{name} {variant}"])
    ]
    counters = jitgemm.counters()
    print(
        f"Under JIT_GEMM_ON_MISS=fail: {counters.preload_hits} plans preloaded, "
        f"{counters.compiles} kernels compiled, and",
        f"other logits from {', '.join(differing)}." if differing else "the same logits.",
    )
    return 1 if differing else 0


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["llama-8b", "gpt2"])
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--no-bundle", action="store_true", help="stop after the timings")
    parser.add_argument("--rerun", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not ON_GPU:
        os.environ["JIT_GEMM_BACKEND"] = "host"
    if options.rerun:
        return rerun(options.models, options.batch, torch.load(options.rerun))

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["JIT_GEMM_RECORD"] = f"{scratch}/shapes.csv"
        os.environ["JIT_GEMM_ON_MISS"] = "tune"  # so that the bundle holds the plans that ran
        os.environ.setdefault("JIT_GEMM_CACHE_DIR", f"{scratch}/cache")
        device = torch.cuda.get_device_name() if ON_GPU else "The host backend"
        print(f"{device}, PyTorch {torch.__version__}, batch {options.batch}")
        time_eager_calls()
        samples = time_models(options.models, options.batch)
        return 0 if options.no_bundle else ship(Path(scratch), samples)


if __name__ == "__main__":
    sys.exit(main())
