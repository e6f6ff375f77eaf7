"""A whole sentence encoder on gcrun's operators, from token ids to embeddings, in F32 and F16.

    pip install huggingface_hub safetensors
    python examples/minilm.py [FOLDER]

The model is sentence-transformers/all-MiniLM-L6-v2 (90 MB), from the model hub or from FOLDER.
Its forward pass is one fused function, which is recorded and replayed with one submit.
"""

import math
import re
import sys
from pathlib import Path

import numpy as np

import gcrun
from gcrun import GCTensor, ops
from gcrun.bench import measure

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LAYERS, HEADS, EPS = 6, 12, 1e-12
SENTENCES = (
    "The river rose all night, and by morning the lower field was under water.",
    "A flood covered the farmland.",
    "She tuned the compute shader until it outran the vendor's library.",
)


def model_file(name: str, folder: str | None = None) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(folder, name) if folder else Path(hf_hub_download(MODEL, name))


def published_weights(folder: str | None = None) -> dict[str, np.ndarray]:
    from safetensors.numpy import load_file

    return load_file(model_file("model.safetensors", folder))


def tokenize(texts: tuple[str, ...], folder: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The ids of English texts, padded to the longest, and a mask that is 0 for the padding."""
    lines = model_file("vocab.txt", folder).read_text(encoding="utf-8").split("\n")
    known = {piece: number for number, piece in enumerate(lines)}

    def pieces(word: str, mark: str = "") -> list[str]:
        """Each is the longest that the vocabulary has."""
        for end in range(len(word), 0, -1):
            if mark + word[:end] in known:
                return [mark + word[:end], *pieces(word[end:], "##")]
        return ["[UNK]"] if word else []

    rows = []
    for text in texts:
        words = re.findall(r"[^\W_]+|\S", text.lower())
        rows.append(["[CLS]", *(piece for word in words for piece in pieces(word)), "[SEP]"])
    width = max(map(len, rows))
    ids = np.int32([[known[p] for p in row + ["[PAD]"] * (width - len(row))] for row in rows])
    return ids, np.uint8(ids != known["[PAD]"])


class MiniLM:
    """`model(ids, mask)` takes s32 and u8 [batch, tokens], and gives a unit vector for each row."""

    def __init__(self, published: dict[str, np.ndarray], dtype: type = np.float32) -> None:
        stored = dict(published)
        for layer in range(LAYERS):  # queries, keys and values come from one product
            name = f"encoder.layer.{layer}.attention.self"
            for kind in ("weight", "bias"):
                parts = [stored.pop(f"{name}.{part}.{kind}") for part in ("query", "key", "value")]
                stored[f"{name}.{kind}"] = np.concatenate(parts)
        self.weights = {
            name: gcrun.tensor(values.astype(dtype))
            for name, values in stored.items()
            if name.endswith(("weight", "bias")) and not name.startswith("pooler")
        }

    @gcrun.fuse
    def __call__(self, ids: GCTensor, mask: GCTensor) -> GCTensor:
        words, positions, kinds = (
            self.weights[f"embeddings.{table}_embeddings.weight"]
            for table in ("word", "position", "token_type")
        )
        x = self.norm(ops.take(words, ids) + kinds[0] + positions[: ids.shape[1]], "embeddings")
        for layer in range(LAYERS):
            name = f"encoder.layer.{layer}"
            mixed = self.attention(x, mask, f"{name}.attention.self")
            x = self.output(mixed, x, f"{name}.attention.output")
            hidden = self.linear(x, f"{name}.intermediate.dense", activation="gelu")
            x = self.output(hidden, x, f"{name}.output")
        # The sum over the tokens points the same way as their mean.
        total = ops.sum(ops.where(mask[..., None], ops.cast(x, "f32"), 0), axis=1)
        return ops.rms_norm(total, eps=0) * (1 / math.sqrt(total.shape[-1]))

    def attention(self, x: GCTensor, mask: GCTensor, name: str) -> GCTensor:
        """The heads are views of one product, so nothing is copied."""
        parts = self.linear(x, name).reshape(*x.shape[:2], 3, HEADS, -1)
        queries, keys, values = ops.permute(parts, (2, 0, 3, 1, 4))
        scores = ops.gemm(queries, keys, transpose_b=True, alpha=1 / math.sqrt(keys.shape[-1]))
        shares = ops.softmax(ops.where(mask[:, None, None], scores, -math.inf))
        return ops.permute(shares @ values, (0, 2, 1, 3)).reshape(x.shape)

    def output(self, x: GCTensor, residual: GCTensor, name: str) -> GCTensor:
        return self.norm(self.linear(x, f"{name}.dense") + residual, name)

    def linear(self, x: GCTensor, name: str, activation: str | None = None) -> GCTensor:
        return ops.gemm(x, *self.pair(name), transpose_b=True, activation=activation)

    def norm(self, x: GCTensor, name: str) -> GCTensor:
        return ops.layer_norm(x, *self.pair(f"{name}.LayerNorm"), eps=EPS)

    def pair(self, name: str) -> tuple[GCTensor, GCTensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]


def main(folder: str | None = None) -> dict[str, np.ndarray]:
    """Prints a line for each type, and returns the embeddings."""
    ids, mask = map(gcrun.tensor, tokenize(SENTENCES, folder))
    print(f"{MODEL} on {gcrun.device().info}, {ids.shape[0]} x {ids.shape[1]} tokens")
    published, embeddings = published_weights(folder), {}
    for label, dtype in (("F32", np.float32), ("F16", np.float16)):
        model = MiniLM(published, dtype)
        with gcrun.device().record() as commands:
            result = model(ids, mask)
        commands.run()
        first, *others = embeddings[label] = result.numpy()
        print(
            f"{label}: {len(commands)} dispatches, {measure(commands).median * 1e3:.2f} ms; "
            f"the first sentence is like the others by {np.dot(others, first).round(4)}"
        )
    return embeddings


if __name__ == "__main__":
    main(*sys.argv[1:2])
