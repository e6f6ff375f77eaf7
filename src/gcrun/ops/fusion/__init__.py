"""Dynamic fusion: graphs of operators, run in as few dispatches as the device allows."""

from gcrun.ops.fusion.sketch import Sketch
from gcrun.ops.fusion.tracing import fuse
from gcrun.ops.fusion.workload import Workload

__all__ = ["Sketch", "Workload", "fuse"]
