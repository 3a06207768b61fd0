"""ε-greedy: play the arm with the best mean so far, but now and then any arm.

It goes on paying for arms that are known to be bad, so its regret grows in a straight line.
"""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

from gumption.algorithms.bandits.base import Belief, CountingBandit
from gumption.core.records import Clock
from gumption.core.search import Around, Search
from gumption.core.settings import (
    UNIT,
    setting,
)


@dataclass(frozen=True, kw_only=True)
class EpsilonGreedy(CountingBandit):
    """The ε-greedy bandit: the best arm so far, and now and then any."""

    search: ClassVar[Search] = {"epsilon": Around(10)}

    epsilon: float = setting(0.1, "Share of random pulls.", UNIT)

    def scores(self, belief: Belief, key: Array, clock: Clock) -> Array:
        at_random = jax.random.uniform(key, (len(belief.mean), 1)) < self.epsilon
        return jnp.where(at_random, 0.0, belief.mean)
