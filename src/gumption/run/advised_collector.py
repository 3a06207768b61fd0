"""Asks an expert what it would do at every step, for an agent that hands on `Advice`."""

from typing import Any

import jax
import numpy as np

from gumption.core.records import Advice
from gumption.run.players import RulePlayer
from gumption.run.python_collector import PythonCollector
from gumption.run.shelf import Shelf
from gumption.run.trees import Tensors


class AdvisedCollector(PythonCollector):
    """It has one lane."""

    def __init__(self, expert: RulePlayer, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._expert = expert
        parts = jax.tree.leaves(self._extras, is_leaf=lambda part: isinstance(part, Advice))
        (self._advice,) = (part for part in parts if isinstance(part, Advice))

    def restore(self, tensors: Tensors, shelf: Shelf) -> bool:
        repeats = super().restore(tensors, shelf)
        self._expert.begin([0], np.zeros(1))
        if self._expert.remembers and not self.between_episodes:  # and that memory is gone
            self._abandon([0])
            return False
        return repeats

    def consult(self, fresh: list[int]) -> None:
        if fresh:
            self._expert.begin(fresh, np.zeros(1))
        advised = self.spec.actions.encode(self._expert.decide(np.zeros(1, int), self._now.obs))
        for stored, taken, part in zip(self._advice.action, self._action, advised, strict=True):
            stored[...] = part
            taken[self._advice.follow] = part[self._advice.follow]
