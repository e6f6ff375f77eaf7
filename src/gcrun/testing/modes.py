"""The modes that decide which tests a run includes. They are Arm Compute Library's."""

from collections.abc import Collection

MODES = ("precommit", "nightly", "all", "disabled")


def is_selected(marks: Collection[str], mode: str) -> bool:
    """Whether a test marked with these modes runs in `mode`. No mark means precommit."""
    if "disabled" in marks or mode == "disabled":
        return "disabled" in marks and mode == "disabled"
    return mode == "all" or "all" in marks or mode in (marks or ("precommit",))
