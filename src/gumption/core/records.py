"""The data that passes between environments, collectors and agents.

Leaves are JAX arrays inside compiled code and NumPy arrays outside it.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

AnyArray: TypeAlias = Any
Tree: TypeAlias = Any
Metrics: TypeAlias = dict[str, AnyArray]


class Obs(NamedTuple):
    """Raw observations: one array for each field of the observation space."""

    features: tuple[AnyArray, ...]
    legal: AnyArray | None = None
    """With action masks: a flag for every option of every choice, side by side."""
    lives: AnyArray | None = None
    """In an Atari game. Learning may use it, but a policy is never shown it."""
    position: Tree = None
    """In self-play, in place of features: all of the game's state, to search from."""
    cost: AnyArray | None = None
    """Under a cost limit: that of the step which led here. A policy is never shown it either."""


class Action(NamedTuple):
    """An action in the agent's units, whatever the space. Either part may be empty."""

    choices: AnyArray
    """The option taken in each discrete choice, counted from 0."""
    values: AnyArray
    """The continuous dimensions, where -1 and 1 are the bounds."""


class Advice(NamedTuple):
    """Among the extras of `act`, a request for an expert's action, which the loop fills in."""

    action: Action
    follow: AnyArray
    """The lanes in which the expert's action is also the one to take."""


class Outcome(NamedTuple):
    """What one step of a batch of environments gives back."""

    obs: Obs
    reward: AnyArray
    terminated: AnyArray
    truncated: AnyArray


class Transition(NamedTuple):
    obs: Obs
    first: AnyArray
    """Whether `obs` begins an episode."""
    action: Action
    reward: AnyArray
    next_obs: Obs
    """What the step led to, before any reset."""
    terminated: AnyArray
    truncated: AnyArray
    extras: Tree = ()
    """Whatever `act` wanted to hand on to `learn`."""

    @property
    def ended(self) -> AnyArray:
        return self.terminated | self.truncated


class Rollout(NamedTuple):
    steps: Transition
    """Every leaf starts with the axes [time, lane]."""
    start_carry: Tree = ()


class Clips(NamedTuple):
    """Stretches of episodes, with one more observation than actions, and padding after `length`."""

    obs: Obs
    action: Action
    length: AnyArray


class Ring(NamedTuple):
    """Rows that are only ever added, in place of the oldest. So a checkpoint can skip most."""

    rows: Tree
    """Every leaf has the same first axis."""
    cursor: AnyArray
    """The row that is written next."""
    laps: AnyArray

    @classmethod
    def of(cls, rows: Tree) -> "Ring":
        return cls(rows, np.int32(0), np.int32(0))

    @property
    def size(self) -> int:
        return next(_leaves(self.rows)).shape[0]

    def advanced(self, rows: Tree, added: AnyArray) -> "Ring":
        reached = self.cursor + added
        return Ring(rows, reached % self.size, self.laps + reached // self.size)


class Clock(NamedTuple):
    """Where the run stands at the start of the current iteration."""

    iteration: AnyArray
    steps: AnyArray
    """Environment steps so far, as a float, since int32 ends at 2.1 billion."""
    progress: AnyArray
    """The share of the budget that is spent, from 0 to 1."""

    def falling(self, start: float, anneal: bool = True) -> AnyArray:
        """A value that falls in a line to zero over the budget or, without `anneal`, stays."""
        return start * (1 - anneal * self.progress)


def _leaves(tree: Tree) -> Iterator[AnyArray]:
    if isinstance(tree, dict | tuple | list):
        for part in tree.values() if isinstance(tree, dict) else tree:
            yield from _leaves(part)
    elif tree is not None:
        yield tree
