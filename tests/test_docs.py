"""The manual's examples and commands run, its links resolve, and it names every variable."""

import re
import shlex
from pathlib import Path
from urllib.parse import unquote

import pytest

from gcrun.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ALL_PAGES = [*PAGES, ROOT / "datasets/README.md", ROOT / "examples/pytest_project/README.md"]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"\b(?:as|to)\s`([\w.]+)`:\s*\Z")
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
TIMED = ("gcrun bench", "gcrun tune")
NUMBER = re.compile(r"\d+(\.\d+)?(e-\d+)?")


def file_name(block):
    """The file that a block is, or changes, if the sentence before it ends in "as `NAME`:"."""
    named = FILE_NAME.search(block.string, 0, block.start())
    return named and named[1]


def program(page):
    """The page's Python blocks, each line at the number that it has on the page."""
    text = page.read_text("utf-8")
    lines = [""] * (text.count("\n") + 1)
    for block in FENCE.finditer(text):
        if block[1] == "python" and not file_name(block):
            start, code = text.count("\n", 0, block.start(2)), block[2].splitlines()
            lines[start : start + len(code)] = code
    return "\n".join(lines)


def label(page):
    return str(page.relative_to(ROOT))


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [p for p in ALL_PAGES if program(p).strip()], ids=label)
@pytest.mark.slow
def test_examples_run(page, python, tmp_path, monkeypatch):
    """In a process of its own, since an example may close a device or store a tuning."""
    script, folder = tmp_path / f"{page.stem}_md.py", tmp_path / "empty"
    script.write_text(program(page), "utf-8")
    folder.mkdir()
    monkeypatch.chdir(folder)
    done = python(script, GCRUN_TUNINGS=str(tmp_path / "tunings.json"))
    assert done.returncode == 0, done.stderr


def patched(text, diff):
    old, new = (
        "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] != sign)
        for sign in "+-"
    )
    assert text.count(old) == 1
    return text.replace(old, new)


def commands(page):
    """Each command of the page's console blocks with its output, once its files are saved."""
    for block in FENCE.finditer(page.read_text("utf-8")):
        language, code = block.groups()
        if name := file_name(block):
            file = Path(name)
            file.write_text(patched(file.read_text(), code) if language == "diff" else code)
        elif language == "console":
            yield from COMMAND.findall(code.replace("\\\n", ""))


def outline(output):
    """Its lines, without the figures and the spacing, which depend on the machine."""
    return [" ".join(NUMBER.sub("0", line).split()) for line in output.splitlines()]


@pytest.mark.parametrize(
    ("name", "with_timing"),
    [
        ("cli.md", False),
        ("run.md", False),
        ("printf.md", False),
        ("tutorial.md", False),
        pytest.param("tutorial.md", True, marks=pytest.mark.nightly),
    ],
)
def test_commands_print_what_the_page_shows(
    name, with_timing, python, tmp_path, monkeypatch, capsys
):
    def run(tool, *arguments):
        if tool == "gcrun":
            afresh = ["--no-resume"] if arguments[0] == "tune" else []
            return main([*arguments, *afresh]), "".join(capsys.readouterr())
        done = python(*arguments) if tool == "python" else python("-m", tool, *arguments)
        return done.returncode, done.stdout + done.stderr

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GCRUN_TUNINGS", str(tmp_path / "tunings.json"))
    # pytest warns of an editable install's import hook.
    monkeypatch.setenv("PYTEST_ADDOPTS", "-W ignore::pytest.PytestAssertRewriteWarning")
    Path("examples").symlink_to(ROOT / "examples")
    ran = 0
    for command, shown in commands(ROOT / "docs" / name):
        is_timed = command.startswith(TIMED)
        if is_timed and not with_timing:
            break
        status, output = run(*shlex.split(command))
        assert status == int(shown.startswith("FAIL")), output
        if not is_timed:  # units and verdicts vary with the times
            assert set(outline(shown)) - {"..."} <= set(outline(output)), output
        ran += 1
    assert ran


@pytest.mark.parametrize("page", ALL_PAGES, ids=label)
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        if ":" not in link:
            file, _, anchor = unquote(link).partition("#")
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    readme = prose(PAGES[0])
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in readme] == []


def test_every_environment_variable_is_documented():
    sources = [*ROOT.glob("src/**/*.py"), *ROOT.glob("native/*.py"), ROOT / "tests/conftest.py"]
    text = "".join(source.read_text("utf-8") for source in sources)
    variable = re.compile(r"\bGCRUN_[A-Z_]+")
    assert set(variable.findall(text)) == set(variable.findall(prose(ROOT / "docs/cli.md")))
