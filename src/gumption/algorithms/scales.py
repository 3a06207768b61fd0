"""The units that the value-learning methods work in, whatever the environment's are."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from gumption.core.records import Transition
from gumption.core.spec import Spec
from gumption.nets.encoder import Encoder
from gumption.ops.statistics import Moments, ReturnScale

# Rewards whose mean is this many deviations from zero are measured from their mean.
FAR_FROM_ZERO = 10.0


class Scales(NamedTuple):
    """A network's output q stands for the value `origin + unit * q`."""

    encoder: Encoder
    unit: Array
    origin: Array

    def reward(self, reward: Array, discount: Array) -> Array:
        """What to add to `discount * q`. Any origin leaves the best policy as it is."""
        return (reward - (1 - discount) * self.origin) / self.unit

    def value(self, q: Array) -> Array:
        return self.origin + self.unit * q


class Gauge(NamedTuple):
    """The running statistics from which scales are read."""

    encoder: Encoder
    returns: ReturnScale
    early: Moments
    """Of the reward and the discount, while the origin could still move."""
    origin: Array

    @classmethod
    def empty(cls, spec: Spec, lanes: int) -> "Gauge":
        encoder = Encoder.of(spec.observation)
        return cls(encoder, ReturnScale.empty(lanes), Moments.empty(2), jnp.zeros(()))

    @property
    def scales(self) -> Scales:
        return Scales(self.encoder, self.returns.unit, self.origin)

    def adopt(self, scales: Scales) -> "Gauge":
        returns = self.returns.at_least(scales.unit)
        return self._replace(encoder=scales.encoder, returns=returns, origin=scales.origin)

    def observe(self, steps: Transition, gamma: float, settling: ArrayLike) -> "Gauge":
        """The origin may move only while `settling`, since that changes what all values mean."""
        discount = jnp.where(steps.terminated, 0.0, gamma)
        early = self.early.add(jnp.stack([steps.reward.ravel(), discount.ravel()], axis=-1))
        (reward, lasting), (spread, ending) = early.mean, jnp.sqrt(early.variance)
        far = (spread > 0) & (jnp.abs(reward) > FAR_FROM_ZERO * spread)
        origin = jnp.where(far, reward / jnp.maximum(1 - lasting, 1e-3), 0.0)
        origin = jnp.where(settling, origin, self.origin)

        returns = self.returns.add(steps.reward - (1 - discount) * origin, steps.first, gamma)
        afresh = ReturnScale.empty(len(returns.traces)).at_least(spread + jnp.abs(origin) * ending)
        returns = jax.tree.map(lambda *pair: jnp.where(settling & far, *pair), afresh, returns)
        return Gauge(self.encoder.observe(steps.obs), returns, early, origin)
