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
            declared = re.search(rb"\bCA\[([\w-]+)\]", content[:2000]) if read is _sgf else None
            encoding = declared[1].decode() if declared else json.detect_encoding(content)
            yield from read(content.decode(encoding, errors="replace"), name, game)
        except (OSError, ValueError, LookupError) as error:
            yield Recorded(name, [], None, str(error))


def _sgf(text: str, name: str, game: Any) -> Iterator[Recorded]:
    from sgfmill import sgf

    if not hasattr(game, "pass_move"):
        raise ValueError("SGF is for Go")
    # At each game's first node, so that one that is cut short spoils no other.
    parts = re.split(r"(?=\(\s*;[^;()]{0,2000}?\b(?:GM|FF|SZ)\[)", text)
    trees = [part for part in parts if re.search(r"\(\s*;", part)] or [text]
    for index, tree in enumerate(trees, 1):
        where = name if len(trees) == 1 else f"{name}, game {index}"
        try:
            record = sgf.Sgf_game.from_bytes(tree.encode(), override_encoding="utf-8")
            yield Recorded(where, _go_moves(record, game.side), _go_score(record, game.komi))
        except ValueError as error:
            yield Recorded(where, [], None, str(error) or "it is not valid SGF")


def _go_score(record: Any, komi: float) -> float | None:
    """A margin is counted again with our komi."""
    root = record.get_root()
    result = root.get("RE").strip().upper() if root.has_property("RE") else ""
    sign = {"B": 1.0, "W": -1.0}.get(result[:1])
    if counted := re.fullmatch(r"[BW]\+([\d.]+)|0|DRAW|JIGO", result):
        theirs = record.get_komi() if root.has_property("KM") else komi
        lead = (sign or 0) * float(counted[1] or 0) + theirs - komi
        return float((lead > 0) - (lead < 0))
    return sign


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
    text = "\n".join(text.splitlines())
    file, index, read = io.StringIO(text), 0, 0
    while (record := chess.pgn.read_game(file, Visitor=Quiet)) is not None:
        moves, fault, index = list(record.mainline_moves()), "", index + 1
        stray, read = _stray_word(text[read : file.tell()]), file.tell()
        if stray:
            fault = stray
        elif record.errors or not all(moves):
            cause = str(record.errors[0]).partition(" in ")[0] if record.errors else "a null move"
            turn = len(moves) if record.errors else list(map(bool, moves)).index(False)
            fault = f"{_move_number(turn)} is wrong ({cause})"
        elif record.board() != chess.Board() or record.board().chess960:
            fault = "it does not begin from the usual position"
        numbers = (
            [] if fault else [number_of(move, turn % 2 == 0) for turn, move in enumerate(moves)]
        )
        yield Recorded(
            f"{name}, game {index}", numbers, RESULTS.get(record.headers["Result"]), fault
        )


def _stray_word(pgn: str) -> str:
    """python-chess passes over what it does not know, and would read Sf3 as the pawn's f3."""
    from chess import SAN_REGEX

    moves = re.sub(r"\{[^}]*\}|(?m:^\s*[\[%].*)|;.*", " ", pgn)
    while (shorter := re.sub(r"\([^()]*\)", " ", moves)) != moves:
        moves = shorter
    words = re.sub(r"\d+\.+|\.\.+|\$\d+|[!?]+|e\.p\.", " ", moves).split()
    for turn, word in enumerate(x for x in words if x not in RESULTS):
        if not (SAN_REGEX.match(word) or re.fullmatch(r"[O0](-[O0]){1,2}[+#]?", word)):
            return f"{_move_number(turn)} is {word!r:.40}, which is not English notation"
    return ""


def _move_number(turn: int) -> str:
    return f"move {turn // 2 + 1} of {('White', 'Black')[turn % 2]}"


def _lists(text: str, name: str, game: Game) -> Iterator[Recorded]:
    """A line for each game. Moves of one character, or of two such as f5, need no spaces."""
    for number, line in enumerate(text.splitlines(), 1):
        words = re.findall(r"[^\s,;\"]+", re.sub(r"\b\d+\.+", " ", line.partition("#")[0]))
        score = RESULTS[words.pop()] if words and words[-1] in RESULTS else None
        if len(words) == 1 and re.fullmatch(r"(?i)([a-z]\d+)+", words[0]):
            words = re.findall(r"\D\d+", words[0])
        elif len(words) == 1 and game.moves < 10:
            words = list(words[0])
        if words:
            yield Recorded(f"{name}, line {number}", words, score)
