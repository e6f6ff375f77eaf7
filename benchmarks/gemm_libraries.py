"""GEMM in each library that benchmarks/gemm.py compares, behind one interface.

A library gets A, one or more copies of B and a number of rounds. It returns a function that runs
that many products with each B, one after another and in a single submit, and waits; and a function
that reads the result.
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


def _replay(launches: list[Callable[[], None]], rounds: int, d: gcrun.GCTensor) -> Prepared:
    with d.device.record() as commands:
        for launch in launches * rounds:
            launch()

    def run() -> None:
        commands.run()
        d.device.sync()

    return run, d.numpy


def with_gcrun(a: np.ndarray, bs: list[np.ndarray], rounds: int, **options: Any) -> Prepared:
    left, d = gcrun.tensor(a), gcrun.GCTensor()
    operators = [gcrun.GCGEMM() for _ in bs]
    for operator, b in zip(operators, bs, strict=True):
        operator.configure(left, gcrun.tensor(b), None, d, **options)
    d.allocate()
    return _replay([operator.run for operator in operators], rounds, d)


def with_naive_shader(a: np.ndarray, bs: list[np.ndarray], rounds: int) -> Prepared:
    (m, k), n = a.shape, bs[0].shape[1]
    kernel = gcrun.Kernel(Path(__file__).with_name("naive_gemm.comp"))[-(-n // 16), -(-m // 16)]
    d = gcrun.tensor(np.zeros((m, n), np.float32))
    launch = functools.partial(kernel, a=gcrun.tensor(a), d=d, m=m, n=n, k=k)
    return _replay([functools.partial(launch, b=gcrun.tensor(b)) for b in bs], rounds, d)


def with_numpy(a: np.ndarray, bs: list[np.ndarray], rounds: int) -> Prepared:
    d = a @ bs[0]

    def run() -> None:
        for b in bs * rounds:
            np.matmul(a, b, out=d)

    return run, lambda: d


def with_cublas(a: np.ndarray, bs: list[np.ndarray], rounds: int) -> Prepared:
    import torch

    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    left, rights = torch.from_numpy(a).cuda(), [torch.from_numpy(b).cuda() for b in bs]
    d = left @ rights[0]
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.mm(left, rights[0], out=d)
        graph.capture_begin()
        for right in rights * rounds:
            torch.mm(left, right, out=d)
        graph.capture_end()

    def run(_alive: object = (left, rights)) -> None:
        graph.replay()
        torch.cuda.synchronize()

    return run, lambda: d.cpu().numpy()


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


def with_ggml(a: np.ndarray, bs: list[np.ndarray], rounds: int) -> Prepared:
    """B is stored transposed, as ggml wants it, and the result is F32."""
    call, backend = _ggml()
    context = call("init", _GgmlParams(1 << 20, None, True))
    arrays = [a, *(np.ascontiguousarray(b.T) for b in bs)]
    kind = int(a.dtype == np.float16)
    left, *rights = (call("new_tensor_2d", context, kind, *x.shape[::-1]) for x in arrays)
    products = [call("mul_mat", context, right, left) for right in rights]
    graph = call("new_graph_custom", context, len(bs) * (rounds + 4), 0)
    for product in products:
        call("mul_mat_set_prec", product, _GGML_F32_SUMS)
        call("build_forward_expand", graph, product)
    for product in products * (rounds - 1):
        call("graph_add_node", graph, product)
    call("backend_alloc_ctx_tensors", context, backend)
    for tensor, array in zip((left, *rights), arrays, strict=True):
        call("backend_tensor_set", tensor, array.ctypes.data, 0, array.nbytes)

    def read() -> np.ndarray:
        d = np.empty((a.shape[0], bs[0].shape[1]), np.float32)
        call("backend_tensor_get", products[0], d.ctypes.data, 0, d.nbytes)
        return d

    def run() -> None:
        call("backend_graph_compute", backend, graph)

    return run, read


LIBRARIES: dict[str, Callable[..., Prepared]] = {
    "gcrun": with_gcrun,
    "gcrun split": functools.partial(with_gcrun, precision="split"),
    "cuBLAS": with_cublas,
    "ggml-vulkan": with_ggml,
    "naive shader": with_naive_shader,
    "NumPy": with_numpy,
}
