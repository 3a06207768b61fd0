"""Plays whole episodes of the real environment, and says how good they were."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np

from gumption.core.errors import InputError, LaneFault
from gumption.core.framing import TASK
from gumption.core.observations import empty_obs, take_rows
from gumption.core.protocols import PythonEnvs
from gumption.core.records import Action, Obs, Outcome, Tree
from gumption.core.signals import stop_if_signalled
from gumption.core.spec import Spec
from gumption.run.decider import Decider
from gumption.run.players import Player, RandomPlayer, TrainedPlayer


def interval(samples: Sequence[float]) -> tuple[float, float] | None:
    """Student's 95% interval for the mean. One sample has none."""
    from scipy.special import stdtrit  # slow to import, and needed only at the end

    if len(samples) < 2:
        return None
    mean, margin = float(np.mean(samples)), float(stdtrit(len(samples) - 1, 0.975))
    return mean - margin * standard_error(samples), mean + margin * standard_error(samples)


def standard_error(samples: Sequence[float]) -> float:
    return float(np.std(samples, ddof=1)) / math.sqrt(len(samples))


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
    costs: list[float] = field(default_factory=list)
    """Under a cost limit."""
    tasks: list[str] = field(default_factory=list)
    """Where there are several, the one that each episode was of."""

    @property
    def by_task(self) -> dict[str, list[float]]:
        pairs = list(zip(self.tasks, self.returns, strict=False))
        return {name: [x for task, x in pairs if task == name] for name in sorted(set(self.tasks))}

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))

    @property
    def interval(self) -> tuple[float, float] | None:
        return interval(self.returns)


class Move(NamedTuple):
    """One step of the lanes that are in play."""

    lanes: np.ndarray
    episodes: np.ndarray
    obs: Obs
    """What each saw before it."""
    action: Action | list[Any]
    outcome: Outcome


Watch = Callable[[Move], None] | None


class Evaluator:
    def __init__(self, envs: PythonEnvs, spec: Spec, tasks: Sequence[str] = ()) -> None:
        self.envs, self.spec, self.tasks = envs, spec, tasks
        self.steps, self.seconds = 0, 0.0
        """All that it has played, and how long that took."""

    def trained(self, decider: Decider, weights: Tree) -> Player:
        return TrainedPlayer(decider, weights, self.envs.size)

    def random(self, seed: int) -> Player:
        return RandomPlayer(self.spec, seed, self.envs.size)

    def play(
        self,
        player: Player,
        seed: int,
        episodes: int,
        horizon: int,
        watch: Watch = None,
        until: float = math.inf,
    ) -> Score:
        """Every episode that is begun is finished, so that short ones are not favoured.

        At the time `until`, the score holds only the episodes before the first unfinished one.
        """
        began = time.perf_counter()
        try:
            return self._play(player, seed, episodes, horizon, watch, until)
        except LaneFault as fault:
            raise InputError(
                f"While evaluating, in lane {fault.lane} at step {self.steps + 1:,}: {fault.cause}"
            ) from None
        finally:
            self.seconds += time.perf_counter() - began

    def _play(
        self,
        player: Player,
        seed: int,
        episodes: int,
        horizon: int,
        watch: Watch,
        until: float,
    ) -> Score:
        size = player.most_lanes
        obs = empty_obs(self.spec, size)
        columns = jax.tree.leaves(obs)
        returns, lengths = np.zeros(episodes), np.zeros(episodes, np.int64)
        cut, playing = np.zeros(episodes, bool), np.full(size, -1)
        costs, tasks = np.zeros(episodes), [""] * episodes
        free, begun = list(range(size)), 0
        opening: list[np.ndarray] = []
        constant = True
        while True:
            stop_if_signalled()
            if self.envs.together:
                free = [] if (playing >= 0).any() else list(range(size))
            if free := free[: episodes - begun]:
                playing[free] = range(begun, begun + len(free))
                begun += len(free)
                seeds = seed + playing[free]
                _set_rows(columns, free, self.envs.reset(free, seeds.tolist()))
                player.begin(free, seeds)
            lanes = (playing >= 0).nonzero()[0]
            current = playing[lanes]
            if not lanes.size or time.perf_counter() >= until:
                whole = slice(current.min(initial=episodes))
                kept = returns[whole].tolist(), lengths[whole].tolist()
                more = costs[whole].tolist() * self.spec.costed, tasks[whole] * bool(self.tasks)
                return Score(seed, *kept, int(cut[whole].sum()), constant, *more)
            action = player.decide(lanes, obs)
            if constant:
                parts = action if isinstance(action, Action) else self.spec.actions.encode(action)
                opening = opening or [part[0] for part in parts]
                constant = all(map(_same, parts, opening))
            outcome = self.envs.step(lanes.tolist(), action)
            self.steps += len(lanes)
            if watch:
                watch(Move(lanes, current, take_rows(obs, lanes), action, outcome))
            _set_rows(columns, lanes, outcome.obs)
            returns[current] += outcome.reward
            lengths[current] += 1
            if outcome.obs.cost is not None:
                costs[current] += outcome.obs.cost
            ended, too_long = outcome.terminated | outcome.truncated, lengths[current] >= horizon
            if free := lanes[ended | too_long].tolist():
                cut[current] = too_long & ~ended
                for lane, info in zip(
                    free, self.envs.infos(free) if self.tasks else (), strict=False
                ):
                    tasks[playing[lane]] = self.tasks[int(info[TASK])]
                playing[free] = -1


def _set_rows(columns: list[np.ndarray], rows: list[int] | np.ndarray, values: Tree) -> None:
    for column, value in zip(columns, jax.tree.leaves(values), strict=True):
        column[rows] = value


def _same(actions: np.ndarray, action: np.ndarray) -> bool:
    if actions.dtype.kind == "f":  # beyond the bounds, all values act alike
        actions, action = actions.clip(-1, 1), action.clip(-1, 1)
    return bool((np.abs(actions - action) < 1e-5).all())
