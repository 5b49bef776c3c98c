#!/usr/bin/env python3
"""Times Hugging Face models with random weights under the jitgemm backend and under stock PyTorch.

Each contender has a process. Several compile side by side, and stand still while one that is ready
is timed. Without a GPU only the workload "tiny" is of use, and the times mean nothing.
"""

import argparse
import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
import transformers
from models import DEVICE, MODELS, ON_GPU, captured, print_header, print_row, seconds
from torch import Tensor, nn
from torch._inductor import list_mode_options

import jitgemm.torch

CONTEXT, INT4_GROUP, TRAINING_STEPS = 2048, 128, 30
SECONDS_OF_A_TURN, SECONDS_OF_REST, ROUNDS = 0.02, 0.3, 2

QWEN3_30B = dict(
    hidden_size=2048, moe_intermediate_size=768, num_hidden_layers=48, num_attention_heads=32,
    num_key_value_heads=4, head_dim=128, num_experts=128, num_experts_per_tok=8,
    norm_topk_prob=True, vocab_size=151936,
)  # fmt: skip
PYTHIA_1B = dict(
    hidden_size=2048, intermediate_size=8192, num_hidden_layers=16, num_attention_heads=8
)
T5_BASE = dict(d_model=768, d_ff=2048, num_layers=12, num_heads=12, feed_forward_proj="gated-gelu")


# ---- Contenders ----


