"""Perceptrons with normalised layers, whose weights are kept at unit length.

Normalisation makes a layer's output independent of the length of its weights. Left alone they
would grow, and the effective learning rate would fall (Lyle et al., 2024, arXiv:2407.01800).
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gumption.nets.dense import dense
from gumption.nets.mlp import draw_layers, layer_norm

EPSILON = 1e-5


class NormalizedMLP(eqx.Module):
    """Each hidden layer is dense, then layer-normalised, scaled and shifted, and then ReLU."""

    weights: list[Array]
    biases: list[Array]
    gains: list[Array]

    def __init__(self, sizes: Sequence[int], key: Array, output_gain: float = 1.0) -> None:
        gains = [1.0] * (len(sizes) - 2) + [output_gain]
        shapes = list(pairwise([sizes[0] + 1, *sizes[1:]]))
        self.weights, self.biases = draw_layers(shapes, gains, key)
        self.gains = [jnp.ones(size) for size in sizes[1:-1]]

    def __call__(self, inputs: Float[Array, "*batch input"]) -> Float[Array, "*batch output"]:
        for layer in range(len(self.gains)):
            inputs = self.activation(layer, self.normalized(layer, self.linear(layer, inputs)))
        return self.output(inputs)

    def linear(self, layer: int, inputs: Array) -> Array:
        """The first layer has a bias, or layer normalisation would erase the input's length."""
        weight = self.weights[layer]
        return dense(inputs, weight) if layer else dense(inputs, weight[1:]) + weight[0]

    def normalized(self, layer: int, features: Array) -> Array:
        return layer_norm(features)

    def activation(self, layer: int, normalized: Array) -> Array:
        return jax.nn.relu(normalized * self.gains[layer] + self.biases[layer])

    def output(self, features: Array) -> Array:
        return self.linear(len(self.gains), features) + self.biases[-1]

    def projected(self) -> Self:
        """The same function, with hidden weights of unit length."""
        hidden = [
            weight * jax.lax.rsqrt(self.squared_length(weight)) for weight in self.weights[:-1]
        ]
        return eqx.tree_at(lambda net: net.weights, self, [*hidden, self.weights[-1]])

    def squared_length(self, weight: Array) -> Array:
        """Layer normalisation cancels only a factor that all of a layer's units share."""
        return jnp.mean(jnp.sum(weight**2, axis=0))


class BatchNormMLP(NormalizedMLP):
    """With batch normalisation. A call uses the statistics of the batch that it last measured."""

    means: list[Array]
    inverse_stds: list[Array]

    def __init__(self, sizes: Sequence[int], key: Array, output_gain: float = 1.0) -> None:
        super().__init__(sizes, key, output_gain)
        self.means = [jnp.zeros(size) for size in sizes[1:-1]]
        self.inverse_stds = [jnp.ones(size) for size in sizes[1:-1]]

    def normalized(self, layer: int, features: Array) -> Array:
        return (features - self.means[layer]) * self.inverse_stds[layer]

    def squared_length(self, weight: Array) -> Array:
        return jnp.sum(weight**2, axis=0)

    def measure(self, inputs: Float[Array, "batch input"]) -> tuple[Array, Self]:
        """The outputs under this batch's own statistics, and the network that keeps those."""
        means, inverse_stds = [], []
        for layer in range(len(self.gains)):
            features = self.linear(layer, inputs)
            means.append(features.mean(0))
            centred = features - means[-1]
            inverse_stds.append(jax.lax.rsqrt(jnp.mean(centred**2, axis=0) + EPSILON))
            inputs = self.activation(layer, centred * inverse_stds[-1])
        kept = eqx.tree_at(lambda net: (net.means, net.inverse_stds), self, (means, inverse_stds))
        return self.output(inputs), kept
