"""Upper confidence bounds: UCB (Auer et al., 2002), and LinUCB (Li et al., 2010, arXiv:1003.0146).

Play the arm that could plausibly be best. Either it is, or its bound comes down.
"""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array

from gumption.algorithms.bandits.base import Bandit, Belief, CountingBandit, LinearBandit
from gumption.core.records import Clock
from gumption.core.search import Around, Search
from gumption.core.settings import (
    NON_NEGATIVE,
    changed,
    setting,
)


@dataclass(frozen=True, kw_only=True)
class Optimist(Bandit):
    search: ClassVar[Search] = {"optimism": Around(4)}

    optimism: float = setting(1.0, "A factor on the width of the bounds.", NON_NEGATIVE)

    def scores(self, belief: Belief, key: Array, clock: Clock) -> Array:
        steps = jnp.minimum(clock.steps, 1e12)
        return belief.mean + self.optimism * jnp.sqrt(2 * jnp.log(steps + 2)) * belief.deviation


@dataclass(frozen=True, kw_only=True)
class UCB(Optimist, CountingBandit):
    """The UCB bandit: the arm that could be best."""


@dataclass(frozen=True, kw_only=True)
class LinUCB(Optimist, LinearBandit):
    """LinUCB: the same, where rewards are linear in the observation."""

    num_envs: int = changed(LinearBandit, "num_envs", LinearBandit.num_envs)
    optimism: float = changed(Optimist, "optimism", 0.5)
