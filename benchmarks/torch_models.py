"""Random weights in the shapes of MiniLM and ResNet-18, and the two models in plain PyTorch.

The names are those of the published files, so that the models of examples/ take the weights too.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

try:
    import torch
    from torch.nn import functional
except ImportError:
    torch = None

Weights = dict[str, Any]
WIDTH, LAYERS, HEADS = 384, 6, 12  # of MiniLM
_RANDOM = np.random.default_rng(0)


def _layer(name: str, *shape: int) -> Weights:
    """Scaled so that values keep their size from layer to layer. A norm's gains are near 1."""
    noise = _RANDOM.standard_normal(shape, np.float32)
    weight = noise / math.sqrt(math.prod(shape[1:])) if len(shape) > 1 else 1 + noise / 10
    bias = _RANDOM.standard_normal(shape[0], np.float32) / 10
    return {f"{name}.weight": weight, f"{name}.bias": bias}


def minilm_weights() -> Weights:
    weights = _layer("embeddings.LayerNorm", WIDTH)
    for table, rows in (("word", 30522), ("position", 512), ("token_type", 2)):
        name = f"embeddings.{table}_embeddings"
        weights[f"{name}.weight"] = _layer(name, rows, WIDTH)[f"{name}.weight"]
    for number in range(LAYERS):
        name = f"encoder.layer.{number}"
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            weights |= _layer(f"{name}.attention.{part}", WIDTH, WIDTH)
        weights |= _layer(f"{name}.intermediate.dense", 4 * WIDTH, WIDTH)
        weights |= _layer(f"{name}.output.dense", WIDTH, 4 * WIDTH)
        for part in ("attention.output", "output"):
            weights |= _layer(f"{name}.{part}.LayerNorm", WIDTH)
    return weights


def minilm(weights: Weights, ids: Any, mask: Any) -> Any:
    def linear(x: Any, name: str) -> Any:
        return functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def norm(x: Any, name: str) -> Any:
        gain, bias = (weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return functional.layer_norm(x, (WIDTH,), gain, bias, 1e-12)

    table = "embeddings.{}_embeddings.weight".format
    x = functional.embedding(ids, weights[table("word")]) + weights[table("token_type")][0]
    x = norm(x + weights[table("position")][: ids.shape[1]], "embeddings")
    for number in range(LAYERS):
        name = f"encoder.layer.{number}"
        heads = (
            linear(x, f"{name}.attention.self.{part}").unflatten(2, (HEADS, -1)).transpose(1, 2)
            for part in ("query", "key", "value")
        )
        mixed = functional.scaled_dot_product_attention(*heads, mask[:, None, None])
        mixed = linear(mixed.transpose(1, 2).flatten(2), f"{name}.attention.output.dense")
        x = norm(mixed + x, f"{name}.attention.output")
        hidden = functional.gelu(linear(x, f"{name}.intermediate.dense"))
        x = norm(linear(hidden, f"{name}.output.dense") + x, f"{name}.output")
    return functional.normalize((x.float() * mask[..., None]).sum(1))


def resnet_weights() -> Weights:
    """OIHW, with the batch norms already folded in. "colours" is the pixels' mean and variance."""
    weights = _layer("conv1", 64, 3, 7, 7) | _layer("fc", 1000, 512)
    weights |= {"colours.weight": np.full(3, 128.0), "colours.bias": np.full(3, 64.0**2)}
    before = 64
    for stage, channels in enumerate((64, 128, 256, 512), 1):
        if channels != before:
            weights |= _layer(f"layer{stage}.0.downsample.0", channels, before, 1, 1)
        for name in ("0.conv1", "0.conv2", "1.conv1", "1.conv2"):
            weights |= _layer(f"layer{stage}.{name}", channels, before, 3, 3)
            before = channels
    return weights


def resnet(weights: Weights, pixels: Any) -> Any:
    """The pixels are NHWC bytes, so every tensor is in PyTorch's channels_last format."""

    def convolved(x: Any, name: str, stride: int = 1) -> Any:
        weight = weights[f"{name}.weight"]
        return functional.conv2d(x, weight, weights[f"{name}.bias"], stride, weight.shape[-1] // 2)

    x = pixels.permute(0, 3, 1, 2).to(weights["fc.bias"].dtype)
    x = functional.batch_norm(x, weights["colours.weight"], weights["colours.bias"])
    x = functional.max_pool2d(convolved(x, "conv1", 2).relu_(), 3, 2, 1)
    for block in (f"layer{stage}.{number}" for stage in (1, 2, 3, 4) for number in (0, 1)):
        shortcut, stride = x, 1
        if f"{block}.downsample.0.weight" in weights:
            shortcut, stride = convolved(x, f"{block}.downsample.0", 2), 2
        x = convolved(x, f"{block}.conv1", stride).relu_()
        x = convolved(x, f"{block}.conv2").add_(shortcut).relu_()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def on_device(weights: Weights, device: str) -> Weights:
    """In F16."""
    tensors = {name: torch.from_numpy(each).to(device).half() for name, each in weights.items()}
    return {
        name: each.contiguous(memory_format=torch.channels_last) if each.ndim == 4 else each
        for name, each in tensors.items()
    }
