"""Decides when to evaluate and how much, keeps the best policy, and gives the final score.

Without a deadline, evaluation is rationed in steps and not in seconds, so that a seed always
picks the same policy.
"""

import math
import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gumption.core.records import Tree
from gumption.run.deadline import Deadline
from gumption.run.evaluation import Evaluator, Score, Watch, standard_error
from gumption.run.players import Player
from gumption.run.randomness import first_scoring_seed, first_selection_seed, first_trial_seed
from gumption.run.selection import cost_bound, earns_as_much, is_safer

ALLOWANCE = 0.24
"""Evaluation steps per training step: just under a fifth of the two together."""
ALLOWANCE_WITH_A_COST_LIMIT = 1.0
"""A short run would otherwise have no earlier policy to fall back on, if its last is unsafe."""
SHARE_OF_TIME = 0.15
SECONDS_TO_START_ON_PICTURES = 15
"""For building the lanes and compiling a large network, which no earlier step has timed."""
MOST_CHECKS = 20
MOST_FOR_A_COST = 80
"""Episodes. On few, no cost near its limit is clearly under it."""
SHORTEST_HORIZON = 1000
SCREEN, TRIAL, LONGEST_TRIAL = 5, 20, 60
"""Episodes in a first look at whether a target is reached, and in the trial that follows."""


@dataclass
class JudgeState:
    """Plain data, stored with a checkpoint."""

    eval_steps: int = 0
    survey_steps: int = 0
    """Those of them that were random play before training."""
    errand_steps: int = 0
    """And those that were played for a judge to see."""
    checked_at: int = 0
    best_at: int = 0
    best_returns: list[float] = field(default_factory=list)
    best_costs: list[float] = field(default_factory=list)
    trial_episodes: int = 0
    solved: bool = False
    check_length: float = 0.0
    first_length: float = 0.0
    latest_length: float = 0.0
    longest_length: float = 0.0
    """These three are mean lengths of training episodes, over a row of the log."""
    matches: list[list[Any]] = field(default_factory=list)
    """In self-play."""


@dataclass(frozen=True, kw_only=True)
class JudgeRules:
    seed: int
    episodes: int | None = None
    """How many the user asked for, if any."""
    limit: int | None = None
    """The environment's own time limit."""
    compiled: bool = False
    keeps_last: bool = False
    target: float | None = None
    deadline: Deadline | None = None
    cost_limit: float | None = None


