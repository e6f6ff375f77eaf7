import tracemalloc

import numpy as np
import pytest

import gcrun
from gcrun import GCError, reference
from gcrun.testing import (
    AbsoluteTolerance,
    BoundTolerance,
    RelativeTolerance,
    ULPTolerance,
    compare,
    fill,
    gemm_tolerance,
    validate,
    validate_wrap,
)
from gcrun.testing.data.golden import golden_cases

RULES = [None, AbsoluteTolerance(np.inf), RelativeTolerance(1e9), ULPTolerance(2**40)]


def f32(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize("case", golden_cases("compare"), ids=lambda case: case.id)
def test_agrees_with_acl_on_finite_values(case):
    target, reference = case.inputs
    rule = case.fields["compare"]
    kind = RelativeTolerance if rule["kind"] == "relative" else AbsoluteTolerance
    matches = ~compare(target, reference, kind(rule["value"])).mismatches
    special = ~np.isfinite(target) & ~np.isfinite(reference)
    same = (target == reference) | (np.isnan(target) & np.isnan(reference))
    assert np.array_equal(matches, np.where(special, same, case.expected == 1))


@pytest.mark.parametrize("rule", [*RULES, BoundTolerance(np.inf)], ids=repr)
def test_nan_matches_only_nan_and_infinity_only_itself(rule):
    values = f32(np.nan, -np.nan, np.inf, -np.inf, 1)
    kinds = np.array([0, 0, 1, 2, 3])
    target, reference = np.meshgrid(values, values)
    report = compare(target, reference, rule, absolute_fallback=1e30)
    assert np.array_equal(report.mismatches, kinds[:, None] != kinds)


def test_tolerance_number_is_a_fraction():
    target = np.arange(100) < 2
    assert compare(target, 0, tolerance_number=0.02).passed
    assert not compare(target, 0, tolerance_number=0.019).passed


def test_absolute_fallback_gives_a_second_chance():
    arguments = f32(0.0011), f32(0.001), RelativeTolerance(1e-3)
    assert not compare(*arguments)
    assert compare(*arguments, absolute_fallback=2e-4)


def test_a_floor_of_zero_is_purely_relative():
    assert compare(f32(1e-6, 0.005), f32(2e-6, 0), RelativeTolerance(0.1))
    assert compare(f32(1e-6, 0.005), f32(2e-6, 0), RelativeTolerance(0.1, floor=0)).count == 2


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4"])
def test_ulps_count_steps_across_zero_and_powers_of_two(dtype):
    start = np.array([1, -np.finfo(dtype).smallest_subnormal, -2], dtype)
    moved = np.nextafter(np.nextafter(start, start + 9), start + 9).astype(dtype)
    assert compare(moved, start, ULPTolerance(2))
    assert compare(moved, start, ULPTolerance(1)).count == 3


def test_integers_neither_wrap_nor_round():
    assert not compare(np.uint8([0]), np.uint8([255]), AbsoluteTolerance(1))
    assert not compare(np.uint8([44]), [300])
    assert not compare(np.int32([1]), [1.5])
    assert not compare(np.int64([2**62 + 1]), np.int64([2**62]))


def test_wrap_joins_only_the_ends():
    validate_wrap(np.uint8([255, 0, 7]), np.uint8([0, 255, 8]), 1)
    validate_wrap(np.int16([32767]), np.int16([-32768]), AbsoluteTolerance(1))
    with pytest.raises(AssertionError):
        validate_wrap(np.uint8([100]), np.uint8([155]), 1)


def test_region_and_mask_limit_the_comparison():
    target = np.pad(np.zeros((2, 3)), 1, constant_values=9)
    report = compare(target, 0, valid_region=((1, 1), (2, 4)))
    assert (report.count, report.compared) == (2, 8)
    assert compare(target, 0, mask=target == 0)


def test_shapes_must_agree_but_for_leading_ones():
    validate(np.ones((1, 1, 3)), np.ones(3))
    with pytest.warns(gcrun.GCWarning, match="nothing but the shapes"):
        validate(np.ones((0, 3)), np.ones((0, 3)))
    for kind in (AssertionError, GCError):
        with pytest.raises(kind, match=r"\(3, 1\).*\(3,\)"):
            validate(np.ones((3, 1)), np.ones(3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: compare([1], [1], 1e-3), "AbsoluteTolerance"),
        (lambda: compare([1], [1], tolerance_number=5), "fraction"),
        (lambda: compare(None, [1]), "real numbers"),
        (lambda: compare(np.zeros(1, [("x", "f4")]), [1]), "one field"),
        (lambda: AbsoluteTolerance(np.nan), "negative"),
        (lambda: validate_wrap(f32(1), f32(1)), "integers"),
        (lambda: gemm_tolerance(np.ones((2, 3)), np.ones((2, 3))), "3 columns"),
        (lambda: compare([[1.0] * 3] * 2, 1, BoundTolerance(np.ones((3, 2)))), "shape"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(GCError, match=message):
        call()


def test_a_failure_shows_count_box_and_worst():
    target = np.zeros((300, 400), np.float32)
    target[3, 5], target[250, 7] = 1, 2
    with pytest.raises(AssertionError) as failure:
        validate(target, np.zeros_like(target))
    lines = str(failure.value).splitlines()
    assert lines[0].startswith("2 of 120000 elements")
    assert "[3:251, 5:8]" in lines[1]
    assert lines[2] == "  at [250, 7]: got 2.0, expected 0.0, off by 2"


class TestGemmTolerance:
    a, b = fill((256, 512), seed=1), fill((512, 256), seed=2)

    def judge(self, result):
        return compare(result, self.a.astype(float) @ self.b, gemm_tolerance(self.a, self.b))

    def test_passes_a_float32_product(self):
        assert self.judge(self.a @ self.b)

    def test_rejects_a_zeroed_corner(self):
        result = self.a @ self.b
        result[-8:, -8:] = 0
        assert self.judge(result).bounding_box == (slice(248, 256),) * 2

    def test_rejects_a_dropped_term(self):
        assert not self.judge(self.a[:, :-1] @ self.b[:-1])

    def test_rejects_inputs_rounded_to_f16(self):
        a, b = (x.astype(np.float16).astype(np.float32) for x in (self.a, self.b))
        assert not self.judge(a @ b)

    @pytest.mark.parametrize(("kind", "factor"), [("f32", 1), ("f16", 2)])
    def test_is_the_formula(self, kind, factor):
        a, b, c = fill((2, 3, 300, 140), kind), fill((3, 150, 300), kind), fill(150, kind)
        rule = gemm_tolerance(a, b, c=c, alpha=-0.5, beta=2, transpose_a=True, transpose_b=True)
        size = 0.5 * abs(a.mT.astype(float)) @ abs(b.mT.astype(float)) + 2 * abs(c)
        np.testing.assert_allclose(rule.bound, factor * 302 * 2.0**-24 * size, rtol=1e-6)

    def test_ignores_c_when_beta_is_zero(self):
        rule = gemm_tolerance(self.a, self.b, c=np.full(256, np.nan), beta=0)
        assert np.isfinite(rule.bound).all()

    def test_allows_the_output_one_unit_and_its_overflow(self):
        one = np.ones((1, 1), np.float16)
        rule = gemm_tolerance(one, one)
        assert compare(one + 2**-10, 1.0, rule)
        assert not compare(one + 2**-9, 1.0, rule)
        assert compare(one * np.inf, 7e4, rule)


@pytest.mark.parametrize("kind", ["u8", "f16", "f32"])
@pytest.mark.parametrize("shape", [(1024, 1024), (2**20,)])
def test_extra_memory_is_at_most_four_results(kind, shape):
    target, reference = fill(shape, kind, seed=1).T, fill(shape, kind, seed=2).astype(float)
    a, b = fill((1024, 64), kind), fill((64, 1024), kind)
    compare([1], [2])
    tracemalloc.start()
    product = kind != "u8" and len(shape) == 2
    report = compare(target, reference, gemm_tolerance(a, b) if product else RelativeTolerance(0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not report.passed
    assert peak <= 4 * target.nbytes


BIG = 2**62


@pytest.mark.parametrize(
    ("target", "reference", "options"),
    [
        (np.uint32([4_000_000_100]), np.uint32([4_000_000_000]), {"absolute_fallback": 1}),
        (np.int64([BIG + 2]), np.int64([BIG]), {"absolute_fallback": 1}),
        (np.float64([1e6 + 0.03]), np.float64([1e6]), {"absolute_fallback": 1e-6}),
        (np.float64([1e300]), np.float64([2e300]), {"absolute_fallback": 1}),
        (f32(np.inf), f32(1), {"absolute_fallback": np.inf}),
        (np.int64([BIG + 1]), np.float64([BIG]), {}),
        (np.int64([BIG + 1]), np.float64([BIG]), {"tolerance": BoundTolerance(0)}),
        (np.int64([BIG + 1]), np.uint64([BIG]), {"tolerance": ULPTolerance(0)}),
        (np.uint64([2**63, 1]), [2**63 + 1, 1.0], {}),
        (np.float16([6e4]), np.float16([-6e4]), {"tolerance": AbsoluteTolerance(7e4)}),
        (np.float16([6e4]), np.float16([0.1]), {"tolerance": RelativeTolerance(7e4)}),
        (f32(1e6), f32(2e6), {"tolerance": AbsoluteTolerance(1, data_type="f16")}),
        (np.arange(3) > 0, 0, {"tolerance_number": 0.66666666}),
    ],
)
def test_no_error_is_rounded_away(target, reference, options):
    assert not compare(target, reference, **options)


def test_what_is_within_a_limit_still_passes():
    assert compare(np.int64([BIG + 1]), np.int64([BIG]), absolute_fallback=1)
    assert compare(np.uint64([2**63 + 1, 1]), [2**63 + 1, 1.0])
    assert compare(np.float16([6e4]), np.float16([-6e3]), AbsoluteTolerance(7e4))
    for fraction, allowed in ((0.29, 29), (np.float32(0.02), 2), (1 / 3, 33)):
        assert compare(np.ones(100), 1, tolerance_number=fraction).allowed == allowed


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (np.ones(4), {"mask": np.zeros(4, bool)}),
        (np.ones(4), {"valid_region": ((1,), (0,))}),
        (np.ones(4), {"valid_region": ((0,), (2,)), "mask": [0, 0, 1, 1]}),
        (np.ones(0), {}),
    ],
)
def test_comparing_nothing_is_an_error(target, options):
    with pytest.raises(GCError, match="nothing would be compared"):
        compare(target, 1, **options)


@pytest.mark.parametrize(
    ("reference", "options"),
    [
        (np.full(64, 1 / 4096, "f2"), {"tolerance": RelativeTolerance(1e-3)}),
        (f32(0, 1e-8), {}),
        (np.uint8([1, 0]), {"absolute_fallback": 1}),
        (f32(0, 0, 0, 5), {"tolerance_number": 0.25}),
        (f32(1e-8, 5), {"mask": [1, 0]}),
    ],
)
def test_a_pass_that_zeros_would_get_too_is_pointed_out(reference, options):
    with pytest.warns(gcrun.GCWarning, match="zeros would have passed") as caught:
        validate(reference, reference, **options)
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_an_earned_pass_is_quiet():
    assert validate(f32(0, 0), 0)
    assert validate(f32(0, 5), f32(0, 5), mask=[1, 0])
    assert validate(f32(1e-8), f32(1e-8), RelativeTolerance(1e-3, floor=0))


@pytest.mark.parametrize(
    ("a", "b", "c"),
    [((5,), (5, 3), (3,)), ((3, 5), (5,), (3,)), ((5,), (5,), ()), ((2, 3, 5), (5,), (2, 1))],
)
def test_the_bound_of_a_product_takes_vectors(a, b, c):
    a, b, c = fill(a, seed=1), fill(b, seed=2), fill(c, seed=3)
    flips = {"transpose_a": a.ndim == 1, "transpose_b": b.ndim == 1}
    rule = gemm_tolerance(a, b, c, variant="cpu", out=None, precision="split", **flips)
    size = abs(a.astype(float)) @ abs(b) + abs(c)
    np.testing.assert_allclose(rule.bound, 2 * 7 * 2.0**-24 * size, rtol=1e-6)
    assert rule.bound.shape == size.shape
    assert compare(a @ b + c, a.astype(float) @ b + c, rule)


@pytest.mark.parametrize("kind", ["f32", "f16"])
@pytest.mark.parametrize("function", gcrun.ActivationFunction)
def test_the_bound_of_a_product_is_carried_through_an_activation(kind, function):
    a, b = fill((30, 20), kind, seed=1), fill((20, 30), kind, seed=2)
    chosen = gcrun.Activation(function, 3, 0.5)
    exact, rule = reference.gemm(a, b, activation=chosen), gemm_tolerance(a, b, activation=chosen)
    product = (a.astype("f4") @ b.astype("f4")).astype(a.dtype)
    assert compare(reference.activation(product, chosen), exact, rule)
    assert not compare(reference.activation(product * 1.02, chosen), exact, rule)
