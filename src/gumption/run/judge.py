"""Decides when to evaluate and how much, keeps the best policy, and gives the final score.

Evaluation is rationed in steps and not in seconds, so that a seed always picks the same policy.
"""

from dataclasses import dataclass, field

import numpy as np

from gumption.core.records import Tree
from gumption.run.evaluation import Evaluator, Score
from gumption.run.randomness import first_scoring_seed, first_selection_seed

ALLOWANCE = 0.24
"""Evaluation steps per training step: just under a fifth of the two together."""
MOST_CHECKS = 20
SHORTEST_HORIZON = 1000


@dataclass
class JudgeState:
    """Plain data, stored with a checkpoint."""

    eval_steps: int = 0
    checked_at: int = 0
    best_at: int = 0
    best_returns: list[float] = field(default_factory=list)
    check_length: float = 0.0
    first_length: float = 0.0
    latest_length: float = 0.0
    longest_length: float = 0.0
    """These three are mean lengths of training episodes, over a row of the log."""


@dataclass(frozen=True)
class JudgeRules:
    seed: int
    budget: int
    episodes: int | None
    """How many the user asked for, if any."""
    limit: int | None
    """The environment's own time limit."""
    compiled: bool


class Judge:
    def __init__(self, evaluator: Evaluator | None, rules: JudgeRules) -> None:
        self._evaluator, self._rules = evaluator, rules
        self.state = JudgeState()
        self.best: Tree = None

    @property
    def horizon(self) -> int:
        """Where an episode is cut if nothing else ends it."""
        return self._rules.limit or max(SHORTEST_HORIZON, round(10 * self.state.longest_length))

    def note_length(self, length: float) -> None:
        state = self.state
        state.first_length, state.latest_length = state.first_length or length, length
        state.longest_length = max(state.longest_length, length)

    def try_environment(self) -> None:
        """A few random steps, which show a broken contract early and what a step costs."""
        if self._evaluator:
            self._count(self._evaluator.play_randomly(first_selection_seed(self._rules.seed), 1, 8))

    def is_due(self, steps: int, last: bool) -> bool:
        state, budget = self.state, self._rules.budget
        if self._evaluator is None or steps == state.checked_at:
            return False
        if last:
            return self.best is not None  # with no rival, the last policy needs no contest
        cost = self._check_episodes() * self._length()
        affordable = (self._selection_allowance() - cost) * steps / budget
        waited = steps - state.checked_at >= budget / MOST_CHECKS
        return waited and state.eval_steps + cost <= affordable

    def check(self, policy: Tree, steps: int) -> Score:
        """Play the selection episodes, and keep the policy unless an earlier one did better."""
        assert self._evaluator is not None
        state, seed = self.state, first_selection_seed(self._rules.seed)
        score = self._count(
            self._evaluator.play(policy, seed, self._check_episodes(), self.horizon)
        )
        state.checked_at, state.check_length = steps, float(np.mean(score.lengths))
        shared = min(len(score.returns), len(state.best_returns))
        if sum(score.returns[:shared]) >= sum(state.best_returns[:shared]):
            self.best, state.best_at, state.best_returns = policy, steps, score.returns
        return score

    def score(self, policy: Tree) -> tuple[Score, Score] | None:
        """The policy's score and a random policy's, on episodes that nothing has seen."""
        if self._evaluator is None:
            return None
        asked, seed = self._rules.episodes, first_scoring_seed(self._rules.seed)
        count = asked or _within(2, 100, 0.75 * self._steps_left() / self._length())
        score = self._count(self._evaluator.play(policy, seed, count, self.horizon))
        affordable = self._steps_left() / (self.state.first_length or self.horizon)
        count = min(count, 20 if asked else _within(2, 20, affordable))
        return score, self._count(self._evaluator.play_randomly(seed, count, self.horizon))

    def _count(self, score: Score) -> Score:
        self.state.eval_steps += sum(score.lengths)
        return score

    def _length(self) -> float:
        return max(self.state.latest_length, self.state.check_length) or self.horizon

    def _steps_left(self) -> float:
        return ALLOWANCE * self._rules.budget - self.state.eval_steps

    def _selection_allowance(self) -> float:
        # Beside a compiled step of training, a step of evaluation is dear.
        return ALLOWANCE * self._rules.budget * (0.2 if self._rules.compiled else 0.6)

    def _check_episodes(self) -> int:
        count = _within(5, 20, self._selection_allowance() / (8 * self._length()))
        return min(count, self._rules.episodes or count)


def _within(low: int, high: int, value: float) -> int:
    return max(low, min(high, int(value)))
