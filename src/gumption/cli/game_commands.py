"""The commands that learn a board game, and play it."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, TextIO

from tyro.conf import Positional, arg

import gumption
from gumption.cli.arguments import (
    Address,
    Command,
    GameName,
    Name,
    NewRun,
    Number,
    RunPath,
    Seconds,
    Which,
)


@dataclass(frozen=True, kw_only=True)
class Selfplay(NewRun):
    """Learn a board game by playing it against itself."""

    game: Annotated[Positional[str], arg(metavar="GAME")]
    """One from `gumption list`, or file.py:Name for your own."""
    games: Annotated[str | None, arg(metavar="PATH", help_behavior_hint="")] = None
    """Imitate these first: a file or a folder of SGF, PGN or lists of moves."""
    steps: Number = None
    """Moves of self-play. Left out, a budget is chosen."""
    time: Seconds = None
    """A wall-clock budget, from start to exit."""
    seeds: Number = None
    """Train this many seeds, counting up from --seed, on all cores."""
    jobs: Number = None
    """Seeds at a time."""
    address: Address = None
    """A Ray cluster to spread seeds over, or auto."""
    eval_episodes: Number = None
    """Games against random play for the final score; 0 plays no match at all. Default: 32."""
    checkpoint_every: Seconds = None
    """Time between checkpoints. Default: 60."""
    tensorboard: bool = False
    """Also write the log as TensorBoard events."""

    def __call__(self) -> Any:
        return gumption.selfplay(**self.keywords())


@dataclass(frozen=True, kw_only=True)
class Play(Command):
    """Play against a self-play run in the terminal, or make it a Go engine."""

    converses: ClassVar[bool] = True

    run: RunPath
    """The run folder."""
    side: Annotated[str, arg(metavar="first|second")] = "first"
    """Yours."""
    simulations: Number = None
    """Positions that it searches for each move. Default: the run's play_simulations."""
    gtp: bool = False
    """Speak the Go Text Protocol on standard input and output."""
    seed: Number = None
    """Fixes the dice."""
    which: Which = "best"
    """The latest policy that was rated, or the latest that was saved."""
    game: GameName = None
    """Your own game again, if it has moved."""
    algo: Name = None
    """Your own algorithm again, as file.py:Name."""

    def __call__(self, output: TextIO) -> Any:
        return gumption.play(
            **self.keywords(), output=output if self.gtp or not self.json else None
        )
