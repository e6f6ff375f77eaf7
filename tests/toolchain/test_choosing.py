"""Which of the system's and the fetched tools is used."""

import json
import subprocess
import sys

import pytest

from gcrun import GCWarning, UnsupportedError, toolchain


def system_glslang(root, version, name="glslangValidator"):
    path = root / "bin" / name
    path.write_text(f'#!/bin/sh\necho >> "$0.calls"\necho "Glslang Version: 11:{version}"\n')
    path.chmod(0o755)
    return path


def test_a_current_system_compiler_is_used_and_asked_for_its_version_once(bare):
    path = system_glslang(bare, "15.1.0")
    assert toolchain.glslang() == toolchain.Tool(path, "15.1.0")
    again = [sys.executable, "-c", "from gcrun import toolchain as t; print(t.glslang().version)"]
    assert subprocess.check_output(again) == b"15.1.0\n"
    assert path.with_suffix(".calls").read_text() == "\n"
    system_glslang(bare, "15.10.0")
    assert subprocess.check_output(again) == b"15.10.0\n"


def test_an_old_system_compiler_gives_way_unless_offline(online, monkeypatch):
    system_glslang(online, "12.0.0")
    monkeypatch.setenv("GCRUN_OFFLINE", "1")
    assert toolchain.glslang().release == (12, 0, 0)
    monkeypatch.setenv("GCRUN_OFFLINE", "0")
    assert toolchain.glslang().release == (16, 9, 0)


def test_an_old_system_compiler_serves_when_fetching_fails(bare):
    system_glslang(bare, "12.0.0")
    with pytest.warns(GCWarning, match="glslang 12.0.0, which is old"):
        assert toolchain.glslang().release == (12, 0, 0)


def test_spirv_val_is_fetched_where_the_system_has_only_glslang(online, monkeypatch):
    path = system_glslang(online, "16.0.0")
    monkeypatch.setenv("GCRUN_OFFLINE", "1")
    assert toolchain.spirv_tool("spirv-val") is None
    monkeypatch.delenv("GCRUN_OFFLINE")
    assert toolchain.spirv_tool("spirv-val").is_file()
    assert toolchain.glslang().path == path


def test_the_override_is_used_or_refused(bare, monkeypatch):
    system_glslang(bare, "16.0.0")
    monkeypatch.setenv("GCRUN_GLSLANG", str(system_glslang(bare, "11.0.0", "my compiler")))
    assert toolchain.glslang().version == "11.0.0"
    for wrong in (bare / "absent", bare, sys.executable):
        monkeypatch.setenv("GCRUN_GLSLANG", str(wrong))
        with pytest.raises(UnsupportedError, match=r"GCRUN_GLSLANG is .*not a working glslang"):
            toolchain.glslang()


@pytest.mark.parametrize(("version", "offline"), [("1.4.309", ""), ("1.3.239", "1")])
def test_a_system_validation_layer_is_found(bare, monkeypatch, version, offline):
    folder = bare / "share/vulkan/explicit_layer.d"
    folder.mkdir(parents=True)
    manifest = {"layer": {"api_version": version}}
    (folder / "VkLayer_khronos_validation.json").write_text(json.dumps(manifest))
    monkeypatch.setenv("GCRUN_OFFLINE", offline)
    assert toolchain.validation_layer() == folder


def test_the_cache_folder_follows_the_environment(bare, monkeypatch):
    monkeypatch.setenv("HOME", str(bare))
    monkeypatch.setenv("GCRUN_CACHE_DIR", "~/mine")
    assert toolchain.cache_dir() == bare / "mine"
    monkeypatch.setenv("GCRUN_CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(bare / "xdg"))
    assert toolchain.cache_dir() == bare / "xdg/gcrun"


def test_finding_tools_imports_nothing_that_only_fetching_needs(bare):
    system_glslang(bare, "16.0.0")
    script = (
        "import sys; from gcrun import toolchain as t; t.glslang(); t.lavapipe(fetch=False);"
        "print(sorted({'rattler', 'filelock', 'elftools'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"[]\n"
