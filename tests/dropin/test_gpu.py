"""Programs for the real cuBLAS, on a GPU. Each checks its own results."""

import ctypes
import importlib.util
import os
import sys
from pathlib import Path

import pytest
from programs import BUILD, run

try:
    HAS_GPU = ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
except OSError:
    HAS_GPU = False
if not HAS_GPU:
    pytest.skip("there is no NVIDIA GPU", allow_module_level=True)

EXEC = sys.executable, "-m", "jitgemm", "exec", "--json"  # which finds the NVRTC of a wheel


def on_gpu(*words, **variables):
    machine = {"JIT_GEMM_BACKEND": None, "LD_LIBRARY_PATH": os.getenv("LD_LIBRARY_PATH")}
    return run(*words, **machine | variables)


def script(name, library):
    if not importlib.util.find_spec(library):
        pytest.skip(f"there is no {library}")
    return sys.executable, Path(__file__).parent / "gpu" / name


def assert_served(program, cache, **variables):
    """The first run makes the plans. The second has no races, and so gives cuBLAS no turns."""
    on_gpu(*EXEC, "--", *program, JIT_GEMM_CACHE_DIR=cache, **variables)
    result = on_gpu(*EXEC, "--deterministic", "--", *program, JIT_GEMM_PRELOAD=cache, **variables)
    print(result.out, result.calls)
    assert result.calls.get("served") and set(result.calls) <= {"served", "empty", "vendor"}
    return result.out


def test_opinfo(tmp_path):
    assert_served(script("opinfo.py", "torch"), tmp_path)


def test_cupy(tmp_path):
    assert_served(script("with_cupy.py", "cupy"), tmp_path)


def test_jax(tmp_path):
    flags = "--xla_gpu_enable_triton_gemm=false --xla_gpu_autotune_level=0"
    variables = {"XLA_FLAGS": flags, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    assert_served(script("with_jax.py", "jax"), tmp_path, **variables)


def c_program(name):
    if not (program := BUILD / "tests/dropin" / name).exists():
        pytest.skip("the build had no CUDA toolkit")
    wheels = [f"{folder}/nvidia/cu13/lib" for folder in sys.path if folder]
    folders = ":".join(filter(None, [os.getenv("LD_LIBRARY_PATH"), *wheels]))
    return program, {"LD_LIBRARY_PATH": folders}


def test_c(tmp_path):
    program, variables = c_program("cublas_program")
    assert_served([program], tmp_path, **variables)


def test_gradients_and_fp8_results_are_as_cublas_gives_them(tmp_path):
    def results(out):
        return {name: list(map(float, rest)) for name, *rest in map(str.split, out.splitlines())}

    program, variables = c_program("lt_epilogues")
    stock = results(on_gpu(program, **variables).out)
    ours = results(assert_served([program], tmp_path, **variables))
    assert ours.keys() == stock.keys() and stock
    for name, values in stock.items():
        assert ours[name] == pytest.approx(values, abs=max(map(abs, values)) / 64), name


def test_enabling_within_pytorch(tmp_path):
    program = script("with_pytorch.py", "torch")
    print(on_gpu(*program, JIT_GEMM_CACHE_DIR=tmp_path, JIT_GEMM_ON_MISS=None).out)
