"""Networks that give a policy or a value from an encoded observation."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from gumption.core.actions import ActionCodec
from gumption.nets.mlp import MLP
from gumption.ops.distributions import ActionDistribution, Choices, Gaussian
from gumption.ops.statistics import Moments


class Actor(eqx.Module):
    """A stochastic policy for any action space. It starts out close to uniform."""

    body: MLP
    log_std: Array
    options: tuple[int, ...] = eqx.field(static=True)

    def __init__(
        self, width: int, hidden: tuple[int, ...], actions: ActionCodec, std: float, key: Array
    ) -> None:
        outputs = sum(actions.options) + actions.continuous
        self.body = MLP([width, *hidden, outputs], key, jnp.tanh, output_gain=0.01)
        self.log_std = jnp.full(actions.continuous, jnp.log(std), jnp.float32)
        self.options = actions.options

    def __call__(self, inputs: Array, legal: Array | None) -> ActionDistribution:
        logits, mean = jnp.split(self.body(inputs), [sum(self.options)], axis=-1)
        return ActionDistribution(
            Choices.of(logits, self.options, legal), Gaussian(mean, self.log_std)
        )

    def probabilities(self, inputs: Array, legal: Array | None) -> Float[Array, "*batch option"]:
        """The chance of every option of every choice, side by side."""
        table = jnp.exp(self(inputs, legal).choices.log_probs)
        parts = [table[..., index, :count] for index, count in enumerate(self.options)]
        return jnp.concatenate([table[..., :0, 0], *parts], axis=-1)


def rescale_critic(critic: MLP, old: Moments, new: Moments) -> MLP:
    """Keep a critic's values as they are while its units change (PopArt; van Hasselt, 2016)."""
    shift = jnp.where(old.samples > 0, new.standardise(old.mean), 0.0)
    return critic.rescaled(old.std / new.std, shift)
