"""A residual network that gives a board position's policy and value."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gumption.nets.conv import convolve
from gumption.nets.dense import dense
from gumption.nets.mlp import draw_layers

HEAD_PLANES, HEAD_WIDTH = 4, 96
FLAT_FACTOR = 6
"""With no board to share weights over, layers are this many times as wide."""


class BoardNet(eqx.Module):
    """Each block also hears the mean of the whole board, as in KataGo (Wu, 2019)."""

    weights: list[Array]
    biases: list[Array]
    blocks: int = eqx.field(static=True)
    on_cells: bool = eqx.field(static=True)
    """Whether there is a move for each cell, which that cell's features then have a say in."""

    def __init__(
        self, shape: tuple[int, ...], moves: int, channels: int, blocks: int, key: Array
    ) -> None:
        is_board = len(shape) == 3
        cells, reach = (shape[0] * shape[1], 9) if is_board else (1, 1)
        width, planes = (
            (channels, HEAD_PLANES) if is_board else (FLAT_FACTOR * channels, HEAD_WIDTH)
        )
        self.blocks, self.on_cells = blocks, is_board and moves - cells in (0, 1)
        inputs = shape[-1] + 1 if is_board else math.prod(shape)
        block = [
            ((reach * width, width), 2**0.5),
            ((width, width), 0.5),
            ((reach * width, width), 0.3),
        ]
        heads = [
            ((width, planes + 1), 1.0),
            ((cells * planes + width, HEAD_WIDTH), 2**0.5),
            ((HEAD_WIDTH, moves + 1), 0.05),
        ]
        shapes, gains = zip(((reach * inputs, width), 2**0.5), *block * blocks, *heads, strict=True)
        self.weights, self.biases = draw_layers(list(shapes), list(gains), key)

    def __call__(self, boards: Array) -> tuple[Float[Array, "batch move"], Float[Array, " batch"]]:
        layers, is_board = zip(self.weights, self.biases, strict=True), boards.ndim == 4

        def linear(inputs: Array) -> Array:
            weight, bias = next(layers)
            return dense(inputs, weight) + bias

        def around(inputs: Array) -> Array:
            if not is_board:
                return linear(inputs)
            weight, bias = next(layers)
            padded = jnp.pad(inputs, [(0, 0), (1, 1), (1, 1), (0, 0)])
            return convolve(padded, weight.reshape(3, 3, inputs.shape[-1], -1), small=True) + bias

        boards, batch = boards.astype(jnp.float32), len(boards)
        if is_board:  # a plane of ones, against which the padding marks the edge
            boards = jnp.concatenate([boards, jnp.ones((*boards.shape[:3], 1))], axis=-1)
        path = around(boards if is_board else boards.reshape(batch, 1, 1, -1))
        for _ in range(self.blocks):
            inside = around(active := jax.nn.relu(path))
            whole = linear(active.mean((1, 2), keepdims=True))
            path += around(jax.nn.relu(inside + whole))
        planes = linear(active := jax.nn.relu(path))
        summary = [jax.nn.relu(planes[..., 1:]).reshape(batch, -1), active.mean((1, 2))]
        outputs = linear(jax.nn.relu(linear(jnp.concatenate(summary, axis=-1))))
        logits, own = outputs[:, 1:], planes[..., 0].reshape(batch, -1)
        if self.on_cells:
            logits += jnp.pad(own, [(0, 0), (0, logits.shape[1] - own.shape[1])])
        return logits, jnp.tanh(outputs[:, 0])
