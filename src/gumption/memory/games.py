"""Positions to learn from: those of recent self-play, or of recorded games."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from gumption.core.game import Game
from gumption.core.records import AnyArray, Ring
from gumption.ops.returns import lambda_returns

NO_OPTION = -1


class Examples(NamedTuple):
    board: AnyArray
    policy: AnyArray
    """NO_OPTION for a move that was none. All zeros where there is no policy to learn."""
    value: AnyArray
    """For the player to move. NaN where it is not known."""

    @classmethod
    def blank(cls, game: Game, *batch: int) -> "Examples":
        board = jax.eval_shape(lambda: jnp.asarray(game.observe(game.init())))
        policy = jnp.zeros((*batch, game.moves), jnp.float16)
        return cls(jnp.zeros((*batch, *board.shape), board.dtype), policy, jnp.zeros(batch))

    def turned(self, game: Game, key: Array) -> "Examples":
        """Each under a random one of the game's symmetries."""
        if not game.symmetries:
            return self
        cells, moves = (
            jnp.asarray(np.array([range(len(views[0])), *views]))
            for views in zip(*game.symmetries, strict=True)
        )
        view = jax.random.randint(key, self.value.shape, 0, len(cells))
        rows = jnp.arange(len(view))[:, None]
        board = self.board.reshape(len(view), cells.shape[1], -1)[rows, cells[view]]
        return Examples(board.reshape(self.board.shape), self.policy[rows, moves[view]], self.value)


class Played(NamedTuple):
    """A move of self-play. Its example's value is the search's."""

    example: Examples
    sign: Array
    score: Array
    """Player 0's, if this move ended the game."""
    ended: Array
    strayed: Array
    """Whether a random move took the search's place, so that what followed says nothing."""

    @classmethod
    def blank(cls, game: Game, *batch: int) -> "Played":
        number, flag = jnp.zeros(batch), jnp.zeros(batch, bool)
        return cls(Examples.blank(game, *batch), number, number, flag, flag)


def add_games(ring: Ring, new: Played) -> Ring:
    """The axes are [time, lane], and the ring holds whole rollouts."""
    rows = jax.tree.map(
        lambda old, part: jax.lax.dynamic_update_slice_in_dim(old, part, ring.cursor, 0),
        ring.rows,
        new,
    )
    return ring.advanced(rows, len(new.sign))


def value_targets(ring: Ring, lam: float) -> Array:
    """λ-returns through the searches' values to the result, or to the newest move."""
    rows: Played = ring.rows
    sign, score, ended, strayed, value = (
        jnp.roll(each, -ring.cursor, axis=0) for each in (*rows[1:], rows.example.value)
    )
    own = sign * value
    following = jnp.where(strayed, own, jnp.concatenate([own[1:], own[-1:]]))
    counts = ended & ~strayed
    returns = lambda_returns(score * counts, following, counts, ended | strayed, 1.0, lam)
    return jnp.roll(sign * returns, ring.cursor, axis=0)


def recent_examples(ring: Ring, targets: Array, key: Array, size: int, share: float) -> Examples:
    """From the latest `share` of all that was played, since early games teach little later on."""
    rows, lanes = targets.shape
    played = ring.laps.astype(jnp.float32) * rows + ring.cursor
    window = jnp.minimum(jnp.minimum(played, rows), jnp.maximum(share * played, 128)).astype(int)
    back, lane = jnp.divmod(jax.random.randint(key, (size,), 0, window * lanes), lanes)
    row = (ring.cursor - 1 - back) % rows
    drawn = jax.tree.map(lambda leaf: leaf[row, lane], ring.rows.example)
    return drawn._replace(value=targets[row, lane])
