"""The order of the passes, and the one record buffer that they share."""

from pathlib import Path

import numpy as np
import pytest

import gcrun
from gcrun.glsl.tools import validate
from gcrun.instrument import loop_cap
from gcrun.instrument.probes import PROBED_CHECKS, probed
from gcrun.shader.compiler import compile_shader
from gcrun.spirv.opcodes import Op
from gcrun.testing import check
from gcrun.testing.checks import CheckError

GALLERY = Path(__file__).parents[1] / "testing/checks/gallery"
HEAD = "#version 450\nlayout(binding = 0) buffer Y { int y[]; };\n"


def test_all_passes_add_one_slot_between_them():
    shader = compile_shader(GALLERY / "shared_not_cleared.comp", defines={"BUG": "true"})
    result = probed(shader, (), PROBED_CHECKS | {"loops"}, 8)
    names = [each.name for each in result.passes]
    assert names == ["hints", "uninitialized", "bounds", "races", "mediump", "loops"]
    assert len(result.shader.interface.slots) == len(shader.interface.slots) + 1
    validate(result.shader.flat_spirv, "probed", shader.module.version)


@pytest.mark.parametrize(("checks", "loops"), [({"loops"}, 0), ({"loops", "uninitialized"}, 2)])
def test_the_loop_check_counts_the_loops_of_other_passes(checks, loops):
    shader = compile_shader(HEAD + "void main() { int own[4]; y[0] = own[y[1]]; }")
    assert len(probed(shader, (), frozenset(checks), 8).shader.module.all(Op.LoopMerge)) == loops


def test_probes_report_beside_the_loop_check(monkeypatch, without_simulator):
    vulkan = gcrun.device("vulkan")
    monkeypatch.setitem(vars(vulkan.internal), "loop_cap", 65535)
    source = HEAD + "void main() { for (int i = 0; i < 5; i++) y[i] = i; }"
    kernel = gcrun.Kernel(source, device=vulkan)
    with pytest.raises(CheckError, match=r"writes y\[4\] out of bounds"), check(only="bounds"):
        kernel[1](y=np.zeros(4, np.int32))
    monkeypatch.setattr(loop_cap, "was_reached", lambda words: True)
    with pytest.warns(gcrun.GCWarning, match="65535 iterations"), check(only="bounds"):
        kernel[1](y=np.zeros(5, np.int32))
