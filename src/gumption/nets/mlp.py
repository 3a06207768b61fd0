"""The multilayer perceptron."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gumption.nets.dense import dense


class MLP(eqx.Module):
    weights: list[Array]
    biases: list[Array]
    activation: Callable[[Array], Array] = eqx.field(static=True)

    def __init__(
        self,
        sizes: Sequence[int],
        key: Array,
        activation: Callable[[Array], Array] = jax.nn.relu,
        output_gain: float = 1.0,
    ) -> None:
        shapes = list(pairwise(sizes))
        gains = [math.sqrt(2)] * (len(shapes) - 1) + [output_gain]
        # One draw for all layers: each separate one would add to the time spent compiling.
        noise = jax.random.uniform(key, (sum(map(math.prod, shapes)),), minval=-1, maxval=1)
        self.weights = []
        for (inputs, outputs), gain in zip(shapes, gains, strict=True):
            layer, noise = noise[: inputs * outputs], noise[inputs * outputs :]
            self.weights.append(gain * math.sqrt(3 / inputs) * layer.reshape(inputs, outputs))
        self.biases = [jnp.zeros(outputs) for _, outputs in shapes]
        self.activation = activation

    def __call__(self, inputs: Float[Array, "*batch input"]) -> Float[Array, "*batch output"]:
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            inputs = self.activation(dense(inputs, weight) + bias)
        return dense(inputs, self.weights[-1]) + self.biases[-1]

    def rescaled(self, scale: Array, shift: Array) -> "MLP":
        """The network that gives `scale * self(inputs) + shift`."""
        last = (self.weights[-1] * scale, self.biases[-1] * scale + shift)
        return eqx.tree_at(lambda net: (net.weights[-1], net.biases[-1]), self, last)
