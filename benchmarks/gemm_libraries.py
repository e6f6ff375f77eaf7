"""GEMM in each library that benchmarks/gemm.py compares, behind one interface.

A library gets X of shape [batch, M, K], weights W of shape [batch, N, K] and a number of rounds. It
returns a function that computes X @ W.T that many times, one after another and in a single submit,
and waits; and a function that reads the result.
"""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import gcrun

Prepared = tuple[Callable[[], None], Callable[[], np.ndarray]]

# Without these, ggml rounds F32 operands to F16.
GGML_TRUE_F32 = ("GGML_VK_DISABLE_COOPMAT", "GGML_VK_DISABLE_COOPMAT2", "GGML_VK_DISABLE_F16")
_GGML_F32_SUMS = 10  # GGML_PREC_F32


def _replay(launch: Callable[[], None], rounds: int, d: gcrun.GCTensor) -> Prepared:
    with d.device.record() as commands:
        for _ in range(rounds):
            launch()

    def run() -> None:
        commands.run()
        d.device.sync()

    return run, d.numpy


def with_gcrun(x: np.ndarray, w: np.ndarray, rounds: int, **options: Any) -> Prepared:
    gemm, d = gcrun.GCGEMM(), gcrun.GCTensor()
    gemm.configure(gcrun.tensor(x), gcrun.tensor(w), None, d, transpose_b=True, **options)
    d.allocate()
    return _replay(gemm.run, rounds, d)


def with_plain_gcrun(x: np.ndarray, w: np.ndarray, rounds: int) -> Prepared:
    """The weights are stored [K, N]."""
    gemm, d = gcrun.GCGEMM(), gcrun.GCTensor()
    gemm.configure(gcrun.tensor(x), gcrun.tensor(w.mT), None, d)
    d.allocate()
    return _replay(gemm.run, rounds, d)


def with_naive_shader(x: np.ndarray, w: np.ndarray, rounds: int) -> Prepared:
    """For one matrix, with the weights stored [K, N]."""
    (_, m, k), n = x.shape, w.shape[1]
    kernel = gcrun.Kernel(Path(__file__).with_name("naive_gemm.comp"))[-(-n // 16), -(-m // 16)]
    a, b, d = map(gcrun.tensor, (x, w.mT, np.zeros((1, m, n), np.float32)))
    return _replay(functools.partial(kernel, a=a, b=b, d=d, m=m, n=n, k=k), rounds, d)


def with_numpy(x: np.ndarray, w: np.ndarray, rounds: int) -> Prepared:
    d = x @ w.mT

    def run() -> None:
        for _ in range(rounds):
            np.matmul(x, w.mT, out=d)

    return run, lambda: d


def with_cublas(x: np.ndarray, w: np.ndarray, rounds: int) -> Prepared:
    import torch

    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    left, right = (torch.from_numpy(array).cuda().squeeze(0) for array in (x, w))
    d = left @ right.mT
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.matmul(left, right.mT, out=d)
        torch.cuda.synchronize()  # or a replay would share cuBLAS's workspace with that product
        graph.capture_begin()
        for _ in range(rounds):
            torch.matmul(left, right.mT, out=d)
        graph.capture_end()

    def run(_alive: object = (left, right, d)) -> None:
        graph.replay()
        torch.cuda.synchronize()

    return run, lambda: d.cpu().numpy().reshape(*x.shape[:2], -1)


class _GgmlParams(ctypes.Structure):
    _fields_ = (("size", ctypes.c_size_t), ("memory", ctypes.c_void_p), ("no_alloc", ctypes.c_bool))


@functools.cache
def _ggml() -> tuple[Callable[..., int], int]:
    """A way to call ggml's C functions, whose arguments here are all 64-bit, and its backend."""
    folder = Path(os.environ["GGML_LIBRARIES"])
    for name in ("base", "vulkan"):
        library = ctypes.CDLL(str(next(folder.glob(f"libggml-{name}.so*"))), ctypes.RTLD_GLOBAL)

    def call(name: str, *arguments: Any) -> int:
        function = getattr(library, f"ggml_{name}")
        function.restype = ctypes.c_size_t
        return function(*(ctypes.c_size_t(v) if isinstance(v, int) else v for v in arguments))

    return call, call("backend_vk_init", 0)


def with_ggml(x: np.ndarray, w: np.ndarray, rounds: int) -> Prepared:
    """The result is F32."""
    call, backend = _ggml()
    context = call("init", _GgmlParams(1 << 20, None, True))
    kind = int(x.dtype == np.float16)
    left, right = (call("new_tensor_3d", context, kind, *array.shape[::-1]) for array in (x, w))
    product = call("mul_mat", context, right, left)
    graph = call("new_graph_custom", context, rounds + 4, 0)
    call("mul_mat_set_prec", product, _GGML_F32_SUMS)
    call("build_forward_expand", graph, product)
    for _ in range(rounds - 1):
        call("graph_add_node", graph, product)
    call("backend_alloc_ctx_tensors", context, backend)
    for tensor, array in ((left, x), (right, w)):
        call("backend_tensor_set", tensor, array.ctypes.data, 0, array.nbytes)

    def read() -> np.ndarray:
        d = np.empty((*x.shape[:2], w.shape[1]), np.float32)
        call("backend_tensor_get", product, d.ctypes.data, 0, d.nbytes)
        return d

    def run() -> None:
        call("backend_graph_compute", backend, graph)

    return run, read


LIBRARIES: dict[str, Callable[..., Prepared]] = {
    "gcrun": with_gcrun,
    "gcrun [K, N]": with_plain_gcrun,
    "gcrun split": functools.partial(with_gcrun, precision="split"),
    "cuBLAS": with_cublas,
    "ggml-vulkan": with_ggml,
    "naive shader": with_naive_shader,
    "NumPy": with_numpy,
}