class Judge:
    def __init__(self, evaluator: Evaluator | None, decider: Any, rules: JudgeRules) -> None:
        self.evaluator, self._decider, self.rules = evaluator, decider, rules
        self.state = JudgeState()
        self.best: Tree = None
        self.notes: dict[str, float] = {}
        """What the latest check has to add to the log."""

    @property
    def horizon(self) -> int:
        """Where an episode is cut if nothing else ends it."""
        return self.rules.limit or max(SHORTEST_HORIZON, round(10 * self.state.longest_length))

    @property
    def has_met_limit(self) -> bool:
        costs, limit = self.state.best_costs, self.rules.cost_limit
        return limit is not None and bool(costs) and cost_bound(costs) <= limit

    def note_length(self, length: float) -> None:
        state = self.state
        state.first_length, state.latest_length = state.first_length or length, length
        state.longest_length = max(state.longest_length, length)

    def is_due(self, steps: int, budget: float, training_return: float | None) -> bool:
        state, target = self.state, self.rules.target
        if self.evaluator is None or steps == state.checked_at:
            return False
        if self.rules.keeps_last and target is None:
            return False
        if steps >= budget:  # with no rival and no target, the last policy needs no contest
            return self.best is not None or target is not None
        if target is not None:
            promising = training_return is not None and training_return >= target
            share = ALLOWANCE if promising else ALLOWANCE / 2
            affordable = state.eval_steps + SCREEN * self._length() <= share * steps
            return affordable or (promising and steps >= 1.5 * state.checked_at)
        cost = self._check_episodes(budget) * self._length()
        waited = steps - state.checked_at >= budget / MOST_CHECKS
        spare = self._selection_allowance(budget) - cost
        return waited and state.eval_steps - state.survey_steps + cost <= spare * steps / budget

    def check(self, policy: Tree, steps: int, budget: float) -> float | None:
        """Keep the policy unless an earlier one did better. Gives its mean return."""
        before = replace(self.state)
        try:
            return self._check(policy, steps, budget)
        except BaseException:  # a resumed run makes the whole check again
            self.state = before
            raise

    def _check(self, policy: Tree, steps: int, budget: float) -> float | None:
        state, rules = self.state, self.rules
        returns: list[float] = []
        costs: list[float] = []
        tasks: list[str] = []
        if rules.target is not None:
            returns, state.solved = self._try_for(rules.target, policy)
        if rules.target is None or (steps >= budget and not state.solved):
            seed, count = first_selection_seed(rules.seed), self._check_episodes(budget)
            if rules.target is not None and self.best is not None:  # picked on a few episodes
                state.best_returns = self._play(self.best, seed, count).returns
            played = self._play(policy, seed, count)
            returns, costs, tasks = played.returns, played.costs, played.tasks
            while self._is_in_doubt(returns, costs, tasks):
                if not (more := self._play(policy, seed + len(costs), count)).returns:
                    break
                returns += more.returns
                costs += more.costs
                tasks += more.tasks
        state.checked_at = steps
        if not returns:
            return None
        better = None
        if rules.cost_limit is not None:
            self.notes = {"eval_cost": float(np.mean(costs))}
            better = not state.best_costs or is_safer(costs, state.best_costs, rules.cost_limit)
        if better is None:
            better = state.solved or earns_as_much(returns, state.best_returns, tasks)
        if better:
            self.best, state.best_at = policy, steps
            state.best_returns, state.best_costs = returns, costs
        return float(np.mean(returns))

    def _is_in_doubt(self, returns: list[float], costs: list[float], tasks: list[str]) -> bool:
        """Whether a policy would be the best, if more episodes showed it to be safe."""
        limit = self.rules.cost_limit
        if limit is None or not 0 < len(costs) < (self.rules.episodes or MOST_FOR_A_COST):
            return False
        if self.has_met_limit and not earns_as_much(returns, self.state.best_returns, tasks):
            return False
        return float(np.mean(costs)) <= limit < cost_bound(costs)

    def score(
        self, policy: Tree, steps: int, watch: Watch = None
    ) -> tuple[Score | None, Score | None]:
        """The policy's score and a random policy's, on episodes that nothing has seen."""
        if self.evaluator is None:
            return None, None
        asked, seed = self.rules.episodes, first_scoring_seed(self.rules.seed)
        fewest = TRIAL if self.state.solved else 1 if self.rules.deadline else 2
        count = asked or _within(fewest, 100, 0.75 * self._steps_left(steps) / self._length())
        score = self._play(policy, seed, asked or max(count, 2 * self._tasks), watch)
        if not score.returns:
            return None, None
        affordable = self._steps_left(steps) / (self.state.first_length or self.horizon)
        count = min(count, 20 if asked else _within(max(2, fewest // 2), 20, affordable))
        random = self._timed(self.evaluator.random(seed), seed, count)
        return score, random if random.returns else None

    def closing_seconds(self, budget: float) -> float:
        """What to keep back from training, for the last check and the final score."""
        if self.evaluator is None or self.rules.deadline is None:
            return 0.0
        episodes = _within(4, 140, 0.5 * self._allowance(budget) / self._length())
        if asked := self.rules.episodes:
            episodes = asked + 2 * min(asked, 20)
        seconds = episodes * self._length() * self._step_seconds()
        seconds += SECONDS_TO_START_ON_PICTURES * self.evaluator.spec.has_pictures
        return min(seconds, (0.5 if asked else SHARE_OF_TIME) * self.rules.deadline.seconds)

    def _try_for(self, target: float, policy: Tree) -> tuple[list[float], bool]:
        """A close result is played on, since among many tries one would pass by luck."""

        def fresh(count: int) -> list[float]:
            seed = first_trial_seed(self.rules.seed, self.state.trial_episodes)
            self.state.trial_episodes += count
            return self._play(policy, seed, count).returns

        screen = fresh(SCREEN)
        if not screen or np.mean(screen) < target:
            return screen, False
        trial: list[float] = []
        while len(more := fresh(TRIAL)) == TRIAL:
            trial += more
            lead = float(np.mean(trial)) - target
            if lead < 0 or lead >= standard_error(trial) or len(trial) >= LONGEST_TRIAL:
                return trial, lead >= 0
        return screen, False  # time ran out

    def _play(self, policy: Tree, seed: int, episodes: int, watch: Watch = None) -> Score:
        assert self.evaluator is not None
        score = self._timed(self.evaluator.trained(self._decider, policy), seed, episodes, watch)
        self.state.check_length = float(np.mean(score.lengths or self.state.check_length))
        return score

    def _timed(self, player: Player, seed: int, episodes: int, watch: Watch = None) -> Score:
        assert self.evaluator is not None
        # Even when compiling has used up the time, a score is worth a moment, if steps are quick.
        grace = 0.5 if self._step_seconds() < 0.1 else 0.0
        left = max(self.rules.deadline.left, grace) if self.rules.deadline else math.inf
        until = time.perf_counter() + left
        before = self.evaluator.steps
        score = self.evaluator.play(player, seed, episodes, self.horizon, watch, until)
        self.state.eval_steps += self.evaluator.steps - before
        return score

    def _length(self) -> float:
        return max(self.state.latest_length, self.state.check_length) or self.horizon

    def _step_seconds(self) -> float:
        assert self.evaluator is not None
        return (self.evaluator.seconds + 1e-4) / (self.evaluator.steps + 1)

    def _allowance(self, budget: float) -> float:
        seconds = SHARE_OF_TIME * self.rules.deadline.seconds if self.rules.deadline else math.inf
        return min(self._ration * budget, seconds / self._step_seconds())

    def _steps_left(self, steps: int) -> float:
        allowed = self._ration * steps - self.state.eval_steps + self.state.errand_steps
        if self.rules.deadline and not self.state.solved:
            return min(0.8 * self.rules.deadline.left / self._step_seconds(), allowed)
        return allowed

    def _selection_allowance(self, budget: float) -> float:
        # Beside a compiled step of training, a step of evaluation is dear.
        share = 0.3 if self.rules.compiled and self.rules.cost_limit is None else 0.6
        return share * (self._allowance(budget) - self.state.survey_steps)

    def _check_episodes(self, budget: float) -> int:
        fewest, most = (5, 20) if self.rules.cost_limit is None else (10, MOST_FOR_A_COST)
        count = _within(fewest, most, self._selection_allowance(budget) / (8 * self._length()))
        return max(min(count, self.rules.episodes or count), self._tasks)

    @property
    def _ration(self) -> float:
        return ALLOWANCE if self.rules.cost_limit is None else ALLOWANCE_WITH_A_COST_LIMIT

    @property
    def _tasks(self) -> int:
        return len(getattr(self.evaluator, "tasks", ()))


def _within(low: int, high: int, value: float) -> int:
    return max(low, int(min(high, value)))
