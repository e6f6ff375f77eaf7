"""GEMM and GEMMLowp on ACL's shapes, against products in float64 and exact integers."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

import gcrun
from gcrun import ops, reference
from gcrun.core.dtypes import Array
from gcrun.core.options import FixedPointStage
from gcrun.testing.conformance.case import Case, CaseContext, for_each, small_and_large
from gcrun.testing.data.dataset import Dataset, concat, make
from gcrun.testing.data.dataset_files import load_dataset
from gcrun.testing.data.fills import fill
from gcrun.testing.validation.gemm_bound import gemm_tolerance
from gcrun.testing.validation.tolerances import AbsoluteTolerance, RelativeTolerance
from gcrun.testing.validation.validator import validate

Shape = tuple[int, ...]


def cases() -> Iterator[Case]:
    floats = make("type", ["f32", "f16"])
    small = load_dataset("SmallGEMM")
    yield from for_each("gemm/small", floats * small, functools.partial(_gemm, as_acl=True))
    yield from for_each("gemm/padded", floats * small[4:], functools.partial(_gemm, padded=True))
    for name in ("SmallBatchedMatMul", "SmallGEMMOutput3D", "SmallGEMMInputOutput3D"):
        yield from for_each("gemm/batched", floats * load_dataset(name), _gemm)
    flips = make("transpose_a", [False, True]) * make("transpose_b", [False, True])
    yield from for_each("gemm/transposed", floats * small[4:5] * flips[1:], _gemm)
    networks = concat(*map(load_dataset, ("MatrixMultiply", "AlexNet", "GoogleNet")))
    for name, rows in (("large", load_dataset("LargeGEMM")), ("networks", networks)):
        yield from for_each(f"gemm/{name}", floats * rows.with_mode("nightly"), _gemm)
    awkward = Dataset(("m", "n", "k"), [(65, 33, 17), (16, 150, 1024), (257, 264, 136), (1, 70, 1)])
    every_type, layouts = make("type", ["f32", "f16", "s8"]), make("transpose_b", [False, True])
    shapes = concat(awkward[:1], awkward[1:].with_mode("nightly"))
    yield from for_each("gemm/every_variant", every_type * layouts * shapes, _every_variant)
    rows = (make("type", "bf16") * layouts * awkward[:3]).with_mode("nightly")
    yield from for_each("gemm/every_variant", rows, _every_variant)
    results = Dataset(("type", "out_type"), [("bf16", "bf16"), ("f16", "f32")])
    yield from for_each("gemm/heads", results, _heads)
    yield from for_each("gemm/constant_b", every_type * layouts * awkward[:1], _constant_b)
    yield from for_each("gemm/split_precision", layouts * awkward[1:3], _split_precision)

    eight_bit = make("type", ["u8", "s8"]) * make("staged", [False, True])
    yield from for_each("gemmlowp", eight_bit * small_and_large("GEMMLowp"), _gemmlowp)


def _gemm(
    context: CaseContext,
    type: str,
    m: int,
    n: int,
    k: int,
    alpha: float,
    beta: float,
    a: Shape = (),
    b: Shape = (),
    c: Shape = (),
    dst: Shape = (),
    transpose_a: bool = False,
    transpose_b: bool = False,
    padded: bool = False,
    as_acl: bool = False,
) -> None:
    shapes = a or ((k, m) if transpose_a else (m, k)), b or ((n, k) if transpose_b else (k, n))
    left, right, addend = (fill(shape, type, seed=context.rng) for shape in (*shapes, c or (m, n)))
    flips: dict[str, Any] = {"transpose_a": transpose_a, "transpose_b": transpose_b}
    expected = reference.gemm(left, right, addend, alpha=alpha, beta=beta, **flips)
    out = context.output(expected.astype(left.dtype), padded=padded)
    x, y, z = (context.tensor(array, padded=padded) for array in (left, right, addend))
    ops.gemm(x, y, c=z, alpha=alpha, beta=beta, out=out, **flips)
    result = np.asarray(ops.reshape(out, dst) if dst else out).reshape(expected.shape)
    validate(result, expected, gemm_tolerance(left, right, addend, alpha=alpha, beta=beta, **flips))
    if as_acl and type == "f32":
        validate(result, expected, RelativeTolerance(0.001))


def _heads(context: CaseContext, type: str, out_type: str) -> None:
    """Attention's scores, from permuted views."""
    stored = (context.tensor(fill((2, 40, 3, 32), type, seed=context.rng)) for _ in range(2))
    queries, keys = (ops.permute(each, (0, 2, 1, 3)) for each in stored)
    options: dict[str, Any] = {"transpose_b": True, "out_type": out_type}
    expected = reference.gemm(queries, keys, **options)
    out = context.output(expected.astype(gcrun.DataType(out_type).dtype))
    ops.gemm(queries, keys, out=out, **options)
    validate(out, expected, gemm_tolerance(queries, keys, **options))


