"""The feed-forward blocks of a published model on gcrun, in F32, F16 and 8 bits.

    pip install huggingface_hub safetensors
    python examples/minilm.py [FOLDER]

The model is sentence-transformers/all-MiniLM-L6-v2 (90 MB), from the model hub or from FOLDER.
NumPy does its attention, so the blocks see real activations. Each block is checked against NumPy
and timed, and the sentence embedding that comes out is compared with the one in float64.
"""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import gcrun
from gcrun import ops, reference
from gcrun.bench import measure
from gcrun.testing import AbsoluteTolerance, validate

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LAYERS, HEADS = 6, 12
TEXT = """The river rose all night, and by morning the lower field was under water. The farmer
moved his sheep to the hill, called his sister in town, and waited for the rain to stop. When it
did, three days later, the bridge was gone and the road was covered with mud and broken trees."""


class Block(NamedTuple):
    """A feed-forward block. As in PyTorch, a weight has a row for each output."""

    up: Any
    up_bias: Any
    down: Any
    down_bias: Any


def float_block(module: Any, x: Any, block: Block) -> Any:
    """Fused, this is two GEMMs: bias, GELU and residual are their epilogues."""
    hidden = module.gemm(x, block.up, block.up_bias, transpose_b=True, activation="gelu")
    return module.gemm(hidden, block.down, block.down_bias, transpose_b=True) + x


def byte_linear(module: Any, x: Any, qinfo: gcrun.QuantizationInfo, weight: Any, bias: Any) -> Any:
    """x @ weight.T + bias, where `weight` is its bytes and the scale of each of their rows."""
    raw, scales = weight
    quantized = module.cast(x, "qasymm8_signed", out_qinfo=qinfo)
    sums = module.gemmlowp(quantized, raw, a_offset=-qinfo.offset, transpose_b=True)
    return module.mul(module.cast(sums, "f32"), scales, scale=qinfo.scale) + bias


def byte_block(module: Any, x: Any, block: Block, *qinfos: gcrun.QuantizationInfo) -> Any:
    """Fused, this is two 8-bit GEMMs, with one elementwise dispatch before, between and after."""
    hidden = module.activation(byte_linear(module, x, qinfos[0], block.up, block.up_bias), "gelu")
    return byte_linear(module, hidden, qinfos[1], block.down, block.down_bias) + x


