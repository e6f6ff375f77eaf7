"""The downloader: `python -m gcrun.toolchain.download PACKAGE CHANNEL SCRATCH`.

Leaves a component's finished folder at SCRATCH/result, or prints the reason and exits with 1.
"""

from __future__ import annotations

import asyncio
import json
import os
import shutil
import signal
import sys
from pathlib import Path

from gcrun.toolchain.components import COMPONENTS, MANIFEST, RECEIPT, Component
from gcrun.toolchain.isolation import copy_isolated


async def _install(component: Component, channel: str, scratch: Path) -> str:
    """Install the package with its dependencies at scratch/prefix, and return its version."""
    import rattler

    client = rattler.Client.default_client()
    records = await rattler.solve(
        [channel],
        ["{} >={},<{}".format(component.package, *component.versions)],
        gateway=rattler.Gateway(cache_dir=scratch / "index", client=client),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"gcrun: downloading {megabytes:.0f} MB", file=sys.stderr, flush=True)
    await rattler.install(
        records,
        scratch / "prefix",
        cache_dir=scratch / "packages",
        client=client,
        execute_link_scripts=False,
        show_progress=sys.stderr.isatty(),
    )
    return next(str(r.version) for r in records if r.name.normalized == component.package)


def assemble(component: Component, version: str, prefix: Path, folder: Path) -> None:
    """Make a component's folder from a conda prefix that holds its package."""
    copy_isolated(prefix, component.binaries, folder, component.tag)
    for name in component.data:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(prefix / name, folder / name)
    if component.manifest:
        manifest = json.loads(min(prefix.glob(component.manifest)).read_bytes())
        entry = manifest.get("ICD") or manifest["layer"]
        entry["library_path"] = f"../{component.binaries[0]}"
        (folder / MANIFEST).parent.mkdir()
        (folder / MANIFEST).write_text(json.dumps(manifest))
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    sizes = {str(path.relative_to(folder)): path.stat().st_size for path in files}
    (folder / RECEIPT).write_text(json.dumps({"version": version, "files": sizes}, indent=1))


def _main(package: str, channel: str, scratch: str) -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    component, folder = COMPONENTS[package], Path(scratch)
    try:
        version = asyncio.run(_install(component, channel, folder))
        assemble(component, version, folder / "prefix", folder / "result")
    except Exception as error:
        print(str(error) or type(error).__name__, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    os._exit(_main(*sys.argv[1:]))  # do not wait for rattler's threads
