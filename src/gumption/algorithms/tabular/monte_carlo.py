"""On-policy Monte Carlo control (Sutton and Barto, 2018, section 5.4), at every visit.

An action's value is the mean of the returns that followed it. The table stands in only for the
future that a time limit or the end of a rollout has hidden.
"""

from dataclasses import dataclass
from typing import Any

from jaxtyping import Array

from gumption.algorithms.tabular.base import Policy, TableLearner
from gumption.core.records import Clock, Transition
from gumption.core.settings import (
    changed,
)
from gumption.core.spec import Problem
from gumption.ops.returns import lambda_returns


@dataclass(frozen=True, kw_only=True)
class MonteCarlo(TableLearner):
    """Monte Carlo control: averages whole returns."""

    num_envs: int = changed(TableLearner, "num_envs", 4)
    rollout_steps: int = changed(TableLearner, "rollout_steps", 256)
    learning_rate: float = changed(TableLearner, "learning_rate", 0.02)
    explore_share: float = changed(TableLearner, "explore_share", 0.6)

    @classmethod
    def defaults(cls, problem: Problem) -> dict[str, Any]:
        lanes, length = problem.rollout_shape(cls.num_envs, cls.rollout_steps, iterations=300)
        return super().defaults(problem) | {"num_envs": lanes, "rollout_steps": length}

    def targets(self, policy: Policy, steps: Transition, key: Array, clock: Clock) -> Array:
        q = policy.values(steps.next_obs)
        hidden = (self.chances(q, steps.next_obs.legal, clock) * q).sum(-1)
        return lambda_returns(steps.reward, hidden, steps.terminated, steps.ended, self.gamma, 1.0)
