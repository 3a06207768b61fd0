"""A little of what the policy did when it was scored, so that a report needs no environment."""

from typing import NamedTuple

import numpy as np

from gumption.core.observations import raw_features, take_rows
from gumption.core.records import Action, Obs
from gumption.core.spec import Spec
from gumption.run.evaluation import Move

MOST_STEPS, MOST_COLUMNS = 2000, 12
NEAR_BOUND = 0.98


class Sample(NamedTuple):
    """The start of the first episode, in the environment's units. Images are left out."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    at_bounds: np.ndarray
    """Over all episodes: the share of steps with each continuous action at its [low, high] end."""


class Sampler:
    """Give it to `Evaluator.play` as `watch`."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._moves: list[tuple[np.ndarray, Action, float]] = []
        self._at_bounds, self._steps = np.zeros((2, spec.actions.continuous)), 0

    def __call__(self, move: Move) -> None:
        action = move.action
        action = action if isinstance(action, Action) else self._spec.actions.encode(action)
        self._steps += len(move.lanes)
        if action.values.size:
            self._at_bounds[0] += (action.values <= -NEAR_BOUND).sum(0)
            self._at_bounds[1] += (action.values >= NEAR_BOUND).sum(0)
        if move.episodes[0] == 0 and len(self._moves) < MOST_STEPS:
            first = Action(action.choices[:1], action.values[:1])
            self._moves.append((self._numbers(move.obs), first, move.outcome.reward[0]))

    @property
    def has_sample(self) -> bool:
        return bool(self._moves)

    def sample(self) -> Sample:
        observations, actions, rewards = zip(*self._moves, strict=True)
        leaves = self._spec.actions.leaves(Action(*map(np.concatenate, zip(*actions, strict=True))))
        taken = np.hstack([leaf.reshape(len(rewards), -1) for leaf in leaves])[:, :MOST_COLUMNS]
        at_bounds = self._at_bounds / self._steps
        return Sample(np.array(observations), taken.astype(float), np.array(rewards), at_bounds)

    def _numbers(self, obs: Obs) -> np.ndarray:
        columns = raw_features(self._spec, take_rows(obs, np.zeros(1, int)))
        pairs = zip(self._spec.observation.fields, columns, strict=True)
        parts = [column.ravel() for field, column in pairs if not field.image]
        return np.concatenate([np.zeros(0), *parts])[:MOST_COLUMNS].copy()
