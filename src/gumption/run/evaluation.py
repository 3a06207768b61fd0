"""Plays whole episodes of the real environment, and says how good they were."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np

from gumption.core.errors import InputError, LaneFault
from gumption.core.observations import empty_obs
from gumption.core.protocols import PythonEnvs
from gumption.core.records import Action, Obs, Tree
from gumption.core.signals import stop_if_signalled
from gumption.run.decider import Decider

Decide = Callable[[Tree, Obs, np.ndarray], tuple[Tree, Action]]


@dataclass(frozen=True)
class Score:
    """Episode i was reset with `seed + i`."""

    seed: int
    returns: list[float]
    lengths: list[int]
    cut: int
    """How many episodes were still going at the horizon."""
    constant: bool
    """Whether every action was the same."""

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))

    @property
    def interval(self) -> tuple[float, float] | None:
        """Student's 95% interval for the mean. One episode has none."""
        from scipy.special import stdtrit  # slow to import, and needed only at the end

        count = len(self.returns)
        if count < 2:
            return None
        margin = float(stdtrit(count - 1, 0.975) * np.std(self.returns, ddof=1)) / math.sqrt(count)
        return self.mean - margin, self.mean + margin


class Evaluator:
    def __init__(self, envs: PythonEnvs, decider: Decider) -> None:
        self._envs, self._decider, self._spec = envs, decider, decider.spec

    def play(self, policy: Tree, seed: int, episodes: int, horizon: int | None) -> Score:
        return self._play(self._decider.bind(policy), seed, episodes, horizon)

    def play_randomly(self, seed: int, episodes: int, horizon: int | None) -> Score:
        rng = np.random.default_rng(seed)

        def decide(carry: Tree, obs: Obs, dice: np.ndarray) -> tuple[Tree, Action]:
            return carry, self._spec.actions.sample(rng, len(dice), obs.legal)

        return self._play(decide, seed, episodes, horizon)

    def _play(self, decide: Decide, seed: int, episodes: int, horizon: int | None) -> Score:
        try:
            return self._episodes(decide, seed, episodes, horizon or math.inf)
        except LaneFault as fault:
            raise InputError(f"While evaluating, in lane {fault.lane}: {fault.cause}") from None

    def _episodes(self, decide: Decide, seed: int, episodes: int, horizon: float) -> Score:
        """Every episode that is begun is finished, so that short ones are not favoured."""
        size = self._envs.size
        obs, blank = empty_obs(self._spec, size), self._decider.initial_carry(size)
        carry, columns = blank, jax.tree.leaves(obs)
        dice = np.zeros((size, 2), np.uint32)
        returns, lengths = np.zeros(episodes), np.zeros(episodes, np.int64)
        playing = np.full(size, -1)
        free, begun, cut = list(range(size)), 0, 0
        opening: list[np.ndarray] = []
        constant = True
        while True:
            stop_if_signalled()
            if free := free[: episodes - begun]:
                playing[free] = range(begun, begun + len(free))
                begun += len(free)
                seeds = seed + playing[free]
                _set_rows(columns, free, self._envs.reset(free, seeds.tolist()))
                carry = jax.tree.map(np.array, carry)
                _set_rows(jax.tree.leaves(carry), free, jax.tree.map(lambda x: x[:1], blank))
                dice[free, 0], dice[free, 1] = seeds, 0
            lanes = (playing >= 0).nonzero()[0]
            if not lanes.size:
                return Score(seed, returns.tolist(), lengths.tolist(), cut, constant)
            dice[:, 1] += 1
            carry, action = decide(carry, obs, dice)
            action = Action(np.asarray(action.choices)[lanes], np.asarray(action.values)[lanes])
            if constant:
                opening = opening or [part[0] for part in action]
                constant = all(map(_same, action, opening))
            outcome = self._envs.step(lanes.tolist(), action)
            _set_rows(columns, lanes, outcome.obs)
            current = playing[lanes]
            returns[current] += outcome.reward
            lengths[current] += 1
            ended, too_long = outcome.terminated | outcome.truncated, lengths[current] >= horizon
            free = lanes[ended | too_long].tolist()
            if free:
                cut += int((too_long & ~ended).sum())
                playing[free] = -1


def _set_rows(columns: list[np.ndarray], rows: list[int] | np.ndarray, values: Tree) -> None:
    for column, value in zip(columns, jax.tree.leaves(values), strict=True):
        column[rows] = value


def _same(actions: np.ndarray, action: np.ndarray) -> bool:
    if actions.dtype.kind == "f":  # beyond the bounds, all values act alike
        actions, action = actions.clip(-1, 1), action.clip(-1, 1)
    return bool((np.abs(actions - action) < 1e-3).all())
