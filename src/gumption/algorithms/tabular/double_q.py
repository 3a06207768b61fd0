"""Double Q-learning (van Hasselt, 2010).

The largest of several noisy values is too high on average. So keep two tables, and give each step
to one of them: it chooses the next action, and the other says what that is worth.
"""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from gumption.algorithms.tabular.base import Policy, State, TableLearner
from gumption.core.records import Clock, Metrics, Rollout, Transition
from gumption.ops.distributions import only_legal


@dataclass(frozen=True, kw_only=True)
class DoubleQLearning(TableLearner):
    """Double Q-learning: is not misled by lucky rewards."""

    tables: ClassVar[int] = 2

    def learner(self, steps: Transition, key: Array) -> Int[Array, "time lane"]:
        return jax.random.bernoulli(key, shape=steps.reward.shape).astype(jnp.int32)

    def targets(self, policy: Policy, steps: Transition, key: Array, clock: Clock) -> Array:
        learner, reached = self.learner(steps, key), policy.states(steps.next_obs)
        choice = only_legal(policy.q[learner, reached], steps.next_obs.legal).argmax(-1)
        return self.bootstrapped(steps, policy.q[1 - learner, reached, choice])

    def learn(
        self, state: State, rollout: Rollout, key: Array, clock: Clock
    ) -> tuple[State, Metrics]:
        steps, policy = rollout.steps, self.policy(state)
        cells = self.cells(state, steps) + self.learner(steps, key) * policy.q[0].size
        return self.update(state, steps, cells, self.targets(policy, steps, key, clock), clock)
