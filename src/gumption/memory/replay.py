"""A ring of recent transitions, sampled as n-step returns."""

from fractions import Fraction
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from gumption.core.observations import empty_obs
from gumption.core.records import Action, Clock, Obs, Transition
from gumption.core.spec import Spec
from gumption.memory.priorities import Priorities
from gumption.ops.returns import n_step_returns


class Batch(NamedTuple):
    """Samples whose target is `reward + discount * value(next_obs)`."""

    obs: Obs
    action: Action
    reward: Float[Array, " batch"]
    discount: Float[Array, " batch"]
    next_obs: Obs
    slot: Int[Array, " batch"]
    priority: Float[Array, " batch"]
    """In proportion to its chance of being drawn."""


class Replay(NamedTuple):
    steps: Transition
    """Raw transitions, with the axes [row, lane]."""
    cursor: Int[Array, ""]
    """The row that is written next."""
    filled: Int[Array, ""]
    priorities: Priorities | None
    """Without them, all slots are equally likely."""

    @classmethod
    def empty(
        cls, spec: Spec, size: int, rollout_steps: int, lanes: int, prioritised: bool = False
    ) -> "Replay":
        # Whole rollouts only, so that a write never wraps and can be done in place.
        rows = -(-size // (rollout_steps * lanes)) * rollout_steps

        def column(*shape: int, dtype: type = bool) -> Array:
            return jnp.zeros((rows, lanes, *shape), dtype)

        obs = jax.tree.map(lambda one: column(*one.shape, dtype=one.dtype), empty_obs(spec))
        action = Action(
            column(len(spec.actions.options), dtype=jnp.int32),
            column(spec.actions.continuous, dtype=jnp.float32),
        )
        reward = column(dtype=jnp.float32)
        steps = Transition(obs, column(), action, reward, obs, column(), column())
        priorities = Priorities.empty(rows * lanes) if prioritised else None
        return cls(steps, jnp.zeros((), jnp.int32), jnp.zeros((), jnp.int32), priorities)

    def add(self, steps: Transition) -> "Replay":
        rows, added = len(self.steps.reward), len(steps.reward)
        stored = jax.tree.map(
            lambda ring, new: jax.lax.dynamic_update_slice_in_dim(ring, new, self.cursor, 0),
            self.steps,
            steps._replace(extras=()),
        )
        if priorities := self.priorities:  # at the top, so that each is soon learned from
            slots = self.cursor * steps.reward.shape[1] + jnp.arange(steps.reward.size)
            priorities = priorities.set(slots, jnp.full(slots.shape, priorities.highest))
        filled = jnp.minimum(self.filled + added, rows)
        return Replay(stored, (self.cursor + added) % rows, filled, priorities)

    def sample(self, key: Array, size: int, n_steps: int, gamma: float) -> Batch:
        """Each return stops at an episode's end or at the newest row."""
        steps, (rows, lanes) = self.steps, self.steps.reward.shape
        if self.priorities:
            slot, priority = self.priorities.draw(key, size)
        else:
            stored = (self.filled * lanes).astype(jnp.uint32)
            slot = (jax.random.bits(key, (size,)) % stored).astype(jnp.int32)
            priority = jnp.ones(size)
        row, lane = slot // lanes, slot % lanes
        window = (row[:, None] + jnp.arange(n_steps)) % rows
        following = (window + 1) % rows
        cut = (following == self.cursor) | steps.first[following, lane[:, None]]
        cut |= steps.truncated[window, lane[:, None]]
        reward, discount, last = n_step_returns(
            steps.reward[window, lane[:, None]], steps.terminated[window, lane[:, None]], cut, gamma
        )
        obs, action = jax.tree.map(lambda ring: ring[row, lane], (steps.obs, steps.action))
        next_obs = jax.tree.map(lambda ring: ring[(row + last) % rows, lane], steps.next_obs)
        return Batch(obs, action, reward, discount, next_obs, slot, priority)


def updates_due(clock: Clock, steps: int, train_every: float, warmup_steps: int) -> Array:
    """How many updates follow a rollout of `steps`. Fractions add up over the iterations."""
    rate = Fraction(steps / train_every).limit_denominator(10_000)
    whole, part = divmod(rate.numerator, rate.denominator)
    phase = (clock.iteration % rate.denominator).astype(jnp.int32)
    due = whole + (phase + 1) * part // rate.denominator - phase * part // rate.denominator
    return jnp.where(clock.steps + steps > warmup_steps, due, 0)
