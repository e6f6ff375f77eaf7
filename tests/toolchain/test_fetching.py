"""First use: fetching, and a cache that stays whole whatever happens meanwhile."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from gcrun import UnsupportedError, toolchain
from gcrun.toolchain import store

FIRST_USE = [sys.executable, "-c", "from gcrun import toolchain as t; print(t.glslang().version)"]


def works(tool):
    return b"16.9.0" in subprocess.run([tool.path, "--version"], capture_output=True).stdout


def leftovers():
    return list(store.root().glob("*.tmp"))


def test_first_use_inside_an_event_loop_fetches_only_what_is_needed(online, capfd):
    async def notebook_cell():
        return toolchain.glslang()

    tool = asyncio.run(notebook_cell())
    assert (tool.version, tool.release) == ("16.9.0", (16, 9, 0))
    assert works(tool)
    assert toolchain.spirv_tool("spirv-val") == tool.path.with_name("spirv-val")
    assert toolchain.lavapipe(fetch=False) is None
    assert not list(store.root().rglob("unused.h"))
    assert not leftovers()
    output = capfd.readouterr()
    assert "fetching the GLSL compiler" in output.err
    assert not output.out


def test_a_cache_can_be_moved_and_used_offline(online, monkeypatch):
    toolchain.lavapipe(fetch=True)
    toolchain.cache_dir().rename(online / "moved")
    monkeypatch.setenv("GCRUN_CACHE_DIR", str(online / "moved"))
    monkeypatch.setenv("GCRUN_OFFLINE", "1")
    manifest = toolchain.lavapipe(fetch=True)
    assert (manifest.parent / json.loads(manifest.read_text())["ICD"]["library_path"]).is_file()


def test_damage_is_mended_by_the_next_use(online):
    manifest = toolchain.lavapipe(fetch=True)
    library = manifest.parents[1] / "lib/libvulkan_lvp.so"
    whole = library.read_bytes()
    library.write_bytes(whole[:100])
    assert toolchain.lavapipe(fetch=False) is None
    assert toolchain.lavapipe(fetch=True) == manifest
    assert library.read_bytes() == whole
    for receipt in (b"", b"[]", b'{"files": {}, "version": "1"}', b'{"files": 3}', b"\xff"):
        (manifest.parents[1] / "receipt.json").write_bytes(receipt)
        assert toolchain.lavapipe(fetch=False) is None


def test_a_copy_from_an_earlier_release_serves_until_a_tool_that_it_lacks_is_needed(online):
    folder = toolchain.glslang().path.parents[1]
    receipt = json.loads((folder / "receipt.json").read_text())
    del receipt["files"]["bin/spirv-opt"]
    (folder / "receipt.json").write_text(json.dumps(receipt))
    (folder / "bin/spirv-opt").unlink()
    assert toolchain.spirv_tool("spirv-val").exists()
    assert toolchain.spirv_tool("spirv-opt", required=False) is None
    assert toolchain.spirv_tool("spirv-opt").exists()


def test_a_version_outside_the_pinned_range_is_not_used(online):
    receipt = toolchain.lavapipe(fetch=True).parents[1] / "receipt.json"
    receipt.write_text(receipt.read_text().replace("26.9.0", "99.0.0"))
    assert toolchain.lavapipe(fetch=False) is None


def test_a_cache_emptied_under_a_running_process_is_filled_again(online):
    toolchain.glslang()
    shutil.rmtree(toolchain.cache_dir())
    assert works(toolchain.glslang())


def test_eight_processes_fetch_once(online):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen(FIRST_USE, **pipes) for _ in range(8)]
    outputs = [process.communicate(timeout=300) for process in processes]
    assert [out for out, _ in outputs] == ["16.9.0\n"] * 8
    assert sum("installed glslang" in err for _, err in outputs) == 1


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL], ids=lambda s: s.name)
def test_an_interrupted_fetch_leaves_a_working_cache(online, channel, monkeypatch, interruption):
    # The package is a pipe that nobody writes to, so the download cannot end before the signal.
    stalled = shutil.copytree(channel, online / "stalled")
    package = next(stalled.glob("noarch/glslang-*"))
    package.unlink()
    os.mkfifo(package)
    with monkeypatch.context() as patch:
        patch.setenv("GCRUN_CONDA_CHANNEL", stalled.as_uri())
        process = subprocess.Popen(FIRST_USE, stderr=subprocess.PIPE, start_new_session=True)
    with process:
        assert any(b"downloading" in line for line in process.stderr)
        os.killpg(process.pid, interruption)
        process.communicate(timeout=60)
    assert process.returncode == -interruption
    assert works(toolchain.glslang())
    assert not leftovers()


def test_a_corrupt_download_is_refused(online, channel, monkeypatch):
    broken = shutil.copytree(channel, online / "broken")
    package = next(broken.glob("noarch/glslang-*"))
    package.write_bytes(package.read_bytes()[:-200])
    monkeypatch.setenv("GCRUN_CONDA_CHANNEL", broken.as_uri())
    with pytest.raises(UnsupportedError, match=r"fetching it .* failed .*glslang-tools"):
        toolchain.glslang()
    assert not leftovers()


@pytest.mark.parametrize(
    ("need", "packages"),
    [
        (toolchain.glslang, "glslang-tools"),
        (lambda: toolchain.lavapipe(fetch=True), "mesa-vulkan-drivers"),
        (toolchain.validation_layer, "vulkan-validationlayers"),
    ],
)
def test_offline_names_the_packages(bare, monkeypatch, need, packages):
    monkeypatch.setenv("GCRUN_OFFLINE", "1")
    with pytest.raises(UnsupportedError, match=f"GCRUN_OFFLINE forbids.*Install {packages}"):
        need()
    assert not toolchain.cache_dir().exists()


def test_a_cache_folder_that_cannot_be_made_is_named(bare):
    toolchain.cache_dir().write_text("a file")
    with pytest.raises(UnsupportedError, match=r"caché folder cannot take it.*GCRUN_CACHE_DIR"):
        toolchain.glslang()
