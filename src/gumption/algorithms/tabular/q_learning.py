"""Q-learning (Watkins, 1989).

Move each action's value towards its reward plus the best value that follows. That is the value of
the best policy, however the actions were really chosen.
"""

from dataclasses import dataclass

from jaxtyping import Array

from gumption.algorithms.tabular.base import Policy, TableLearner
from gumption.core.records import Clock, Transition


@dataclass(frozen=True, kw_only=True)
class QLearning(TableLearner):
    """Q-learning: the best policy for a small, discrete task."""

    def targets(self, policy: Policy, steps: Transition, key: Array, clock: Clock) -> Array:
        return self.bootstrapped(steps, self.value(policy, (), steps.next_obs))
