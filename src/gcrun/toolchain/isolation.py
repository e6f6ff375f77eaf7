"""Copies binaries with the libraries they need, changed so that they clash with nothing.

A process has one library per name, so whichever libstdc++ or libxcb was loaded first would serve
the fetched driver too, and the system's is often too old for it. Three edits, none of which moves
a byte, let both copies live in one process, loaded in either order:

- the libraries get private names;
- their symbol versions get private names, so a copy loaded with RTLD_GLOBAL cannot stand in;
- GNU_UNIQUE symbols, which the dynamic linker merges across the process by name, become weak.
"""

from __future__ import annotations

import shutil
import struct
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable

# One unwinder has to serve the whole process, and any release of it will do.
_SHARED = frozenset({"libgcc_s.so.1"})

_STB_WEAK, _STB_GNU_UNIQUE = 2, 10
_VER_FLG_BASE = 1


def copy_isolated(prefix: Path, binaries: Sequence[str], folder: Path, tag: str) -> None:
    """Copy `binaries` and what they need of prefix/lib. `tag` is three letters to replace "lib"."""
    libraries = _closure(prefix, binaries)
    private = {name for name in libraries if name.startswith("lib")} - _SHARED
    targets = {binary: binary for binary in binaries}
    for name in libraries:
        targets[f"lib/{name}"] = f"lib/{tag}{name[3:]}" if name in private else f"lib/{name}"
    for source, target in targets.items():
        copy = folder / target
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(prefix / source, copy)
        copy.chmod(0o755)
        with copy.open("r+b") as file:
            edits = list(_edits(file, private, tag, Path(source).name in private))
            for offset, data in edits:
                file.seek(offset)
                file.write(data)
            _drop_debug_info(file)


def _drop_debug_info(file: BinaryIO) -> None:
    """It is most of libstdc++. The dynamic linker reads only the segments, which come first."""
    elf = ELFFile(file)
    if elf.get_section_by_name(".debug_info") is None:
        return
    end = max(segment["p_offset"] + segment["p_filesz"] for segment in elf.iter_segments())
    header = elf.header.copy()
    header.update({"e_shoff": 0, "e_shnum": 0, "e_shstrndx": 0})
    file.seek(0)
    file.write(elf.structs.Elf_Ehdr.build(header))
    file.truncate(end)


def _sections(elf: Any, kind: str) -> list[Any]:
    return list(elf.iter_sections(kind))


def _closure(prefix: Path, binaries: Sequence[str]) -> set[str]:
    """The names in prefix/lib that the binaries need, directly or not."""
    found: set[str] = set()
    waiting = [prefix / binary for binary in binaries]
    while waiting:
        with waiting.pop().open("rb") as file:
            for dynamic in _sections(ELFFile(file), "SHT_DYNAMIC"):
                for entry in dynamic.iter_tags("DT_NEEDED"):
                    library = prefix / "lib" / entry.needed
                    if entry.needed not in found and library.exists():
                        found.add(entry.needed)
                        waiting.append(library)
    return found


def _edits(
    file: BinaryIO, private: Collection[str], tag: str, is_private: bool
) -> Iterator[tuple[int, bytes]]:
    """(file offset, new bytes) for one binary."""
    elf = ELFFile(file)
    strings = elf.get_section_by_name(".dynstr")["sh_offset"]
    word = struct.Struct("<I" if elf.little_endian else ">I")

    def rename_version(name: str, name_at: int, hash_at: int) -> Iterator[tuple[int, bytes]]:
        start = tag if name in private else "%"  # one named after its library shares that text
        yield strings + name_at, start.encode()
        yield hash_at, word.pack(ELFHashTable.elf_hash(start + name[len(start) :]))

    for dynamic in _sections(elf, "SHT_DYNAMIC"):
        for entry in dynamic.iter_tags():
            if (getattr(entry, "needed", None) or getattr(entry, "soname", None)) in private:
                yield strings + entry["d_val"], tag.encode()

    for section in _sections(elf, "SHT_GNU_verneed"):
        at = section["sh_offset"]
        for library, versions in section.iter_versions():
            if library.name in private:
                yield strings + library["vn_file"], tag.encode()
                version_at = at + library["vn_aux"]
                for version in versions:
                    yield from rename_version(version.name, version["vna_name"], version_at)
                    version_at += version["vna_next"]
            at += library["vn_next"]

    for section in _sections(elf, "SHT_GNU_verdef") if is_private else ():
        at = section["sh_offset"]
        for definition, names in section.iter_versions():
            if not definition["vd_flags"] & _VER_FLG_BASE:
                version = next(names)
                yield from rename_version(version.name, version["vda_name"], at + 8)
            at += definition["vd_next"]

    for table in _sections(elf, "SHT_DYNSYM"):
        first, step = (4 if elf.elfclass == 64 else 12), table["sh_entsize"]
        for index, info in enumerate(table.data()[first::step]):
            if info >> 4 == _STB_GNU_UNIQUE:
                at = table["sh_offset"] + index * step + first
                yield at, bytes([_STB_WEAK << 4 | info & 0xF])
