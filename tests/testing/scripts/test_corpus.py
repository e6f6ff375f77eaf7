"""The public scripts of Amber, VkRunner and Vulkan's conformance suite, if they are at hand."""

import os
import re
from pathlib import Path

import pytest

from gcrun import UnsupportedError
from gcrun.testing.scripts import SUFFIXES

BESIDE = Path(__file__).parents[4] / "shared" / "corpus"
FOLDER = Path(os.environ.get("GCRUN_TEST_CORPUS", BESIDE))
CORPUS = sorted(path for path in FOLDER.rglob("*") if path.suffix in SUFFIXES)
EXPECTATION = re.compile(r"^\s*(?:probe ssbo .*?[=~]=|EXPECT .*? EQ(?:_RGBA?)?)\s+(\S+)", re.M)

pytestmark = pytest.mark.skipif(not CORPUS, reason="the public scripts are not beside the checkout")


def case(path):
    marks = [pytest.mark.nightly] if path.parent.parent != FOLDER or path.suffix == ".amber" else []
    return pytest.param(path, id=str(path.relative_to(FOLDER)), marks=marks)


@pytest.mark.parametrize("path", [case(path) for path in CORPUS])
def test_a_public_script_passes_until_an_expectation_is_changed(run_text, tmp_path, path):
    text = path.read_text(encoding="utf-8")
    for name in re.findall(r"^BUFFER .* FILE (?:TEXT|BINARY|PNG) (\S+)", text, re.M):
        if not (path.parent / name).exists():
            pytest.skip(f"its {name} is not beside it")
        (tmp_path / name).write_bytes((path.parent / name).read_bytes())
    try:
        probes = run_text(text, name=path.name)
    except UnsupportedError as error:
        assert re.search("lacks|multisampled", str(error))
        pytest.skip(str(error))
    assert probes >= len(re.findall(r"^\s*(probe|EXPECT) ", text, re.M))
    for first in list(EXPECTATION.finditer(text))[-2:]:
        other = (
            "0"
            if abs(float.fromhex(first[1]) if "x" in first[1] else float(first[1])) > 50
            else "99"
        )
        with pytest.raises(AssertionError, match="which is not"):
            run_text(text[: first.start(1)] + other + text[first.end(1) :], name=path.name)
