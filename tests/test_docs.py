"""The manual's examples run, its links resolve, and it names every environment variable."""

import re
from pathlib import Path
from urllib.parse import unquote

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def program(page):
    """The page's Python blocks, each line at the number that it has on the page."""
    text = page.read_text("utf-8")
    lines = [""] * (text.count("\n") + 1)
    for block in FENCE.finditer(text):
        if block[1] == "python":
            start, code = text.count("\n", 0, block.start(2)), block[2].splitlines()
            lines[start : start + len(code)] = code
    return "\n".join(lines)


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [p for p in PAGES if program(p).strip()], ids=lambda p: p.name)
def test_examples_run(page, python, tmp_path, monkeypatch):
    """In a process of its own, since an example may close a device or store a tuning."""
    script, folder = tmp_path / f"{page.stem}_md.py", tmp_path / "empty"
    script.write_text(program(page), "utf-8")
    folder.mkdir()
    monkeypatch.chdir(folder)
    done = python(script, GCRUN_TUNINGS=str(tmp_path / "tunings.json"))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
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
