"""Draws replay slots in proportion to their priorities, through a tree of sums."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

BRANCHES = 16


class Priorities(NamedTuple):
    levels: list[Float[Array, "node branch"]]
    """From the root down. The last holds the slots, with zero for an empty one."""
    highest: Float[Array, ""]

    @classmethod
    def empty(cls, slots: int) -> "Priorities":
        levels: list[Array] = []
        while not levels or slots > 1:
            slots = -(-slots // BRANCHES)
            levels.insert(0, jnp.zeros((slots, BRANCHES)))
        return cls(levels, jnp.ones(()))

    def set(self, slots: Int[Array, " n"], priorities: Float[Array, " n"]) -> "Priorities":
        """Each sum is taken afresh from its branches, so that rounding errors never pile up."""
        levels, values = [], priorities
        for level in reversed(self.levels):
            slots, branch = jnp.divmod(slots, BRANCHES)
            levels.append(level.at[slots, branch].set(values))
            values = levels[-1][slots].sum(-1)
        return Priorities(levels[::-1], jnp.maximum(self.highest, priorities.max()))

    def of(self, slots: Int[Array, " n"]) -> Float[Array, " n"]:
        return self.levels[-1][slots // BRANCHES, slots % BRANCHES]

    def draw(self, key: Array, size: int) -> Int[Array, " size"]:
        slots, branch = jnp.zeros(size, jnp.int32), jnp.arange(BRANCHES)
        spins = jax.random.uniform(key, (len(self.levels), size, 1))
        for level, spin in zip(self.levels, spins, strict=True):
            sums = level[slots]
            before = sums @ (branch[:, None] < branch)
            # The last branch that starts at or before the spin, among those that hold anything.
            reached = (before <= spin * sums.sum(-1, keepdims=True)) & (sums > 0)
            slots = slots * BRANCHES + jnp.where(reached, branch, 0).max(-1)
        return slots
