"""An ensemble of networks that each give a Gaussian over what a step leads to (Chua et al., 2018).

Its members agree where there is data and differ where there is none.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gumption.nets.mlp import MLP
from gumption.ops.preferences import preference_loss
from gumption.ops.statistics import CLIP, Moments


class Forecast(NamedTuple):
    change: Float[Array, "member batch size"]
    reward: Float[Array, "member batch"]
    ending: Float[Array, "member batch"]
    """The chance of a true end."""


class Dynamics(NamedTuple):
    members: MLP
    """Every leaf starts with an axis of members."""
    inputs: Moments
    outcomes: Moments
    """Of the change in the observation, and then the reward."""

    @classmethod
    def new(
        cls, size: int, actions: int, hidden: tuple[int, ...], count: int, key: Array
    ) -> "Dynamics":
        sizes = [size + actions, *hidden, 2 * (size + 1) + 1]
        members = jax.vmap(lambda key: MLP(sizes, key, jax.nn.silu, 0.1))(
            jax.random.split(key, count)
        )
        return cls(members, Moments.empty(size + actions), Moments.empty(size + 1))

    def heads(self, inputs: Float[Array, "member batch input"]) -> tuple[Array, Array, Array]:
        """In standard units: the mean, the log deviation, and the log odds of an end."""
        scaled = jnp.clip(self.inputs.standardise(inputs), -CLIP, CLIP)
        outputs = jax.vmap(MLP.__call__)(self.members, scaled)
        mean, spread = jnp.split(outputs[..., :-1], 2, axis=-1)
        return mean, 8 * jax.nn.sigmoid(spread + 1) - 7, outputs[..., -1] - 4

    def forecast(self, inputs: Array, noise: Array | float = 0.0) -> Forecast:
        mean, log_std, odds = self.heads(inputs)
        # What has never varied is not made to.
        spread = jnp.sqrt(self.outcomes.variance)
        outcome = self.outcomes.mean + spread * jnp.clip(
            mean + noise * jnp.exp(log_std), -CLIP, CLIP
        )
        reward = self.outcomes.mean[-1] + spread[-1] * jnp.clip(mean[..., -1], -5 * CLIP, 5 * CLIP)
        return Forecast(outcome[..., :-1], reward, jax.nn.sigmoid(odds))

    def loss(self, inputs: Array, outcomes: Array, ended: Array) -> tuple[Array, Array]:
        """Also the squared error. Means are fitted by that, or hard steps would be given up on."""
        mean, log_std, odds = self.heads(inputs)
        errors = (mean - self.outcomes.standardise(outcomes)) ** 2
        surprise = 0.5 * jax.lax.stop_gradient(errors) * jnp.exp(-2 * log_std) + log_std
        loss = errors.mean() + 0.01 * surprise.mean() + preference_loss(odds, ended).mean()
        return loss, errors.mean()
