"""Off-policy Monte Carlo control with weighted importance sampling (Sutton and Barto, section 5.7).

Explore, but learn the values of the greedy policy: weigh each return by how much more likely the
greedy policy was to take the actions that followed. One exploring step voids all before it, so
this learns from the tails of episodes, and slowly where they are long.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gumption.algorithms.choosing import best_of
from gumption.algorithms.tabular.base import Policy, State, taken
from gumption.algorithms.tabular.monte_carlo import MonteCarlo
from gumption.core.records import Clock, Metrics, Rollout, Transition
from gumption.ops.returns import lambda_returns

HEAVIEST = 1e12


def importance(ratios: Float[Array, "time lane"], ended: Array) -> Float[Array, "time lane"]:
    """For each step, the product of the ratios after it in its episode."""

    def step_back(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        ratio, is_end = step
        weight = jnp.where(is_end, 1.0, later)
        return jnp.minimum(weight * ratio, HEAVIEST), weight

    return jax.lax.scan(step_back, jnp.ones_like(ratios[0]), (ratios, ended), reverse=True)[1]


@dataclass(frozen=True, kw_only=True)
class OffPolicyMonteCarlo(MonteCarlo):
    """Off-policy Monte Carlo: the greedy policy's returns, by importance sampling."""

    def targets(self, policy: Policy, steps: Transition, key: Array, clock: Clock) -> Array:
        hidden = self.value(policy, (), steps.next_obs)
        return lambda_returns(steps.reward, hidden, steps.terminated, steps.ended, self.gamma, 1.0)

    def learn(
        self, state: State, rollout: Rollout, key: Array, clock: Clock
    ) -> tuple[State, Metrics]:
        steps, policy = rollout.steps, self.policy(state)
        q, legal = policy.values(steps.obs), steps.obs.legal
        best = best_of(q, legal)
        greedy, exploring = best / best.sum(-1, keepdims=True), self.chances(q, legal, clock)
        ratios = taken(greedy, steps) / jnp.maximum(taken(exploring, steps), 1 / HEAVIEST)
        targets, weights = self.targets(policy, steps, key, clock), importance(ratios, steps.ended)
        return self.update(state, steps, self.cells(state, steps), targets, clock, weights)
