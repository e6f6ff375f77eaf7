"""ResNet-18 with its published weights, from pixels to class scores on the device.

    pip install huggingface_hub safetensors
    python examples/resnet.py [PICTURE [FOLDER]]

The model is timm/resnet18.a1_in1k (47 MB), from the model hub or from FOLDER. Without a picture it
looks at a drawn one. The scores in F32 and F16 are checked against NumPy's in float64.
"""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

import gcrun
from gcrun import ops, reference
from gcrun.bench import measure
from gcrun.testing import AbsoluteTolerance, validate

MODEL = "timm/resnet18.a1_in1k"
SIDE, CROPPED = 224, 0.95  # the share of a picture's shorter side that the model sees
MEAN, DEVIATION = 255 * np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
BLOCKS = [f"layer{stage}.{number}" for stage in (1, 2, 3, 4) for number in (0, 1)]
ERRORS = {"f32": 1e-4, "f16": 0.05}  # allowed in a score; the scores span about 15


class Layer(NamedTuple):
    weights: Any
    bias: Any


def resnet(lib: Any, pixels: Any, layers: dict[str, Layer]) -> Any:
    """The scores of NHWC bytes. `lib` is `gcrun.ops` or `gcrun.reference`."""

    def convolved(x: Any, name: str, stride: int = 1, activation: str | None = None) -> Any:
        padding = layers[name].weights.shape[1] // 2
        return lib.conv2d(x, *layers[name], stride=stride, padding=padding, activation=activation)

    x = lib.batch_norm(lib.cast(pixels, layers["fc"].bias.dtype), *layers["colours"], eps=0)
    x = lib.max_pool2d(convolved(x, "conv1", 2, "relu"), 3, stride=2, padding=1)
    for block in BLOCKS:
        shortcut, stride = x, 1
        if f"{block}.downsample.0" in layers:
            shortcut, stride = convolved(x, f"{block}.downsample.0", 2), 2
        x = convolved(x, f"{block}.conv1", stride, "relu")
        x = lib.activation(convolved(x, f"{block}.conv2") + shortcut, "relu")
    features = lib.reshape(lib.avg_pool2d(x, x.shape[1:3]), (x.shape[0], -1))
    return lib.gemm(features, *layers["fc"], transpose_b=True)


fused_resnet = gcrun.fuse(resnet)  # each residual sum becomes part of its convolution


def folded(published: dict[str, np.ndarray]) -> dict[str, Layer]:
    """PyTorch's OIHW weights as OHWI, each with the batch norm after it folded in."""
    layers = {
        "colours": Layer(MEAN, DEVIATION**2),
        "fc": Layer(published["fc.weight"], published["fc.bias"]),
    }
    for key, weights in published.items():
        if weights.ndim == 4:
            name = key.removesuffix(".weight")
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            gain, bias, mean, variance = (
                published[f"{norm}.{part}"].astype(float)
                for part in ("weight", "bias", "running_mean", "running_var")
            )
            scale = gain / np.sqrt(variance + 1e-5)
            ohwi = weights.transpose(0, 2, 3, 1)
            layers[name] = Layer(ohwi * scale[:, None, None, None], bias - mean * scale)
    return layers


def uploaded(layers: dict[str, Layer], data_type: str) -> dict[str, Layer]:
    dtype = gcrun.DataType(data_type).dtype
    return {
        name: Layer(*(gcrun.tensor(part.astype(dtype)) for part in layer))
        for name, layer in layers.items()
    }


def published_weights(folder: str | None = None) -> dict[str, np.ndarray]:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    name = "model.safetensors"
    return load_file(Path(folder, name) if folder else hf_hub_download(MODEL, name))


def picture(path: str | None = None) -> np.ndarray:
    """A batch of one. The drawn picture is a spiral."""
    if path is None:
        y, x = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
        wave = np.sin(np.arctan2(y, x) + 40 * np.hypot(y, x))[None, ..., None]
        return np.uint8(128 + wave * [120, 90, 40])
    with Image.open(path) as opened:
        upright = ImageOps.exif_transpose(opened).convert("RGB")
    return np.asarray(ImageOps.fit(upright, (SIDE, SIDE), bleed=(1 - CROPPED) / 2))[None]


def main(path: str | None = None, folder: str | None = None) -> dict[str, np.ndarray]:
    """Prints a line for each type, and returns the scores."""
    layers, pixels, device = folded(published_weights(folder)), picture(path), gcrun.device()
    exact, results = resnet(reference, pixels, layers), {}
    print(f"{MODEL} on {device.info}")
    for data_type, allowed in ERRORS.items():
        arguments = (gcrun.tensor(pixels), uploaded(layers, data_type))
        with device.record() as commands:
            scores = fused_resnet(ops, *arguments)
        commands.run()
        results[data_type] = found = scores.numpy()
        validate(found, exact, AbsoluteTolerance(allowed))
        print(
            f"{data_type}: {len(commands)} dispatches, "
            f"{measure(commands, seconds=0.1).median * 1e3:.3f} ms, "
            f"ImageNet classes {np.argsort(-found[0])[:5].tolist()}, "
            f"at most {np.abs(found - exact).max():.1e} from float64"
        )
    return results


if __name__ == "__main__":
    main(*sys.argv[1:3])
