"""Reads recorded games: SGF for Go, PGN for chess, and lists of moves for any game."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from gumption.core.errors import InputError
from gumption.core.game import Game

RESULTS = {"1-0": 1.0, "0-1": -1.0, "1/2-1/2": 0.0, "½-½": 0.0, "*": None}
SUFFIXES = (".sgf", ".pgn", ".txt", ".csv")
LARGEST_BYTES = 1 << 30


class Recorded(NamedTuple):
    where: str
    moves: list[int] | list[str]
    """As numbers, or as text that only the position can make sense of."""
    score: float | None
    """For the side that began."""
    fault: str = ""


def read_records(path: Path, game: Game) -> Iterator[Recorded]:
    """From a file, or from all the files in and under a folder."""
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. Check the path of --games.")
    found = (x for x in path.rglob("[!.]*") if x.suffix.lower() in SUFFIXES and x.is_file())
    for file in sorted(found) if path.is_dir() else [path]:
        name = str(file.relative_to(path)) if path.is_dir() else file.name
        read = {".sgf": _sgf, ".pgn": _pgn}.get(file.suffix.lower(), _lists)
        try:
            if file.stat().st_size > LARGEST_BYTES:
                raise ValueError("it is over 1 GB, the limit for a file of games")
            content = file.read_bytes()
            text = content.decode(json.detect_encoding(content), errors="replace")
            yield from read(text, name, game)
        except (OSError, ValueError) as error:
            yield Recorded(name, [], None, str(error))


def _sgf(text: str, name: str, game: Any) -> Iterator[Recorded]:
    from sgfmill import sgf, sgf_grammar

    if not hasattr(game, "pass_move"):
        raise ValueError("SGF is for Go")
    trees = sgf_grammar.parse_sgf_collection(text.encode())
    for index, tree in enumerate(trees, 1):
        where = name if len(trees) == 1 else f"{name}, game {index}"
        try:
            record = sgf.Sgf_game.from_coarse_game_tree(tree, override_encoding="utf-8")
            score = {"b": 1.0, "w": -1.0}.get((record.get_winner() or "").lower())
            yield Recorded(where, _go_moves(record, game.side), score)
        except ValueError as error:
            yield Recorded(where, [], None, str(error) or "it is not valid SGF")


def _go_moves(record: Any, side: int) -> list[int]:
    if (size := record.get_size()) != side:
        raise ValueError(f"its board is {size} × {size}, not {side} × {side}")
    moves: list[int] = []
    for node in record.get_main_sequence():
        if node.has_setup_stones():
            raise ValueError(f"it has handicap or other set stones before move {len(moves) + 1}")
        try:
            colour, point = node.get_move()
        except ValueError:
            raise ValueError(f"move {len(moves) + 1} is off the board") from None
        if colour is None:
            continue
        if colour != "bw"[len(moves) % 2]:
            raise ValueError(f"move {len(moves) + 1} is out of turn")
        moves.append(side * side if point is None else (side - 1 - point[0]) * side + point[1])
    return moves


def _pgn(text: str, name: str, game: Any) -> Iterator[Recorded]:
    import chess.pgn

    from gumption.games.chess import Chess, number_of

    class Quiet(chess.pgn.GameBuilder[chess.pgn.Game]):
        def handle_error(self, error: Exception) -> None:
            self.game.errors.append(error)

        def begin_variation(self) -> Any:
            return chess.pgn.SKIP

        def end_variation(self) -> None:
            pass

    if not isinstance(game, Chess):
        raise ValueError("PGN is for chess")
    file, index = io.StringIO(text, newline=None), 0
    while (record := chess.pgn.read_game(file, Visitor=Quiet)) is not None:
        moves, fault, index = list(record.mainline_moves()), "", index + 1
        if record.errors or not all(moves):
            cause = str(record.errors[0]).partition(" in ")[0] if record.errors else "a null move"
            turn = len(moves) if record.errors else list(map(bool, moves)).index(False)
            fault = f"move {turn // 2 + 1} of {('White', 'Black')[turn % 2]} is wrong ({cause})"
        elif record.board() != chess.Board() or record.board().chess960:
            fault = "it does not begin from the usual position"
        numbers = (
            [] if fault else [number_of(move, turn % 2 == 0) for turn, move in enumerate(moves)]
        )
        yield Recorded(
            f"{name}, game {index}", numbers, RESULTS.get(record.headers["Result"]), fault
        )


def _lists(text: str, name: str, game: Game) -> Iterator[Recorded]:
    """A line for each game. Moves of one character, or of two such as f5, need no spaces."""
    for number, line in enumerate(text.splitlines(), 1):
        words = [
            x
            for x in re.split(r"[\s,;\"]+", line.partition("#")[0])
            if not re.fullmatch(r"(\d+\.+)?", x)
        ]
        score = RESULTS[words.pop()] if words and words[-1] in RESULTS else None
        if len(words) == 1 and re.fullmatch(r"(?i)([a-z]\d+)+", words[0]):
            words = re.findall(r"\D\d+", words[0])
        elif len(words) == 1 and game.moves < 10:
            words = list(words[0])
        if words:
            yield Recorded(f"{name}, line {number}", words, score)
