import json
import shutil
from types import SimpleNamespace

import pytest

from gcrun import GemmVariant
from gcrun.ops.matmul import stored
from gcrun.ops.matmul.problem import Axes
from gcrun.ops.matmul.stored import GemmCase, key_of, stored_variants, variant_hash
from gcrun.ops.matmul.tilings import Kind
from gcrun.runtime import tunings

INFO = SimpleNamespace(backend="vulkan", name="a GPU", driver="1.0")
CASE = GemmCase(Kind.F32, Axes(1, 128, 256, 512))


@pytest.fixture(autouse=True)
def empty_file(tmp_path, monkeypatch):
    monkeypatch.setenv("GCRUN_TUNINGS", str(tmp_path / "tunings.json"))


def store(case, band, name="tiled"):
    variant = GemmVariant(name, band=band)
    hashed = variant_hash(variant)
    tunings.store(key_of(INFO, case), stored.as_params(variant), 1.0, variant_hash=hashed)


def bands(*size, **changes):
    case = CASE._replace(size=Axes(*size) if size else CASE.size, **changes)
    return [variant.params["band"] for variant in stored_variants(INFO, case)]


def test_near_shapes_are_served_by_the_nearest_first():
    store(CASE._replace(size=Axes(1, 200, 256, 512)), 2)
    store(CASE, 1)
    store(CASE._replace(size=Axes(1, 1, 256, 512)), 3)
    assert bands() == bands(1, 130, 250, 520) == [1, 2]
    assert bands(1, 190, 256, 512) == [2, 1]
    assert bands(1, 1, 300, 512) == [3]
    assert bands(1, 2, 256, 512) == bands(1, 128, 256, 2048) == bands(1, 128, 256, 0) == []
    assert bands(2, 128, 256, 512) == []


@pytest.mark.parametrize(
    "change",
    [
        {"kind": Kind.F16},
        {"kind": Kind.I8},
        {"transposes": (True, False)},
        {"transposes": (False, True)},
        {"split": True},
        {"constant_b": True},
    ],
)
def test_each_option_has_its_own_entry(change):
    store(CASE, 1)
    assert bands(**change) == []
    store(CASE._replace(**change), 2)
    assert (bands(), bands(**change)) == ([1], [2])


def test_only_an_edit_to_a_variants_own_code_voids_it(tmp_path, monkeypatch, request):
    folder = shutil.copytree(stored.SHADERS / "gemm", tmp_path / "gemm")
    monkeypatch.setattr(stored, "SHADERS", tmp_path)
    request.addfinalizer(stored._code_hash.cache_clear)

    def after_adding(name, text):
        with (folder / name).open("a") as file:
            file.write(text)
        stored._code_hash.cache_clear()
        return bands()

    store(CASE, 1)
    assert after_adding("new.glsl", "int added;\n") == [1]
    assert after_adding("direct.comp", "int added;\n") == [1]
    assert after_adding("tiled.comp", "\n// a remark\n") == [1]
    assert after_adding("problem.glsl", "int added;\n") == []


def test_entries_of_the_first_release_are_kept():
    old = {"backend": "vulkan", "device": "a GPU", "driver": "1.0", "kernel": "gemm"}
    old |= {"shader_hash": "0123456789abcdef", "data_type": "f32", "shape": [128, 256, 512]}
    old |= {"params": {"variant": "tiled", "band": 4}, "seconds": 1.0}
    tunings.path().write_text(json.dumps({"version": 1, "entries": [old]}))
    store(CASE, 1)
    assert bands() == [1]
    assert json.loads(tunings.path().read_text())["entries"][0] == old
