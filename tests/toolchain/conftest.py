"""A local conda channel of tiny stand-in packages, so that fetching is tested with no network."""

import hashlib
import io
import json
import shutil
import subprocess
import tarfile

import pytest

from gcrun.toolchain import components

GLSLANG_SOURCE = """
#include <stdio.h>
int main() { puts("Glslang Version: 11:16.9.0"); }
"""


@pytest.fixture(scope="session")
def compile_cxx():
    """Builds C++ text into a file. Building gcrun takes the same compiler."""
    compiler = shutil.which("c++")
    if compiler is None:
        pytest.skip("needs a C++ compiler")

    def build(source, output, *flags):
        output.parent.mkdir(parents=True, exist_ok=True)
        command = [compiler, "-xc++", "-", "-xnone", "-o", output, *flags]
        subprocess.run(command, input=source.encode(), check=True)
        return output

    return build


def _pack(folder, name, version, files):
    record = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": []}
    record["subdir"] = "noarch"
    paths = [
        {"_path": path, "path_type": "hardlink", "size_in_bytes": len(data)}
        for path, data in files.items()
    ]
    metadata = {
        "info/index.json": json.dumps(record).encode(),
        "info/paths.json": json.dumps({"paths": paths, "paths_version": 1}).encode(),
    }
    archive = folder / f"{name}-{version}-0.tar.bz2"
    with tarfile.open(archive, "w:bz2") as tar:
        for path, data in (metadata | files).items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(data), 0o755
            tar.addfile(member, io.BytesIO(data))
    data = archive.read_bytes()
    return {archive.name: record | {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}}


@pytest.fixture(scope="session")
def channel(tmp_path_factory, compile_cxx):
    pytest.importorskip("rattler")
    root = tmp_path_factory.mktemp("channel")
    program = compile_cxx(GLSLANG_SOURCE, root / "program").read_bytes()
    icd = json.dumps({"ICD": {"library_path": "/gone/libvulkan_lvp.so"}}).encode()
    (folder := root / "noarch").mkdir()
    compiler = dict.fromkeys([*components.GLSLANG.binaries, "include/unused.h"], program)
    driver = {"lib/libvulkan_lvp.so": program, "share/vulkan/icd.d/lvp_icd.any.json": icd}
    packages = _pack(folder, "glslang", "16.9.0", compiler)
    packages |= _pack(folder, "mesa-lavapipe", "26.9.0", driver)
    packages |= _pack(folder, "mesa-lavapipe", "99.0.0", {"too new": b""})
    (folder / "repodata.json").write_text(json.dumps({"packages": packages}))
    return root


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A machine with an empty cache, nothing on PATH and a channel that holds nothing."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("GCRUN_CACHE_DIR", str(tmp_path / "caché folder"))
    monkeypatch.setenv("GCRUN_CONDA_CHANNEL", (tmp_path / "no-channel").as_uri())
    monkeypatch.setenv("XDG_DATA_DIRS", str(tmp_path / "share"))
    for name in ("GCRUN_GLSLANG", "GCRUN_OFFLINE", "VK_LAYER_PATH", "VK_ADD_LAYER_PATH"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.fixture
def online(channel, bare, monkeypatch):
    """The same machine with the stand-in packages within reach."""
    monkeypatch.setenv("GCRUN_CONDA_CHANNEL", channel.as_uri())
    return bare
