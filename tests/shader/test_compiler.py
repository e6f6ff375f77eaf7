"""Compiling: includes, defines, the cache, errors, limits and files as people save them."""

import codecs
import dataclasses
import errno
import subprocess
import sys

import pytest

from gcrun import CompileError, GCError, UnsupportedError, toolchain
from gcrun.glsl import cache
from gcrun.glsl.joining import MAX_INCLUDE_DEPTH
from gcrun.glsl.text import MAX_SOURCE_BYTES
from gcrun.shader.compiler import compile_shader

MAIN = """#version 310 es
#include "width.glsl"
layout(local_size_x = WIDTH) in;
layout(binding = 0) buffer X { float x[]; };
void main() { x[0] = 1.0; }
"""
WIDTH = "#ifndef WIDTH\n#define WIDTH 4\n#endif\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder / next(iter(files))


def width(source, **options):
    return compile_shader(source, **options).interface.local_size()[0]


@pytest.fixture
def main(tmp_path):
    return write(tmp_path, {"main.comp": MAIN, "width.glsl": WIDTH})


def test_everything_that_matters_is_in_the_key(main, cold, processes, monkeypatch):
    assert width(main) == 4
    cold()
    assert (width(main), len(processes)) == (4, 1)
    assert width(main, defines={"WIDTH": 8}) == 8
    main.with_name("width.glsl").write_text("#define WIDTH 2\n")
    assert width(main) == 2
    assert compile_shader(main, target="vulkan1.3").module.version == (1, 6)
    assert len(processes) == 4
    cold()
    newer = dataclasses.replace(toolchain.glslang(), version="99.0")
    monkeypatch.setattr(toolchain, "glslang", lambda: newer)
    assert (width(main), len(processes)) == (2, 5)


def test_a_new_process_starts_no_other_on_a_warm_cache(main):
    compile_shader(main).es_text()
    program = (
        "import subprocess, sys; subprocess.Popen = None\n"
        "from gcrun.shader.compiler import compile_shader\n"
        "print(compile_shader(sys.argv[1]).es_text())"
    )
    output = subprocess.check_output([sys.executable, "-c", program, main], text=True)
    assert "local_size_x = 4" in output


def test_a_damaged_entry_is_rebuilt(main, cold, tmp_path):
    good = compile_shader(main).spirv
    (entry,) = (path for path in (tmp_path / "cache").rglob("*") if path.is_file())
    whole = entry.read_bytes()
    for damaged in (b"", whole[:-4] + b"junk"):
        entry.write_bytes(damaged)
        cold()
        assert compile_shader(main).spirv == good
        assert entry.read_bytes() == whole


def test_a_cache_that_cannot_be_written_is_no_obstacle(main, cold, tmp_path, monkeypatch):
    (tmp_path / "cache").write_text("a file where the folder should be")
    assert width(main) == 4

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(cache, "write_atomically", full)
    assert width(main, defines={"WIDTH": 8}) == 8


