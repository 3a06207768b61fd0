"""A wall-clock budget."""

import time
from dataclasses import dataclass

CLOSING_SECONDS = 1.0
"""Kept back for the last save, the summary and the exit."""


@dataclass(frozen=True)
class Deadline:
    began: float
    """On the clock of `time.perf_counter`."""
    seconds: float

    @property
    def left(self) -> float:
        return self.began + 0.995 * self.seconds - CLOSING_SECONDS - time.perf_counter()
