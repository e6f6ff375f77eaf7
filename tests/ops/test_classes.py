"""The class form of the operators that choose, compare and move elements."""

import pytest

import gcrun
from gcrun import reference

pytestmark = pytest.mark.nightly_on_gles
UNARY = {"Abs": "abs", "Exp": "exp", "Log": "log", "Neg": "neg", "Rsqrt": "rsqrt", "Sin": "sin"}
# The class: its inputs among x, y and the integers i; its options; its model.
CLASSES = {
    "GCAbsoluteDifference": ("ii", (), reference.absolute_diff),
    "GCComparison": ("xy", ("LESS",), reference.less),
    "GCSelect": ("ixy", (), reference.where),
    "GCGather": ("xi", (), reference.take),
    "GCPermute": ("x", ((1, 0),), reference.permute),
    "GCPadLayer": ("x", (1, 2.5), lambda x: reference.pad(x, 1, 2.5)),
    "GCFloor": ("x", (), reference.floor),
    **{f"GC{name}Layer": ("x", (), getattr(reference, op)) for name, op in UNARY.items()},
}


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=() if n == "GCGather" else pytest.mark.nightly) for n in CLASSES],
)
def test_validate_configure_allocate_and_run(rig, name):
    letters, options, model = CLASSES[name]
    given = {"x": rig.random((3, 5)), "y": rig.random(5), "i": rig.empty(5, "u8")}
    inputs, dst = [given[letter] for letter in letters], gcrun.GCTensor(device=rig.device)
    kind, infos = getattr(gcrun, name), [each.info for each in inputs]
    assert kind.validate(*infos, dst.info, *options)
    assert "must have shape" in kind.validate(*infos, gcrun.TensorInfo(9), *options).reason
    layer = kind()
    layer.configure(*inputs, dst, *options)
    dst.allocate()
    given["i"][:] = [2, 0, 0, 1, 2]
    layer.run()
    gcrun.testing.validate(
        dst, model(*inputs), gcrun.testing.ULPTolerance(2 * dst.data_type.is_float)
    )


def test_concatenation_into_a_view_that_overlaps_its_inputs(rig):
    x, layer = rig.random((4, 6)), gcrun.GCConcatenateLayer()
    assert "one or more" in layer.validate([], x.info).reason
    assert layer.validate([x.info, x[:, :1].info], gcrun.TensorInfo((4, 7)), 1)
    layer.configure([x[:, 3:5], x[:, :3]], x[:, 1:], 1)
    for _ in range(2):
        expected = x.numpy()[:, [0, 3, 4, 0, 1, 2]]
        layer.run()
        rig.assert_same(x, expected)
