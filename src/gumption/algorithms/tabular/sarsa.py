"""SARSA (Rummery and Niranjan, 1994).

Move each action's value towards its reward plus the value of the action that was taken next. So
it learns what exploring costs, and keeps away from where a random step would be dear.
"""

from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array

from gumption.algorithms.choosing import best_of
from gumption.algorithms.tabular.base import Policy, TableLearner
from gumption.core.records import Clock, Transition
from gumption.ops.distributions import pick


@dataclass(frozen=True, kw_only=True)
class Sarsa(TableLearner):
    """SARSA: the best policy among those that go on exploring."""

    def targets(self, policy: Policy, steps: Transition, key: Array, clock: Clock) -> Array:
        q, legal = policy.values(steps.next_obs), steps.next_obs.legal
        # Where the rollout or a time limit hides the next action, one is drawn as it would be.
        drawn = self.explore(best_of(q, legal), legal, key, clock)
        hidden = steps.ended.at[-1].set(True)
        following = jnp.where(hidden, drawn, jnp.roll(steps.action.choices[..., 0], -1, axis=0))
        return self.bootstrapped(steps, pick(q, following))
