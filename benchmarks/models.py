"""Convolution beside GEMM, and whole models beside PyTorch. Every figure is a ratio in one run.

    python benchmarks/models.py [convolutions] [models] [memory]

It runs on $GCRUN_DEVICE, else the best device. The weights are random, so it needs no network.
On a GPU it exits with 1 if a target is missed.
"""

from __future__ import annotations

import functools
import gc
import math
import runpy
import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch_models
from gemm import median_seconds
from rich.console import Console
from rich.table import Table
from torch_models import torch

import gcrun
from gcrun import ops, reference
from gcrun.bench import measure
from gcrun.testing import conv2d_tolerance, fill, validate

EXAMPLES = Path(__file__).parents[1] / "examples"
# The side of the image, the channels and the stride.
RESNET_50 = [(56, 64, 1), (28, 128, 1), (14, 256, 1), (7, 512, 1)]
RESNET_50 += [(56, 128, 2), (28, 256, 2), (14, 512, 2)]
LARGEST_ERROR = 0.02  # of the norm, between two F16 results


class Row(NamedTuple):
    work: str
    figures: str
    ratio: float
    at_least: float | None = None
    at_most: float | None = None

    @property
    def is_met(self) -> bool:
        return (self.at_least or 0) <= self.ratio <= (self.at_most or math.inf)


def recorded(work: Callable[[], gcrun.GCTensor]) -> tuple[gcrun.CommandList, gcrun.GCTensor]:
    with gcrun.device().record() as commands:
        result = work()
    commands.run()
    return commands, result


