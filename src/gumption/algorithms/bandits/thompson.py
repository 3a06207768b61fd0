"""Thompson sampling (Thompson, 1933), and its linear form (Agrawal and Goyal, 2013).

Draw a mean for each arm from what is believed of it, and play the best draw. So each arm is played
as often as it is likely to be the best, which is also called probability matching.
"""

from dataclasses import dataclass
from typing import ClassVar

import jax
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
class Sampler(Bandit):
    search: ClassVar[Search] = {"spread": Around(3)}

    spread: float = setting(1.0, "A factor on the deviation of the draws.", NON_NEGATIVE)

    def scores(self, belief: Belief, key: Array, clock: Clock) -> Array:
        return belief.mean + self.spread * belief.deviation * jax.random.normal(
            key, belief.mean.shape
        )


@dataclass(frozen=True, kw_only=True)
class Thompson(Sampler, CountingBandit):
    """Thompson sampling: each arm as often as it is likely to be best."""


@dataclass(frozen=True, kw_only=True)
class LinearThompson(Sampler, LinearBandit):
    """Linear Thompson sampling: the same, where rewards are linear in the observation."""

    num_envs: int = changed(LinearBandit, "num_envs", LinearBandit.num_envs)
