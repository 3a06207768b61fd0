"""A game for two players, in which both see everything and one's gain is the other's loss."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from gumption.core.errors import InputError, suggest
from gumption.core.records import AnyArray, Tree

Symmetry = tuple[AnyArray, AnyArray]
"""For each cell of the observation, row by row, the cell that it shows; and the same for moves."""


class Game(ABC):
    """The rules as pure JAX functions of a state, which is any tree of arrays."""

    moves: int
    """How many different moves there are. They are numbered from 0."""
    max_length: int = 500
    """A game that lasts this many moves, rolls included, is a draw."""
    symmetries: Sequence[Symmetry] = ()
    """Other views of a position under which the rules are the same."""
    hidden_information: bool = False
    sides: tuple[str, str] = ("First", "Second")

    @abstractmethod
    def init(self) -> Tree: ...

    @abstractmethod
    def player(self, state: Tree) -> AnyArray:
        """Whose turn it is: 0 or 1. A player may move several times in a row."""

    @abstractmethod
    def legal(self, state: Tree) -> AnyArray:
        """A flag for each move."""

    @abstractmethod
    def step(self, state: Tree, move: AnyArray) -> Tree: ...

    @abstractmethod
    def result(self, state: Tree) -> tuple[AnyArray, AnyArray]:
        """Whether it is over and, if so, player 0's score: 1, 0 for a draw, or -1."""

    @abstractmethod
    def observe(self, state: Tree) -> AnyArray:
        """As the player to move sees it: [height, width, planes], or a row of numbers."""

    def chances(self, state: Tree) -> AnyArray | None:
        """Where dice decide the next move, each one's chance. Where a player does, zeros."""
        return None

    def sensible(self, state: Tree) -> AnyArray | None:
        """The legal moves that are worth the agent's thought, if that is not all of them."""
        return None

    # The rest is not compiled, and gets NumPy arrays.

    def show(self, state: Tree) -> str:
        planes = np.asarray(self.observe(state)).astype(float)
        return str(np.moveaxis(planes, -1, 0) if planes.ndim == 3 else planes)

    def name_of(self, state: Tree, move: int) -> str:
        return str(move)

    def read_move(self, state: Tree, legal: np.ndarray, text: str) -> int:
        """The legal move that a person or a record calls this."""
        names = {self.name_of(state, move): move for move in np.flatnonzero(legal).tolist()}
        by_lower = {name.casefold(): move for name, move in names.items()}
        if (found := names.get(text, by_lower.get(text.casefold()))) is None:
            raise InputError(f"{text!r:.40} is not a legal move here. {suggest('', names):.400}")
        return found

    def foul(self, state: Tree) -> str:
        """Why the move that led here lost at once, where `legal` could not rule it out."""
        return ""

    def ending(self, state: Tree) -> str:
        """What there is to say of a finished game, besides who won."""
        return ""

    def state_of(self, given: Any) -> Tree:
        """From what `policy.act` was given."""
        return given


def square_symmetries(side: int, extra_moves: int = 0) -> list[Symmetry]:
    """The turns and mirror images of a board whose cells are its first moves."""
    cells = np.arange(side * side).reshape(side, side)
    views = [np.rot90(board, turns).ravel() for board in (cells, cells.T) for turns in range(4)]
    return [(view, [*view, *range(cells.size, cells.size + extra_moves)]) for view in views[1:]]