SAVED_AS = {
    "byte-order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 BE without a mark": lambda text: text.encode("utf-16-be"),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "no-break spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "accents": lambda text: text.replace(";\n", "; // größe ≥ 0\n").encode(),
    "Windows-1252": lambda text: ("// café\n" + text).encode("cp1252"),
    "a comment on top": lambda text: f'/* (c)\n#version 100\n#include "no" */\n\n{text}'.encode(),
    "no last newline": lambda text: text.strip().encode(),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_files_as_people_save_them(main, tmp_path, how):
    save = SAVED_AS[how]
    path = write(
        tmp_path / "mes données 着色器", {"é 1.comp": save(MAIN), "width.glsl": save(WIDTH)}
    )
    assert compile_shader(path).spirv == compile_shader(main).spirv


def test_where_includes_are_found(tmp_path):
    path = write(
        tmp_path,
        {
            "a/main.comp": MAIN.replace('"width.glsl"', '"sub\\first.glsl" /* and\nso on */'),
            "a/sub/first.glsl": '#pragma once\n#include "first.glsl"\n#include <second.glsl>\n'
            '#if 0\n#include "absent.glsl"\n#endif\n',
            "b/beside.glsl": "#define WIDTH 7",
            "b/second.glsl": '#include "made.glsl"\n#include "half.glsl"\n',
        },
    )
    made = {"made.glsl": '#include "beside.glsl"'}
    assert width(path, include_dirs=tmp_path / "b", includes=made) == 7


def test_an_error_shows_file_line_and_source(main):
    main.with_name("width.glsl").write_text(
        f"/* two\nlines */\n{WIDTH}float f() {{ return oops; }}"
    )
    with pytest.raises(CompileError) as caught:
        compile_shader(main, defines={"A": 1})
    place, code = str(caught.value).splitlines()[:2]
    assert place == f"{main.with_name('width.glsl')}:6: 'oops' : undeclared identifier"
    assert code == "    float f() { return oops; }"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, r"main.comp:2: cannot find 'width.glsl'"),
        ({"width.glsl": '#include "width.glsl"'}, "includes itself"),
        ({"width.glsl": b"\x89PNG\0\0\0\1"}, "width.glsl is neither text nor SPIR-V"),
        ({"main.comp": "void main() { oops; }"}, "no #version"),
        ({"main.comp": "#version 450\n"}, "entry point"),
        ({"main.comp": MAIN.encode("utf-16")[:-1]}, "damaged UTF-16"),
        ({"main.comp": b" " * (MAX_SOURCE_BYTES + 1)}, "limit of 16 MiB"),
        ({"main.comp": "\n" * 600_000}, "limit of 500000 lines"),
        (
            {"width.glsl": '#include "0"'} | {f"{i}": f'#include "{i + 1}"' for i in range(99)},
            f"limit of {MAX_INCLUDE_DEPTH}",
        ),
        (
            {"width.glsl": '#include "0"'}
            | {f"{i}": f'#include "{i + 1}"\n' * 2 for i in range(40)},
            "limit of 4096 includes",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_sources_are_refused(tmp_path, files, message):
    with pytest.raises(GCError, match=message):
        compile_shader(write(tmp_path, {"main.comp": MAIN} | files))


def test_bad_arguments_are_refused(main, tmp_path):
    for source, options, message in (
        (tmp_path / "absent.comp", {}, "cannot read.*No such file"),
        (tmp_path, {}, "cannot read.*directory"),
        (7, {}, "a path, GLSL text or SPIR-V"),
        (main, {"defines": {"A B": 1}}, "cannot be the name of a define"),
        (main, {"defines": {"A": "1\n#error"}}, "one line of GLSL"),
        (main, {"defines": ["A"]}, "dictionary"),
        (main, {"target": "vulkan9"}, "not a known target"),
    ):
        with pytest.raises(GCError, match=message):
            compile_shader(source, **options)


def test_a_compile_that_takes_too_long_is_stopped(cold, monkeypatch):
    monkeypatch.setenv("GCRUN_COMPILE_TIMEOUT", "0.3")
    doubling = "".join(f"#define M{i + 1} M{i} M{i}\n" for i in range(60))
    with pytest.raises(CompileError, match=r"within 0\.3 s.*GCRUN_COMPILE_TIMEOUT"):
        compile_shader(f"#version 450\n#define M0\n{doubling}M60 void main() {{}}")


def test_the_es_text_is_preprocessed_and_pinned():
    shader = compile_shader(
        """#version 310 es
        #pragma optionNV(unroll all)
        #define JOIN(a, b) a##b
        layout(local_size_x = 1) in;
        layout(binding = 0) buffer First { float JOIN(fir, st); };
        buffer Second { float second; };
        #ifdef VULKAN
        #define VALUE 1.0
        #else
        #define VALUE 2.0
        #endif
        void main() { first = second + VALUE; }"""
    )
    text = shader.es_text()
    assert "#pragma optionNV(unroll all)" in text
    assert "first = second + 2.0" in text
    assert "layout(std430) buffer;" in text
    with pytest.raises(UnsupportedError, match="takes only source"):
        compile_shader(shader.spirv).es_text()
