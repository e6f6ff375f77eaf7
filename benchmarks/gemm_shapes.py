"""The products that GEMM is measured on, and the others that its choice of variant is fitted on."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

Shape = tuple[int, int, int, int]  # batch, M, N, K

# Layers of today's models: a 13B language model, ViT-Base and ResNet-50 at batches of 1 and 8.
FAMILIES: dict[str, list[Shape]] = {
    "decode": [(1, m, n, 5120) for m in (1, 4, 8, 16, 32) for n in (5120, 13824)],
    "prefill": [(1, m, 5120, k) for m in (128, 512, 2048) for k in (5120, 13824)],
    "encoder": [
        (1, m, n, k) for m in (197, 1576) for n, k in ((768, 768), (3072, 768), (768, 3072))
    ],
    "resnet50": [
        (1, 25088, 256, 64),
        (1, 25088, 64, 576),
        (1, 6272, 128, 1152),
        (1, 1568, 1024, 256),
        (1, 392, 512, 4608),
    ],
    "attention": [
        (96, 197, 197, 64),
        (96, 197, 64, 197),
        (32, 1024, 1024, 128),
        (4096, 16, 16, 16),
    ],
    "square": [(1, side, side, side) for side in (768, 1536, 2560, 3000, 6144)],
}

_MOST_PRODUCTS = 1.5e11  # multiply-adds; a larger product only takes more waves
_MOST_ELEMENTS = 1e8


def generated(seed: int = 0) -> list[tuple[str, Shape]]:
    """Random products of those families and a few more, none of them one of FAMILIES."""
    random = np.random.default_rng(seed)

    def size(low: int, high: int, step: int = 1) -> int:
        return max(step, round(np.exp(random.uniform(np.log(low), np.log(high))) / step) * step)

    def pick(*values: int) -> int:
        return int(random.choice(values))

    def layer(m: int, width: int) -> Shape:
        wide = width * pick(8, 8, 11, 14, 16, 24) // 4 // 64 * 64
        return (1, m, *[(width, width), (wide, width), (width, wide)][pick(0, 1, 2)])

    def convolution() -> Shape:
        stage = pick(0, 1, 2, 3)
        rows, channels = (
            size(1, 32) * (pick(56, 56, 64, 80) >> stage) ** 2,
            pick(48, 64, 64) << stage,
        )
        n, k = [(1, 9), (1, 9), (4, 1), (1, 4), (2, 4)][pick(0, 1, 2, 3, 4)]
        return (1, rows, n * channels, k * channels)

    def large_layer() -> Shape:
        return layer(pick(1, 1, 2, 4, 8, 16, size(1, 32)), size(3584, 8192, 128))

    def attention(odd: bool = False) -> Shape:
        heads, depth = size(8, 192, 4), pick(32, 64, 64, 80, 128)
        tokens = size(50, 800) | 1 if odd else size(48, 2048, pick(1, 16, 64))
        return (heads, tokens, *[(tokens, depth), (depth, tokens)][pick(0, 1)])

    def tiny_batch() -> Shape:
        step = pick(1, 8, 8)
        return (size(256, 16384), size(4, 40, step), size(4, 40, step), size(4, 64, step))

    def any_shape() -> Shape:
        step = pick(1, 8, 16)
        return (1, size(1, 8192, pick(1, 1, 4)), size(8, 8192, step), size(16, 16384, step))

    makers: list[tuple[str, Callable[[], Shape]]] = [
        ("decode", lambda: layer(pick(1, 1, 2, 4, 6, 8), size(1024, 8192, 256))),
        ("decode", lambda: layer(size(8, 64), size(1024, 8192, 256))),
        ("prefill", lambda: layer(size(64, 4096, pick(1, 64)), size(2048, 8192, 256))),
        ("encoder", lambda: layer(size(50, 600), size(256, 1536, 64))),
        ("encoder", lambda: layer(size(400, 8192), size(256, 1536, 64))),
        ("resnet50", convolution),
        ("attention", attention),
        ("tiny batch", tiny_batch),
        ("square", lambda: (1, *[size(128, 5400, pick(1, 8, 8, 64, 256))] * 3)),
        ("other", any_shape),
    ]
    measured = {shape for shapes in FAMILIES.values() for shape in shapes}
    found: dict[Shape, str] = {}
    # More of two kinds that are hard to model: weights too large for the cache, and unaligned rows.
    makers = [
        *makers * 50,
        *[("decode", large_layer)] * 100,
        *[("attention", lambda: attention(odd=True))] * 60,
    ]
    while len(found) < len(makers):
        family, make = makers[len(found)]
        batch, m, n, k = make()
        n, k = (size | 1 if size % 8 else size for size in (n, k))  # fewer pipelines to compile
        shape = (batch, m, n, k)
        fits = batch * max(m * n, m * k, n * k) <= _MOST_ELEMENTS
        if fits and batch * m * n * k <= _MOST_PRODUCTS and shape not in measured:
            found.setdefault(shape, family)
    return [(family, shape) for shape, family in found.items()]