def in_bytes(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scales = np.abs(weight).max(axis=1) / 127
    return np.rint(weight / scales[:, None]).astype(np.int8), scales


def spanning(values: np.ndarray) -> gcrun.QuantizationInfo:
    scale = float(np.ptp(values)) / 255
    return gcrun.QuantizationInfo(scale, -128 - round(float(values.min()) / scale))


def uploaded(value: Any) -> Any:
    return tuple(map(gcrun.tensor, value)) if isinstance(value, tuple) else gcrun.tensor(value)


class Runner:
    """Runs blocks in one precision, and adds up their time."""

    def __init__(self, precision: str) -> None:
        self.precision = precision
        self.function = byte_block if precision == "8-bit" else float_block
        self.fused = gcrun.fuse(self.function)
        self.seconds, self.flops, self.dispatches = 0.0, 0, 0

    def __call__(self, x: np.ndarray, block: Block) -> np.ndarray:
        self.flops += 2 * len(x) * (block.up.size + block.down.size)
        dtype = np.float16 if self.precision == "F16" else np.float32
        x, block, qinfos = x.astype(dtype), Block(*(part.astype(dtype) for part in block)), ()
        if self.precision == "8-bit":
            hidden = reference.gemm(x, block.up, block.up_bias, transpose_b=True, activation="gelu")
            qinfos = (spanning(x), spanning(hidden))
            block = block._replace(up=in_bytes(block.up), down=in_bytes(block.down))

        arguments = (ops, gcrun.tensor(x), Block(*map(uploaded, block)), *qinfos)
        result = self.fused(*arguments).numpy()
        expected = self.function(reference, x, block, *qinfos)
        validate(result, expected, AbsoluteTolerance(self.bound(expected, block, qinfos)))
        self.seconds += measure(lambda: self.fused(*arguments), seconds=0.05).median
        self.dispatches += self.fused.workload(*arguments).dispatch_count
        return result

    def bound(self, expected: np.ndarray, block: Block, qinfos: Any) -> float:
        """A few roundings at the largest result; in 8 bits, two hidden values off by one step."""
        if self.precision == "8-bit":
            return 2 * qinfos[1].scale * 127 * float(block.down[1].max())
        return float(np.abs(expected).max()) * (2.0**-9 if self.precision == "F16" else 1e-5)


class MiniLM:
    """All of the model but its feed-forward blocks, in float64."""

    def __init__(self, folder: str | None = None) -> None:
        weights, vocabulary = (
            Path(folder, name) if folder else Path(hf_hub_download(MODEL, name))
            for name in ("model.safetensors", "vocab.txt")
        )
        self.weights = load_file(weights)
        words = vocabulary.read_text(encoding="utf-8").split("\n")
        self.ids = {word: number for number, word in enumerate(words)}

    def embed(self, text: str, feed_forward: Callable[[np.ndarray, Block], Any]) -> np.ndarray:
        """The unit vector for a text made of whole words of the vocabulary."""
        words = ["[CLS]", *re.findall(r"\w+|\S", text.lower()), "[SEP]"]
        table = "embeddings.{}_embeddings.weight"
        x = self.weights[table.format("word")][[self.ids[word] for word in words]]
        x = x + self.weights[table.format("position")][: len(words)]
        x = self.normalized(x + self.weights[table.format("token_type")][0], "embeddings")
        for number in range(LAYERS):
            layer = f"encoder.layer.{number}"
            x = self.normalized(x + self.attention(x, layer), f"{layer}.attention.output")
            block = Block(
                *self.pair(f"{layer}.intermediate.dense"), *self.pair(f"{layer}.output.dense")
            )
            x = self.normalized(feed_forward(x, block), f"{layer}.output")
        pooled = x.mean(axis=0)
        return pooled / np.linalg.norm(pooled)

    def attention(self, x: np.ndarray, layer: str) -> np.ndarray:
        parts = (self.linear(x, f"{layer}.attention.self.{n}") for n in ("query", "key", "value"))
        q, k, v = (part.reshape(len(x), HEADS, -1).swapaxes(0, 1) for part in parts)
        scores = q @ k.mT / np.sqrt(q.shape[-1])
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        mixed = (shares / shares.sum(axis=-1, keepdims=True)) @ v
        return self.linear(mixed.swapaxes(0, 1).reshape(x.shape), f"{layer}.attention.output.dense")

    def normalized(self, x: np.ndarray, name: str) -> np.ndarray:
        gain, bias = self.pair(f"{name}.LayerNorm")
        centred = x - x.mean(axis=-1, keepdims=True, dtype=np.float64)
        return centred / np.sqrt(centred.var(axis=-1, keepdims=True) + 1e-12) * gain + bias

    def linear(self, x: np.ndarray, name: str) -> np.ndarray:
        weight, bias = self.pair(name)
        return x @ weight.T + bias

    def pair(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]


def main(folder: str | None = None) -> dict[str, float]:
    """Prints a line for each precision, and returns the cosines."""
    model = MiniLM(folder)
    exact = model.embed(TEXT, lambda x, block: float_block(reference, x, block))
    print(f"{LAYERS} blocks of {MODEL} on {gcrun.device().info}")
    cosines = {}
    for precision in ("F32", "F16", "8-bit"):
        runner = Runner(precision)
        cosines[precision] = float(model.embed(TEXT, runner) @ exact)
        print(
            f"{precision:>5}: {runner.dispatches} dispatches, {runner.seconds * 1e3:.3f} ms, "
            f"{runner.flops / runner.seconds / 1e9:.1f} GFLOP/s, "
            f"cosine with float64 {cosines[precision]:.7f}"
        )
    return cosines


if __name__ == "__main__":
    main(*sys.argv[1:2])
