"""The path by which programs written for gcrun 0.1 import the planning of re-layouts."""

from gcrun.ops.movement.rearranging import Pattern, Planes, matrix_shape, plan_rearrangement

__all__ = ["Pattern", "Planes", "matrix_shape", "plan_rearrangement"]
