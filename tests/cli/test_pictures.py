"""Images, samplers, lists and references in `gcrun run`, `bench` and `tune`."""

import numpy as np
import pytest
from PIL import Image

import gcrun
from gcrun.cli.main import main
from gcrun.core import pictures
from gcrun.testing import ValidationError, validate

SHIFT = """#version 450
layout(local_size_x = WG) in;
layout(binding = 0) uniform sampler2D src;
layout(binding = 1, rgba32f) writeonly uniform image2D dst;
void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    if (at.x < imageSize(dst).x)
        imageStore(dst, at, textureLod(src, (at + vec2(1.5, 0.5)) / textureSize(src, 0), 0));
}"""
RUN = "run shift.comp -D WG=4 src=in.png dst=zeros:5x6 --invocations 6,5"
PHOTO = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)
ROLLED = np.roll(PHOTO, -1, axis=1)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shift.comp").write_text(SHIFT)
    Image.fromarray(PHOTO).save("in.png")
    Image.fromarray(ROLLED).save("want.PNG")


@pytest.fixture
def cli(capsys):
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_pictures_go_in_and_out_and_are_compared(cli):
    status, out, _ = cli(f"{RUN} src.sampler=nearest,repeat -o dst=out.png --expect dst=want.PNG")
    assert status == 0, out
    np.testing.assert_array_equal(np.asarray(Image.open("out.png"))[..., :3], ROLLED)


def test_a_failed_comparison_is_saved_side_by_side(cli):
    status, out, _ = cli(f"{RUN} -o out.jpg --expect dst=want.PNG")
    assert (status, Image.open("out.jpg").size) == (1, (6, 5))
    assert "wrote shift.dst.mismatch.png" in out
    shown, zoom = np.asarray(Image.open("shift.dst.mismatch.png")), 256 // 6
    _, expected, marks = (shown[::zoom, n * (6 * zoom + 8) :: zoom][:, :6] for n in range(3))
    np.testing.assert_array_equal(expected, ROLLED)
    assert (marks[..., 0] > 200).tolist() == [[False] * 5 + [True]] * 5


def test_validate_saves_images_side_by_side(tmp_path):
    with pytest.raises(ValidationError):
        validate(gcrun.image(PHOTO[..., 0]), ROLLED[..., 0], save=tmp_path / "grey")
    shown = np.asarray(Image.open(tmp_path / "grey.png"))
    assert [shown[0, x, 1] for x in (0, 260)] == [PHOTO[0, 0, 0], ROLLED[0, 0, 0]]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("src=shift.comp.png", "cannot read shift.comp.png"),
        ("src.sampler=nearst", "Did you mean 'nearest'"),
        ("src.sampler=nearest,linear", "one setting twice"),
        ("src[1]=in.png", "both whole and by its elements"),
        ("dst=zeros:2x5x6x4 -o dst=o.png", "a picture is"),
    ],
)
def test_a_mistake_is_named(cli, words, message):
    status, _, err = cli(f"{RUN} {words}")
    assert status == 2
    assert message in err


@pytest.mark.parametrize("mode", ["P", "L", "LA", "1", "CMYK", "I;16"])
def test_a_picture_is_read_in_any_mode_and_turned_upright(mode, tmp_path):
    upright = np.zeros((8, 16), np.uint8)
    upright[:, 8:] = 255
    stored = np.rot90(upright)
    picture = (
        Image.fromarray(stored.astype(np.uint16) * 257)
        if mode == "I;16"
        else Image.fromarray(stored).convert(mode)
    )
    (exif := Image.Exif())[0x0112] = 6
    picture.save(path := tmp_path / ("a.jpg" if mode == "CMYK" else "a.png"), exif=exif)
    levels = pictures.as_levels(pictures.load(path, 1), np.dtype(np.uint8))
    np.testing.assert_array_equal(levels[..., 0], upright)


def test_lists_and_references_are_arguments_and_outputs(cli, tmp_path):
    (tmp_path / "r.comp").write_text("""#version 450
    #extension GL_EXT_buffer_reference : require
    layout(buffer_reference) buffer Floats { float v[]; };
    layout(push_constant) uniform P { Floats y; };
    layout(binding = 0) buffer T { float t[]; } tables[2];
    void main() { y.v[1] = tables[0].t[2]; tables[1].t[0] += 1; }""")
    words = (
        "r.comp y=zeros:2 tables[0]=arange:3 tables[1]=5 -g 1 --expect y=0,2 --expect tables[1]="
    )
    assert [cli(f"run {words}{last}")[0] for last in (6, 5)] == [0, 1]


@pytest.mark.nightly
def test_bench_and_tune_take_images(cli):
    words = "shift.comp src=in.png src.sampler=nearest,repeat dst=zeros:5x6 --invocations 6,5"
    assert cli(f"bench {words} -D WG=2 --expect dst=want.PNG --atol 1e-6")[0] == 0
    assert cli(f"bench {words} -D WG=2 --expect dst=in.png --atol 1e-6")[0] == 1
    chain = gcrun.image(np.zeros((10, 12, 4), np.float32), levels=2)
    source = (gcrun.image(PHOTO), gcrun.Sampler(filter="nearest", address="repeat"))
    arguments = {"src": source, "dst": chain.level(1)}
    expect = {"dst": np.dstack([ROLLED / 255, np.ones((5, 6))])}
    result = gcrun.bench.tune(
        SHIFT, {"WG": [2, 4]}, arguments=arguments, expect=expect, invocations=(6, 5)
    )
    assert [trial.status for trial in result.trials] == ["ok", "ok"]
    assert gcrun.bench.tuned(SHIFT, arguments=arguments) == result.best
