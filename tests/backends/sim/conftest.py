import numpy as np
import pytest

import gcrun
from gcrun.backends.protocol import GridSize, Range
from gcrun.backends.sim.launch import Launch
from gcrun.backends.sim.memory import Memory
from gcrun.backends.sim.observer import Observer
from gcrun.backends.sim.program import Program
from gcrun.backends.sim.scheduler import simulate


class Events(Observer):
    def __init__(self):
        self.uses, self.strays, self.misuses, self.accesses = [], [], [], []

    def undefined(self, batch, use):
        self.uses.append(use)

    def out_of_bounds(self, batch, fault):
        self.strays.append(fault)

    def misuse(self, batch, site, lanes, why):
        self.misuses.append(why)

    def access(self, batch, access):
        self.accesses.append(access)


@pytest.fixture
def vulkan():
    """The real device that the simulator is held to."""
    return gcrun.device("vulkan")


@pytest.fixture
def observe():
    """Runs a shader on arrays, in the order of its bindings and in place. Returns the events."""

    def observe(source, *arrays, groups=1, subgroup_size=32, also=(), **options):
        shader = gcrun.Kernel(source, device="sim").internal.shader
        memories = [Memory(each.reshape(-1).view(np.uint8)) for each in arrays]
        bindings = [Range(each, 0, len(each.data)) for each in memories]
        launch = Launch(bindings, b"", GridSize(groups), subgroup_size, **options)
        events = Events()
        simulate(Program(shader, {}), launch, [events, *also])
        events.line = lambda site: shader.source.line(site.line).text.strip()
        return events

    return observe
