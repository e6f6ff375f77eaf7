"""Shader checks: what is wrong with a launch even when its results look right."""

from gcrun.testing.checks.findings import CHECKS, CheckError, CheckReport, Finding
from gcrun.testing.checks.profiles import PROFILES
from gcrun.testing.checks.session import check

__all__ = ["CHECKS", "PROFILES", "CheckError", "CheckReport", "Finding", "check"]