class StockInt4(nn.Module):
    """PyTorch's own product of int4 weights, with random codes."""

    codes: Tensor
    scales: Tensor

    def __init__(self, n: int, k: int) -> None:
        super().__init__()
        codes = torch.randint(256, (n, k // 2), dtype=torch.uint8, device=DEVICE)
        self.register_buffer("codes", torch._convert_weight_to_int4pack(codes, 8))
        scales_and_zeros = torch.tensor([0.004, 0.002], dtype=torch.bfloat16, device=DEVICE)
        self.register_buffer("scales", scales_and_zeros.repeat(k // INT4_GROUP, n, 1))

    def forward(self, x: Tensor) -> Tensor:
        y = torch._weight_int4pack_mm(x.flatten(0, -2), self.codes, INT4_GROUP, self.scales)
        return y.view(*x.shape[:-1], -1)


def to_stock_int4(model: nn.Module) -> None:
    for name, layer in list(model.named_modules()):
        if isinstance(layer, nn.Linear):
            model.set_submodule(name, StockInt4(layer.out_features, layer.in_features))


@dataclass
class Contender:
    """A workload with no CUDA graph of its own gets Inductor's."""

    backend: str | None
    is_tuned: bool = False
    experts: str = "batched_mm"  # which Transformers chooses for decoding
    options: dict[str, Any] = field(default_factory=dict)

    def compile(self, function: Callable[..., Any], *, graphs: bool = True) -> Callable[..., Any]:
        if not self.backend:
            return function
        tuning = list_mode_options("max-autotune") if self.is_tuned else {}
        options = tuning | {"triton.cudagraphs": graphs} | self.options
        return torch.compile(function, backend=self.backend, options=options)


CONTENDERS = {
    "eager": Contender(None),
    "compiled": Contender("inductor"),
    "tuned": Contender("inductor", is_tuned=True),
    "grouped": Contender("inductor", experts="grouped_mm"),
    "jitgemm": Contender("jitgemm"),
    "jitgemm-tuned": Contender("jitgemm", is_tuned=True),
    "jitgemm-products": Contender("jitgemm", options={"jitgemm.attention": False}),
    "jitgemm-serial": Contender("jitgemm", options={"jitgemm.overlap": False}),
}


# ---- Workloads ----


@dataclass
class Run:
    step: Callable[[], object]
    error: float | None = None
    """Of its results, against those of the same model when not compiled."""
    losses: list[float] | None = None
    rewind: Callable[[], object] = lambda: None


def build(task: str, kind: str, layers: int | None, **fields: Any) -> Any:
    """With fewer layers the vocabulary shrinks too, so that the output layer keeps its share."""
    config = transformers.AutoConfig.for_model(kind, **fields)
    if layers and layers < config.num_hidden_layers:
        if words := getattr(config, "vocab_size", None):
            fewer = words * layers // config.num_hidden_layers // 256 * 256 + words % 256
            fields |= {"vocab_size": fewer, "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0}
        name = config.attribute_map.get("num_hidden_layers", "num_hidden_layers")
        config = transformers.AutoConfig.for_model(kind, **fields | {name: layers})
    with DEVICE:
        return (
            getattr(transformers, f"AutoModel{task}")
            .from_config(config, dtype=torch.bfloat16)
            .eval()
        )


def distance(ours: Tensor, theirs: Tensor) -> float:
    return float((ours.float() - theirs.float()).norm() / theirs.float().norm())


def decode(model: Any, contender: Contender) -> Run:
    """One token, with a key-value cache whose addresses never change, in a CUDA graph."""
    slots = torch.arange(CONTEXT, device=DEVICE)
    cache = transformers.StaticCache(model.config, CONTEXT)
    position, token = slots.new_zeros(1), slots.new_zeros(1, 1)

    def advance() -> Tensor:
        mask = (slots <= position[:, None])[None, None]
        logits: Tensor = model(
            token, attention_mask=mask, position_ids=position[None], past_key_values=cache
        ).logits
        position.add_(1)
        token.add_(1)  # not the likeliest, so that all contenders see the same
        return logits

    def rewind() -> None:
        cache.reset()
        position.zero_()
        token.zero_()

    def sample(step: Callable[[], Tensor]) -> Tensor:
        logits = torch.cat([step() for _ in range(4)])
        rewind()
        return logits

    reference, compiled = sample(advance), contender.compile(advance, graphs=False)
    error = distance(sample(compiled), reference)
    return Run(captured(compiled), error, rewind=rewind)


def inference(
    model: Any, contender: Contender, *inputs: Any, graphs: bool = True, **named: Any
) -> Run:
    def forward() -> Tensor:
        result: Tensor = model(*inputs, **named)[0]
        return result

    step = contender.compile(forward, graphs=graphs)
    for _ in range(3):  # the third call replays a graph
        step()
    return Run(step, distance(step(), forward()))


def text(model: Any, rows: int, length: int) -> Tensor:
    return torch.randint(model.config.vocab_size, (rows, length), device=DEVICE)


def llama_decode(contender: Contender, layers: int | None, int4: bool = False) -> Run:
    model = build("ForCausalLM", "llama", layers, **MODELS["llama-8b"][2])
    if int4 and contender.backend == "jitgemm":
        jitgemm.torch.swap_linear(model, "int4", group=INT4_GROUP)
    elif int4:
        to_stock_int4(model)
    torch.cuda.empty_cache()  # the other contenders need what the bf16 weights took
    return decode(model, contender)


def moe_decode(contender: Contender, layers: int | None) -> Run:
    model = build("ForCausalLM", "qwen3_moe", layers, **QWEN3_30B)
    model.set_experts_implementation(contender.experts)
    return decode(model, contender)


def prefill(kind: str, fields: dict[str, int], contender: Contender, layers: int | None) -> Run:
    model = build("ForCausalLM", kind, layers, **fields)
    prompt = text(model, 1, CONTEXT if ON_GPU else 8)
    return inference(model, contender, prompt, logits_to_keep=1, use_cache=False)


def bert(contender: Contender, layers: int | None) -> Run:
    model = build("", "bert", layers)
    return inference(model, contender, text(model, 32, 512))


def bert_on_the_host(contender: Contender, layers: int | None) -> Run:
    """So small that, with no CUDA graph, the time is that of launching."""
    model = build("", "bert", layers)
    return inference(model, contender, text(model, 1, 32), graphs=False)


def t5(contender: Contender, layers: int | None) -> Run:
    model = build("", "t5", layers, **T5_BASE)
    source, target = text(model, 16, 512), text(model, 16, 128)
    return inference(model, contender, source, decoder_input_ids=target, use_cache=False)


def vit(contender: Contender, layers: int | None) -> Run:
    images = torch.randn(64, 3, 224, 224, dtype=torch.bfloat16, device=DEVICE)
    return inference(build("", "vit", layers), contender, images)


@torch.enable_grad()
def gpt2_training(contender: Contender, layers: int | None) -> Run:
    model = build("ForCausalLM", "gpt2", layers).float().train()
    model.loss_type = "ForCausalLM"  # without which Transformers warns, and breaks the graph
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    batch = text(model, 8, 1024)
    loss_of = contender.compile(lambda: model(batch, labels=batch, use_cache=False).loss)

    @torch.enable_grad()
    def step() -> Tensor:
        torch.compiler.cudagraph_mark_step_begin()
        with torch.autocast(DEVICE.type, torch.bfloat16):
            loss: Tensor = loss_of()
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        return loss

    losses = []
    for number in range(TRAINING_STEPS):
        torch.manual_seed(number)
        batch.random_(512)  # so that there is something to learn
        losses.append(step().item())
    return Run(step, losses=losses)


WORKLOADS: dict[str, Callable[[Contender, int | None], Run]] = {
    "llama-decode": llama_decode,
    "llama-prefill": partial(prefill, "llama", MODELS["llama-8b"][2]),
    "llama-int4": partial(llama_decode, int4=True),
    "bert": bert,
    "bert-launches": bert_on_the_host,
    "gpt2-training": gpt2_training,
    "moe-decode": moe_decode,
    "gemma2": partial(prefill, "gemma2", {}),
    "phi3": partial(prefill, "phi3", {}),
    "pythia": partial(prefill, "gpt_neox", PYTHIA_1B),
    "t5": t5,
    "vit": vit,
    "tiny": partial(prefill, "llama", MODELS["tiny"][2]),
}


# ---- A contender's process ----


def kernels(run: Run) -> list[tuple[float, float, str]]:
    """The microseconds at which each of a step's kernels starts and ends, and its name."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        run.step()
        torch.cuda.synchronize()
    events = [x for x in profile.events() or [] if x.device_type.name == "CUDA"]
    return sorted((x.time_range.start, x.time_range.end, x.name) for x in events)


@torch.no_grad()
def serve(workload: str, contender: str, layers: int | None) -> None:
    """It answers once when it is ready, and then once for each line that it reads."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    torch.manual_seed(0)
    start = time.time()
    run = WORKLOADS[workload](CONTENDERS[contender], layers)
    facts = {"error": run.error, "losses": run.losses, "ready": time.time() - start}
    print(json.dumps(facts), file=answers)
    calls = 0
    for request in sys.stdin:
        run.rewind()
        if request == "kernels\n":
            print(json.dumps(kernels(run)), file=answers)
            continue
        calls = calls or min(int(SECONDS_OF_A_TURN / seconds(run.step)) + 1, 32)
        print(seconds(run.step, calls), file=answers)


@dataclass(eq=False)
class Entry:
    workload: str
    contender: str
    facts: dict[str, Any] = field(default_factory=dict)
    times: list[float] = field(default_factory=list)
    process: Any = None

    def start(self, layers: int | None) -> None:
        command = [sys.executable, __file__, "--serve", self.workload, self.contender]
        command += ["--layers", str(layers)] if layers else []
        # Each pool of compilers takes seconds to start, and there are many of these processes.
        threads = "4" if CONTENDERS[self.contender].is_tuned else "1"
        self.process = subprocess.Popen(
            command,
            env={"TORCHINDUCTOR_COMPILE_THREADS": threads} | dict(os.environ),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def fileno(self) -> int:
        return int(self.process.stdout.fileno())

    def answer(self) -> Any:
        """None if the process has failed."""
        return json.loads(self.process.stdout.readline() or "null")

    def ask(self, request: str) -> Any:
        with contextlib.suppress(BrokenPipeError):
            os.write(self.process.stdin.fileno(), f"{request}\n".encode())
        return self.answer()

    def send(self, number: signal.Signals) -> None:
        """To its compilers too."""
        os.killpg(self.process.pid, number)

    def stop(self) -> None:
        self.send(signal.SIGKILL)
        self.process.wait()


def ready(entries: list[Entry], options: argparse.Namespace) -> Generator[Entry, None, None]:
    """Each one as it becomes ready or fails. The others stand still until the next is asked for."""
    waiting, running = entries[::-1], list[Entry]()
    deadline = time.time() + options.patience
    try:
        while (waiting or running) and time.time() < deadline:
            while waiting and len(running) < options.jobs:
                waiting[-1].start(options.layers)
                running.append(waiting.pop())
            for entry in select.select(running, [], [], max(deadline - time.time(), 0))[0]:
                for other in set(running) - {entry}:
                    other.send(signal.SIGSTOP)
                yield entry
                running.remove(entry)
                entry.stop()
                for other in running:
                    other.send(signal.SIGCONT)
    finally:
        for entry in running:
            entry.stop()


def measure(entry: Entry, lists_kernels: bool) -> None:
    if facts := entry.answer():
        time.sleep(SECONDS_OF_REST)  # for the work that the others have queued
        times = [entry.ask("time") for _ in range(ROUNDS)]
        if all(times):
            entry.facts, entry.times = facts, times
            facts["kernels"] = entry.ask("kernels") if lists_kernels else None


# ---- The report ----


def report(entries: list[Entry]) -> None:
    """A speed-up is over the best stock contender, and losses are compared with the first's."""
    stock = [x for x in entries if x.times and CONTENDERS[x.contender].backend != "jitgemm"]
    curves = {x.contender: x.facts["losses"] for x in entries if x.facts.get("losses")}
    for entry in entries:
        if not entry.times:
            print_row(entry.workload, entry.contender, "failed, or not ready in time", "", "", "")
            continue
        took = min(entry.times)
        gain = f"{min(min(x.times) for x in stock) / took:.3f}" if stock else ""
        if losses := curves.get(entry.contender):
            gaps = [abs(x - y) for x, y in zip(losses, [*curves.values()][0], strict=True)]
            check = f"loss {losses[0]:.4f} to {losses[-1]:.4f}, within {max(gaps):.4f}"
        else:
            check = f"{entry.facts['error']:.4f}"
        ready = f"{entry.facts['ready']:.0f}"
        print_row(entry.workload, entry.contender, f"{1e3 * took:.3f}", gain, check, ready)


def report_kernels(entry: Entry) -> None:
    """Kernels overlap, so each is charged with the time from the end of the one before."""
    print(f"\nThe kernels of {entry.workload}, {entry.contender}: start, end and charge, in us")
    first = last = entry.facts["kernels"][0][0]
    for start, end, name in entry.facts["kernels"]:
        print(f"{start - first:9.1f} {end - first:9.1f} {end - last:8.1f}  {name[:100]}")
        last = end


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS)[:-1])
    parser.add_argument(
        "--contenders",
        nargs="+",
        choices=[*CONTENDERS, *(f"{x}:{y}" for x in WORKLOADS for y in CONTENDERS)],
        default=["eager", "compiled", "tuned", "jitgemm", "moe-decode:grouped"],
        metavar="[WORKLOAD:]CONTENDER",
        help=f"of {', '.join(CONTENDERS)}",
    )
    parser.add_argument("--layers", type=int, help="at most this many in a model")
    parser.add_argument("--jobs", type=int, default=1, help="contenders that compile at once")
    parser.add_argument("--patience", type=float, default=86400, help="seconds for the whole run")
    parser.add_argument(
        "--kernels", nargs="+", choices=CONTENDERS, default=[], help="list these ones' kernels"
    )
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not ON_GPU:
        os.environ["JIT_GEMM_BACKEND"] = "host"
    if options.serve:
        serve(options.serve[0], options.serve[1], options.layers)
        return 0

    for number in signal.SIGTERM, signal.SIGHUP:  # so that no contender is left standing
        signal.signal(number, signal.default_int_handler)
    device = torch.cuda.get_device_name() if ON_GPU else "The host backend"
    print(f"{device}, PyTorch {torch.__version__}, Transformers {transformers.__version__}")
    entries = [
        Entry(workload, contender)
        for workload in options.workloads
        for contender in CONTENDERS
        if {contender, f"{workload}:{contender}"} & set(options.contenders)
    ]
    # A tuned one takes longest, so it starts a few places ahead of its rivals.
    places = {x: i - options.jobs * CONTENDERS[x.contender].is_tuned for i, x in enumerate(entries)}
    with (
        contextlib.suppress(KeyboardInterrupt),
        contextlib.closing(ready(sorted(entries, key=places.__getitem__), options)) as turns,
    ):
        for entry in turns:
            measure(entry, entry.contender in options.kernels)

    print_header("Workload", "Contender", "Step, ms", "Speed-up", "Error", "Ready in, s")
    for workload in options.workloads:
        report([entry for entry in entries if entry.workload == workload])
    for entry in entries:
        if entry.facts.get("kernels"):
            report_kernels(entry)
    return 0 if all(entry.times for entry in entries) else 1


if __name__ == "__main__":
    sys.exit(main())
