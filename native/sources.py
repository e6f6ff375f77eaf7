"""Gets the build's third-party sources by package name. CMakeLists.txt runs it.

python sources.py kompute OUT [LOCAL]   Kompute with gcrun's patches, from its sdist or folder
python sources.py headers OUT           the Vulkan headers, fmt and VMA, from conda-forge
"""

from __future__ import annotations

import asyncio
import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

KOMPUTE = "kp==0.9.0"
KOMPUTE_SHA256 = "98e583dc6e9731ff6d7a3e3317817e4d93f7b2945929619e29a56325db279949"
HEADERS = ["libvulkan-headers >=1.4.304,<1.5", "fmt >=10,<13", "vulkan-memory-allocator >=3.1,<4"]


def _require_network(what: str, options: str) -> None:
    if os.environ.get("GCRUN_OFFLINE", "").lower() not in ("", "0", "false", "no", "off"):
        raise SystemExit(f"GCRUN_OFFLINE forbids fetching {what}; set {options} to a local copy")


def _download_kompute(scratch: Path) -> Path:
    _require_network("Kompute", "GCRUN_KOMPUTE_SOURCE")
    # Given the hash, pip checks it before it runs anything from the archive.
    requirements = scratch / "requirements.txt"
    requirements.write_text(f"{KOMPUTE} --hash=sha256:{KOMPUTE_SHA256}\n")
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--no-binary", "kp"]
    if subprocess.run([*pip, "--dest", scratch, "-r", requirements], check=False).returncode:
        raise SystemExit(f"pip could not fetch {KOMPUTE}; set GCRUN_KOMPUTE_SOURCE to its sdist")
    return next(scratch.glob("kp-*.tar.gz"))


def _unpack(archive: Path, scratch: Path) -> Path:
    if hashlib.sha256(archive.read_bytes()).hexdigest() != KOMPUTE_SHA256:
        raise SystemExit(f"{archive} is not the sdist of {KOMPUTE}: its SHA-256 differs")
    with tarfile.open(archive) as tar:
        if hasattr(tarfile, "data_filter"):
            tar.extraction_filter = tarfile.data_filter
        tar.extractall(scratch / "unpacked")
    return next((scratch / "unpacked").iterdir())


def kompute(out: Path, scratch: Path, local: str = "") -> None:
    source = Path(local) if local else _download_kompute(scratch)
    if not source.exists():
        raise SystemExit(f"GCRUN_KOMPUTE_SOURCE names {source}, which does not exist")
    if source.is_file():
        source = _unpack(source, scratch)
    shutil.copytree(source / "src", out / "src", copy_function=shutil.copyfile)
    shutil.copyfile(source / "LICENSE", out / "LICENSE")
    for patch in sorted(Path(__file__).with_name("kompute").glob("*.patch")):
        apply = [sys.executable, "-m", "patch_ng", "--strip=1", f"--directory={out / 'src'}"]
        if subprocess.run([*apply, patch], check=False).returncode:
            raise SystemExit(f"{patch} does not apply, so {source} is not {KOMPUTE}")


def headers(out: Path, scratch: Path) -> None:
    _require_network(
        "headers", "each of GCRUN_VULKAN_INCLUDE, GCRUN_FMT_INCLUDE, GCRUN_VMA_INCLUDE"
    )
    import rattler

    async def install() -> None:
        records = await rattler.solve(
            [os.environ.get("GCRUN_CONDA_CHANNEL") or "conda-forge"],
            HEADERS,
            gateway=rattler.Gateway(cache_dir=scratch / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        names = {spec.split()[0] for spec in HEADERS}
        await rattler.install(
            [record for record in records if record.name.normalized in names],
            scratch / "prefix",
            cache_dir=scratch / "packages",
            show_progress=False,
        )

    asyncio.run(install())
    shutil.copytree(scratch / "prefix" / "include", out)


def main(what: str, folder: str, *rest: str) -> None:
    out = Path(folder)
    shutil.rmtree(out, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        if what == "kompute":
            kompute(out, Path(scratch), *rest)
        else:
            headers(out, Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down