def _integers(context: CaseContext, type: str, *shapes: Shape) -> list[Array]:
    values = (context.rng.integers(-2, 3, shape) for shape in shapes)
    return [each.astype(gcrun.DataType(type).dtype) for each in values]


def _every_variant(
    context: CaseContext, type: str, transpose_b: bool, m: int, n: int, k: int
) -> None:
    """Small integers, whose product is exact whatever the order of the sums."""
    a, b, bias = _integers(context, type, (2, m, k), (2, k, n), (n,))
    expected = a.astype(np.int32) @ b.astype(np.int32) + bias.astype(np.int32)
    left, right = context.tensor(a), context.tensor(b.mT if transpose_b else b)
    if type == "s8":
        variants = gcrun.GCGEMMLowp.variants(context.device)
        product = functools.partial(ops.gemmlowp, bias=context.tensor(bias.astype(np.int32)))
    else:
        variants = gcrun.GCGEMM.variants(context.device, type, precision="split")
        product = functools.partial(ops.gemm, c=context.tensor(bias), precision="split")
        expected = expected.astype(a.dtype)
    for variant in variants:
        out = context.output(expected)
        product(left, right, transpose_b=transpose_b, variant=variant, out=out)
        try:
            validate(out, expected, AbsoluteTolerance(0))
        except AssertionError as error:
            error.args = (f"variant {variant}: {error}",)
            raise


def _constant_b(context: CaseContext, type: str, transpose_b: bool, m: int, n: int, k: int) -> None:
    """B is overwritten and freed once the operator is prepared."""
    first, second, b = _integers(context, type, (m, k), (m, k), (k, n))
    left, right = context.tensor(first), context.tensor(b.mT if transpose_b else b)
    out = gcrun.GCTensor(device=context.device)
    operator = gcrun.GCGEMMLowp() if type == "s8" else gcrun.GCGEMM()
    operator.configure(left, right, None, out, transpose_b=transpose_b, constant_b=True)
    out.allocate()
    operator.prepare()
    right.write(np.ones(right.shape, right.dtype))
    right.free()
    for a in (first, second):
        left.write(a)
        operator.run()
        expected = a.astype(np.int32) @ b.astype(np.int32)
        validate(out, expected.astype(out.dtype), AbsoluteTolerance(0))


def _split_precision(context: CaseContext, transpose_b: bool, m: int, n: int, k: int) -> None:
    """Rows of very different sizes, on matrix units if the device has them."""
    a = fill((m, k), "f32", seed=context.rng) * np.logspace(-20, 20, m, dtype=np.float32)[:, None]
    b = fill((n, k) if transpose_b else (k, n), "f32", seed=context.rng)
    options: dict[str, Any] = {"transpose_b": transpose_b, "precision": "split"}
    offered = gcrun.GCGEMM.variants(context.device, "f32", precision="split")
    variant = "packed" if "packed" in offered else None
    result = ops.gemm(context.tensor(a), context.tensor(b), variant=variant, **options)
    expected = reference.gemm(a, b, transpose_b=transpose_b)
    validate(result, expected, gemm_tolerance(a, b, **options))


def _gemmlowp(
    context: CaseContext,
    type: str,
    staged: bool,
    m: int,
    n: int,
    k: int,
    a_offset: int,
    b_offset: int,
) -> None:
    a, b = fill((m, k), type, seed=context.rng), fill((k, n), type, seed=context.rng)
    bias = fill(n, "s32", seed=context.rng, low=-5000, high=5000) if staged else None
    spread = 2**7 * k if type == "u8" else 2**7 * int(k**0.5)  # brings the sums into range
    stage = FixedPointStage(1_500_000_000, spread.bit_length() - 1, 3) if staged else None
    expected = reference.gemmlowp(
        a, b, a_offset=a_offset, b_offset=b_offset, bias=bias, output_stage=stage
    )
    result = ops.gemmlowp(
        context.tensor(a),
        context.tensor(b),
        a_offset=a_offset,
        b_offset=b_offset,
        bias=None if bias is None else context.tensor(bias),
        output_stage=stage,
        out=context.output(expected),
    )
    validate(result, expected)