def convolutions() -> Iterator[Row]:
    batch = 8 if gcrun.device().info.is_gpu else 1
    for data_type in ("f16", "f32"):
        ratios = []
        for side, channels, stride in RESNET_50:
            m, k = batch * (side // stride) ** 2, 9 * channels
            shapes = [(batch, side, side, channels), (channels, 3, 3, channels), (m, k)]
            x, w, a = (gcrun.tensor(fill(s, data_type, seed=i)) for i, s in enumerate(shapes))
            options = {"stride": stride, "padding": 1}
            convolution, y = recorded(functools.partial(ops.conv2d, x, w, **options))
            last = (x[-1], w)
            validate(y[-1], reference.conv2d(*last, **options), conv2d_tolerance(*last, **options))
            product, _ = recorded(
                functools.partial(ops.gemm, a, w.reshape(-1, k), transpose_b=True)
            )
            turns = [
                [measure(each, seconds=0.05).median for each in (convolution, product)]
                for _ in range(3)
            ]
            ours, plain = np.median(turns, axis=0) * 1e6
            ratios.append(plain / ours)
            work = f"{data_type} {batch}x{side}x{side}x{channels}, stride {stride}, over GEMM"
            yield Row(work, f"{ours:.1f} us, {plain:.1f} us", ratios[-1])
        mean = statistics.geometric_mean(ratios)
        yield Row(f"{data_type} 3x3 convolutions over GEMM", "geometric mean", mean, 0.8)


def resnet_layers(example: dict[str, Any], weights: dict[str, np.ndarray]) -> dict[str, Any]:
    layers = {}
    for name in {key.rpartition(".")[0] for key in weights}:
        weight = weights[f"{name}.weight"]
        ohwi = weight.transpose(0, 2, 3, 1) if weight.ndim == 4 else weight
        layers[name] = example["Layer"](ohwi, weights[f"{name}.bias"])
    return example["uploaded"](layers, "f16")


def beside_torch(
    name: str, work: Callable[[], Any], model: Any, weights: Any, *inputs: Any
) -> Iterator[Row]:
    """Each time is of one pass, from its start on the host until the host has waited for it."""
    device, (commands, result) = gcrun.device(), recorded(work)
    ours = median_seconds(lambda: (commands.run(), device.sync()), 0.3, 1)
    figures = f"{ours * 1e6:.0f} us in {len(commands)} dispatches"
    if torch is None:
        yield Row(name, f"{figures}; PyTorch is not installed", math.nan)
        return
    where = "cuda" if device.info.is_gpu and torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    arguments = [torch.from_numpy(each).to(where) for each in inputs]
    eager = functools.partial(model, torch_models.on_device(weights, where), *arguments)
    expected = eager().float().cpu().numpy()
    error = np.linalg.norm(result.numpy() - expected) / np.linalg.norm(expected)
    assert error < LARGEST_ERROR, f"{name} differs from PyTorch by {error:.3f} of its norm"
    rivals = {f"eager PyTorch on {where}": (eager, 2.0 if where == "cuda" else None)}
    if where == "cuda":
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            eager()  # its libraries set themselves up for the stream, which a graph cannot hold
        with torch.cuda.graph(graph, stream=stream):
            eager()
        rivals["a CUDA graph"] = (graph.replay, None)
    wait = getattr(torch, where).synchronize
    for rival, (run, target) in rivals.items():
        theirs = median_seconds(lambda run=run: (run(), wait()), 0.3, 1)
        yield Row(
            f"{name} over {rival}", f"{figures}, {theirs * 1e6:.0f} us", theirs / ours, target
        )


def models() -> Iterator[Row]:
    weights, ids = torch_models.minilm_weights(), fill((1, 128), "s32", low=0, high=30521)
    encoder = runpy.run_path(str(EXAMPLES / "minilm.py"))["MiniLM"](weights, np.float16)
    mask = np.ones(ids.shape, bool)
    work = functools.partial(encoder, gcrun.tensor(ids), gcrun.tensor(np.uint8(mask)))
    yield from beside_torch("MiniLM", work, torch_models.minilm, weights, ids, mask)

    example, weights = runpy.run_path(str(EXAMPLES / "resnet.py")), torch_models.resnet_weights()
    pixels, layers = fill((1, 224, 224, 3), "u8"), resnet_layers(example, weights)
    work = functools.partial(example["fused_resnet"], ops, gcrun.tensor(pixels), layers)
    yield from beside_torch("ResNet-18", work, torch_models.resnet, weights, pixels)


def held_bytes(work: Callable[[], object]) -> int:
    """What the device has allocated for `work` and still holds, with the pool's idle buffers."""
    device, sizes = gcrun.device(), {}
    backend = device.internal.backend
    allocate, release = backend.allocate, backend.release

    def allocated(size: int) -> Any:
        sizes[id(buffer := allocate(size))] = size
        return buffer

    def released(buffer: Any) -> None:
        sizes.pop(id(buffer), None)
        release(buffer)

    gc.collect()
    device.trim()
    with mock.patch.multiple(backend, allocate=allocated, release=released):
        work()
    return sum(sizes.values())


def memory() -> Iterator[Row]:
    example, weights = runpy.run_path(str(EXAMPLES / "resnet.py")), torch_models.resnet_weights()
    size = 2 * sum(each.size for each in weights.values())

    def record(model: Callable[..., Any]) -> object:
        pixels, layers = gcrun.zeros((1, 224, 224, 3), "u8"), resnet_layers(example, weights)
        return recorded(functools.partial(model, ops, pixels, layers))

    for label, name in (("fused", "fused_resnet"), ("not fused", "resnet")):
        held = held_bytes(functools.partial(record, example[name]))
        work = f"Memory of the recorded ResNet-18, {label}, over its weights"
        yield Row(work, f"{held / 1e6:.1f} MB, {size / 1e6:.1f} MB", held / size, at_most=1.3)


def main(*names: str) -> int:
    parts = {part.__name__: part for part in (convolutions, models, memory)}
    if set(names) - parts.keys():
        sys.exit(__doc__)
    rows = [row for name in names or parts for row in parts[name]()]
    table = Table("work", "gcrun, then the other", "ratio", "target", box=None)
    for row in rows:
        table.add_row(
            row.work, row.figures, f"{row.ratio:.2f}", str(row.at_least or row.at_most or "")
        )
    Console(width=140).print(str(gcrun.device().info), table)
    missed = [row.work for row in rows if not (row.is_met or math.isnan(row.ratio))]
    if missed:
        print("missed:", "; ".join(missed))
    return int(bool(missed) and gcrun.device().info.is_gpu)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
