"""Gives an environment that draws from `np.random` or `random` generators of its own.

Otherwise its lanes would share them, unseeded, and no episode could be repeated.
"""

import random
from collections.abc import Callable
from typing import Any

import numpy as np

PROBATION_CALLS = 20
"""An environment that leaves both alone for this long is spared the cost of swapping them."""


def _states() -> tuple[Any, Any]:
    return np.random.get_state(), random.getstate()


def _same(one: tuple[Any, Any], other: tuple[Any, Any]) -> bool:
    (numpy, python), (other_numpy, other_python) = one, other
    same_numpy = numpy[2:] == other_numpy[2:] and np.array_equal(numpy[1], other_numpy[1])
    return same_numpy and python == other_python


class OwnGenerators:
    def __init__(self) -> None:
        self._own, self._used, self._calls = _states(), False, 0
        self.needed = True

    def call(self, function: Callable[..., Any], *arguments: Any, seed: int | None = None) -> Any:
        """With a seed, the generators begin afresh. The caller's are left as they were."""
        outside = _states()
        try:
            if seed is None:
                self._install(self._own)
            else:
                np.random.seed(seed % 2**32)
                random.seed(seed)
                self._own = _states()
            result = function(*arguments)
            before, self._own = self._own, _states()
            self._used, self._calls = self._used or not _same(before, self._own), self._calls + 1
            self.needed = self._used or self._calls < PROBATION_CALLS
            return result
        finally:
            self._install(outside)

    def _install(self, states: tuple[Any, Any]) -> None:
        np.random.set_state(states[0])
        random.setstate(states[1])
