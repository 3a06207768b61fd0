"""The policy that `solve` works out. It is only played, and learns nothing."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from gumption.algorithms.choosing import as_action
from gumption.algorithms.tabular.base import TableAgent
from gumption.algorithms.tabular.table import States, count_states
from gumption.core.errors import InputError
from gumption.core.records import Action, AnyArray, Clock, Metrics, Obs, Rollout, Tree
from gumption.core.settings import (
    NON_NEGATIVE,
    UNIT,
    setting,
)
from gumption.core.spec import Spec
from gumption.ops.distributions import only_legal, pick


class Policy(NamedTuple):
    """With a horizon there is a table for each step, and else only one."""

    states: States
    values: Float[AnyArray, "step state"]
    q: Float[AnyArray, "step state action"]
    choices: Int[AnyArray, "step state"]
    """Kept apart, since float32 values can tie where the exact ones do not."""
    chances: Float[AnyArray, "state action"] | None
    """In their place, for a policy that acts at random."""


@dataclass(frozen=True, kw_only=True)
class Solved(TableAgent):
    """Exact values and a policy, from a known model."""

    method: str = setting(
        "value-iteration",
        "How it was solved.",
        ("value-iteration", "policy-iteration", "policy-evaluation"),
    )
    gamma: float = setting(0.99, "Discount per step.", UNIT)
    horizon: int = setting(0, "Steps in an episode, if they are limited.", NON_NEGATIVE)
    random: bool = setting(False, "Whether it draws its actions.")

    def init(self, spec: Spec, key: Array) -> Policy:
        q = jnp.zeros((self.horizon or 1, count_states(spec), spec.actions.options[0]))
        choices, chances = q[..., 0].astype(jnp.int32), q[0] if self.random else None
        return Policy(States.of(spec), q[..., 0], q, choices, chances)

    def policy(self, state: Policy) -> Policy:
        return state

    def initial_carry(self, spec: Spec, lanes: int) -> Array | None:
        return jnp.zeros(lanes, jnp.int32) if self.horizon else None

    def act(
        self, policy: Policy, carry: Tree, obs: Obs, key: Array, clock: Clock, explore: bool
    ) -> tuple[Tree, Action, Tree]:
        place, q = self._place(policy, carry, obs), self.q_values(policy, carry, obs)
        if policy.chances is None:
            choice = policy.choices[place]
            choice = jnp.where(pick(q, choice) > -jnp.inf, choice, q.argmax(-1))
        else:
            logits = jnp.log(policy.chances[place[1]] + 1e-30)
            choice = jax.random.categorical(key, only_legal(logits, q > -jnp.inf))
        later = jnp.minimum(carry + 1, self.horizon - 1) if self.horizon else None
        return later, as_action(choice), ()

    def q_values(self, policy: Policy, carry: Tree, obs: Obs) -> Array:
        q = policy.q[self._place(policy, carry, obs)]
        return q if obs.legal is None else jnp.where(obs.legal, q, -jnp.inf)

    def value(self, policy: Policy, carry: Tree, obs: Obs) -> Array:
        return policy.values[self._place(policy, carry, obs)]

    def learn(
        self, state: Tree, rollout: Rollout, key: Array, clock: Clock
    ) -> tuple[Tree, Metrics]:
        raise InputError(
            "That run was solved exactly, so there is nothing to train on. To learn its values "
            "from experience, give --algo td0."
        )

    def _place(self, policy: Policy, carry: Tree, obs: Obs) -> tuple[Any, Array]:
        return carry if self.horizon else 0, policy.states(obs)
