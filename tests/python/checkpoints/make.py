"""Writes layers.safetensors: a small layer in each format, as that format's own package makes it.

A layer's tensors are named "FORMAT/VARIANT/NAME". "values" is what the package dequantises them to,
[..., K, N]; of a large layer, only every fifth row and column. This needs the packages that it
imports, which the tests do not. The file's metadata has the versions that were used.
"""

from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from awq.modules.linear import WQLinear_GEMM, WQLinear_GEMV
from awq.utils.packing_utils import dequantize_gemm
from bitsandbytes.functional import dequantize_4bit, quantize_4bit
from compressed_tensors.compressors.base import compress_module, decompress_module
from compressed_tensors.quantization import (
    initialize_module_for_quantization,
    preset_name_to_scheme,
)
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from gptqmodel.nn_modules.qlinear.torch import TorchLinear
from gptqmodel.quantization import QuantizeConfig
from gptqmodel.utils.model import convert_gptq_v2_to_v1_format_module
from modelopt.torch.quantization.qtensor import NVFP4QTensor
from safetensors.torch import save_file
from transformers import FineGrainedFP8Config
from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

PACKAGES = "autoawq bitsandbytes compressed-tensors gptqmodel nvidia-modelopt transformers"
N, K = 32, 128
Layers = Iterator[tuple[str, dict[str, Any]]]


def linear(dtype: torch.dtype = torch.float16) -> torch.nn.Linear:
    layer = torch.nn.Linear(K, N, bias=False, dtype=dtype).requires_grad_(False)
    layer.weight.normal_()
    return layer


def ranges(weight: torch.Tensor, bits: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Scales and zero points [N, K / 32], with a code to spare at each end."""
    low, high = weight.unflatten(1, (-1, 32)).aminmax(dim=-1)
    scales = (high - low) / (2**bits - 3)
    return scales, (-low / scales).round() + 1


def gptq() -> Layers:
    for name, bits in [("gptq/4", 4), ("gptq_v2/8", 8), ("gptq/act-order", 4)]:
        layer, is_permuted = linear(), "act-order" in name
        order = torch.randperm(K) if is_permuted else torch.arange(K)
        packed = TorchLinear(bits, 32, False, is_permuted, K, N)
        groups = (order.argsort() // 32).int()
        packed.pack_original(layer, *ranges(layer.weight[:, order], bits), groups)
        packed.post_init()
        values = packed.dequantize_weight()
        if name.startswith("gptq/"):
            convert_gptq_v2_to_v1_format_module(packed, QuantizeConfig(bits=bits, group_size=32))
        names = ("qweight", "qzeros", "scales", "g_idx")
        yield name, {name: getattr(packed, name) for name in names} | {"values": values}


def awq() -> Layers:
    layer = linear()
    scales, zeros = ranges(layer.weight, 4)
    packed = WQLinear_GEMM.from_linear(layer, 4, 32, scales=scales.T, zeros=zeros.T)
    values = dequantize_gemm(packed.qweight, packed.qzeros, packed.scales, 4, 32)
    yield "awq/gemm", packed.state_dict() | {"values": values}
    yield (
        "awq/gemv",
        WQLinear_GEMV.from_linear(layer, 4, 32, scales=scales, zeros=zeros).state_dict(),
    )


def compressed_tensors() -> Layers:
    for preset in ["W4A16", "W4A16_ASYM", "W8A16", "W8A8", "FP8_DYNAMIC", "NVFP4A16", "MXFP4A16"]:
        layer: Any = linear(torch.bfloat16)
        scheme = preset_name_to_scheme(preset, ["Linear"])
        if scheme.weights.group_size == 128:
            scheme.weights.group_size = 64
        initialize_module_for_quantization(layer, scheme)
        whole = None
        if hasattr(layer, "weight_global_scale"):
            whole = layer.weight_global_scale.data = generate_gparam(*layer.weight.aminmax())
        groups = layer.weight.unflatten(1, (layer.weight_scale.shape[1], -1))
        scales, zeros = calculate_qparams(*groups.aminmax(dim=-1), scheme.weights, whole)
        layer.weight_scale.data, layer.weight_zero_point.data = scales.bfloat16(), zeros
        compress_module(layer)
        tensors = {name: tensor.clone() for name, tensor in layer.state_dict().items()}
        decompress_module(layer)
        yield f"compressed-tensors/{preset}", tensors | {"values": layer.weight.T}


def transformers() -> Layers:
    quantiser = SimpleNamespace(quantization_config=FineGrainedFP8Config())
    weight = torch.randn(256, 256) * torch.linspace(1, 2, 256) * torch.linspace(1, 5, 256)[:, None]
    made = Fp8Quantize(quantiser)._quantize_one("layer.weight", weight)
    tensors = {name.removeprefix("layer."): tensor for name, tensor in made.items()}
    values = Fp8Dequantize(quantiser)._dequantize_one(*tensors.values(), torch.float32)
    yield "fp8/blocks", tensors | {"values": values.T[::5, ::5]}

    # Its quantiser needs a GPU, but any bytes are valid.
    blocks = torch.randint(0, 256, (2, 16, 5, 16), dtype=torch.uint8)
    scales = torch.randint(120, 130, blocks.shape[:-1], dtype=torch.uint8)
    values = convert_moe_packed_tensors(blocks, scales)
    yield "mxfp4/experts", {"blocks": blocks, "scales": scales, "values": values}


def modelopt() -> Layers:
    packed, scales, whole = NVFP4QTensor.quantize(linear().weight, 16)
    values = packed.dequantize(
        torch.float32, scale=scales, double_scale=whole, block_sizes={-1: 16}
    )
    tensors = {"weight": packed._quantized_data, "weight_scale": scales, "weight_scale_2": whole}
    yield "modelopt/nvfp4", tensors | {"values": values.T}


def bitsandbytes() -> Layers:
    for name, k, is_nested in [("plain", K, False), ("nested", K, True), ("straddling", 96, False)]:
        weight = torch.randn(N, k).bfloat16()
        codes, state = quantize_4bit(weight, quant_type="nf4", compress_statistics=is_nested)
        tensors = {f"weight.{key}": tensor for key, tensor in state.as_dict(packed=True).items()}
        values = dequantize_4bit(codes, state)
        yield f"bitsandbytes/{name}", tensors | {"weight": codes, "values": values.T}


if __name__ == "__main__":
    torch.manual_seed(0)
    makers = (gptq, awq, compressed_tensors, transformers, modelopt, bitsandbytes)
    save_file(
        {
            f"{layer}/{name}": tensor.detach().contiguous().clone()
            for make in makers
            for layer, tensors in make()
            for name, tensor in tensors.items()
        },
        Path(__file__).with_name("layers.safetensors"),
        {package: metadata.version(package) for package in PACKAGES.split()},
    )
