"""The name by which Kernel reaches the loop cap pass."""

from gcrun.instrument.loop_cap import with_loop_check as with_canary

__all__ = ["with_canary"]
