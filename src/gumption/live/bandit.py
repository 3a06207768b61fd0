"""The object that a web server holds, in place of an A/B test."""

import csv
import io
import json
import math
import os
import re
import sqlite3
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from gumption.core.errors import InputError, suggest
from gumption.core.files import drafting
from gumption.core.regression import Fit, Sums
from gumption.core.settings import NON_NEGATIVE, RATE, read_float, read_int
from gumption.live.chances import METHODS, chances
from gumption.live.contexts import LOG_COLUMNS, Layout, finite, read_context
from gumption.live.store import Store

MOST_ARMS, RIDGE, STALEST = 1000, 1.0, 1.02
EXPLORED = 0.05
"""The share of decisions that the floor spreads over the arms, unless a floor is given."""
EXPIRED_AT_ONCE, ROWS_AT_ONCE = 4, 5000
USUAL = {"method": "thompson", "floor": None, "missing_reward": None, "wait": 600.0}

Arm = str | int


class Decision(NamedTuple):
    arm: Arm
    propensity: float
    """The chance with which it was drawn."""
    id: str


class Bandit:
    """Chooses among arms, and learns from rewards that come back. All of it is in one file.

    Arms that the file lacks are added. Options that are given are stored, for every process.
    `floor` is the least chance of any arm. A decision that gets no reward within `wait` seconds
    counts as `missing_reward` or, without that, is not learned from.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        arms: Iterable[Arm] = (),
        *,
        method: str | None = None,
        floor: float | None = None,
        missing_reward: float | None = None,
        wait: float | None = None,
        seed: int | None = None,
    ) -> None:
        if isinstance(arms, str | int):
            raise InputError(f"arms is a list of names, not {arms!r:.80}.")
        if method not in (None, *METHODS):
            raise InputError(f"There is no method {method!r}. {suggest(str(method), METHODS)}")
        given = {
            "method": method,
            "floor": floor if floor is None else read_float("floor", floor, RATE),
            "missing_reward": None
            if missing_reward is None
            else finite(missing_reward, "missing_reward must be"),
            "wait": None if wait is None else read_float("wait", wait, NON_NEGATIVE),
        }
        labels, self.path = list(map(_label, arms)), Path(path).expanduser().resolve()
        if not (labels or self.path.exists()):
            raise InputError(f"There is no bandit in {self.path}. Give its arms to make one.")
        self._seed = None if seed is None else read_int("seed", seed, NON_NEGATIVE)
        self._store = Store(self.path)
        self._fitted: tuple[Layout, list[int], Fit] | None = None
        with self._store.transaction() as database:
            for name, value in given.items():
                if value is not None:
                    _note(database, name, value)
            _add_arms(database, labels)

    @property
    def arms(self) -> list[Arm]:
        return [
            json.loads(label)
            for (label,) in self._store.read("SELECT label FROM arms ORDER BY number")
        ]

    def add_arm(self, arm: Arm) -> None:
        """One that is there already stays as it is."""
        with self._store.transaction() as database:
            _add_arms(database, [_label(arm)])

    def choose(self, context: Any = None) -> Decision:
        """`context` is a row of numbers, or a dict of numbers and words. Its names never change."""
        context, name, now = read_context(context), uuid.uuid4().hex, time.time()
        with self._store.transaction(durable=False) as database:
            facts = _facts(database)
            earlier = _layout(facts)
            layout = earlier.with_words_of(context) if earlier else Layout.of(context)
            if layout != earlier:
                _note(database, "features", layout.features)
            if facts["missing_reward"] is not None:
                _count_those_due(database, layout, facts, now)
            arms = database.execute("SELECT label, version FROM arms ORDER BY number").fetchall()
            fit = self._fit(database, layout, [version for _, version in arms])
            (made,) = database.execute("SELECT coalesce(max(number), 0) FROM decisions").fetchone()
            # From the file and not from this process, whose forks would all draw alike.
            rng = np.random.default_rng(None if self._seed is None else [self._seed, made])
            floor = facts["floor"] or EXPLORED / len(arms)
            odds = chances(facts["method"], fit, layout.row(context), floor, rng)
            arm = int(rng.choice(len(arms), p=odds))
            row = name, now, json.dumps(context), arm, float(odds[arm])
            database.execute("INSERT INTO decisions VALUES (NULL, ?, ?, ?, ?, ?, NULL, NULL)", row)
        return Decision(json.loads(arms[arm][0]), row[-1], name)

    def update(self, id: str, reward: float) -> bool:
        """The reward is on disk once this returns. Only the first counts, and gives True."""
        reward = finite(reward, "A reward must be")
        with self._store.transaction() as database:
            query = "SELECT reward, counted FROM decisions WHERE id = ?"
            if not (found := database.execute(query, (str(id),)).fetchone()):
                raise InputError(f"No decision has the id {id!r:.80}. Give one that choose gave.")
            if found[0] is not None:
                return False
            database.execute("UPDATE decisions SET reward = ? WHERE id = ?", (reward, str(id)))
            # Where silence counts only after a wait, so must a reward, or new arms would look best.
            if (facts := _facts(database))["missing_reward"] is None or found[1] is not None:
                _count(database, _layout(facts), str(id), reward)
        return True

    def summary(self) -> list[dict[str, Any]]:
        """For each arm, the number of its rewards that are in the log, and their plain mean."""
        facts = self._facts_now()
        counts, sums = Counter[int](), defaultdict[int, float](float)
        for *_, arm, _, reward in self._settled(facts):
            counts[arm], sums[arm] = counts[arm] + 1, sums[arm] + reward
        return [
            {"arm": arm, "rewards": counts[i], "mean": sums[i] / counts[i] if counts[i] else None}
            for i, arm in enumerate(self.arms)
        ]

    def write_log(self, path: str | os.PathLike[str]) -> int:
        """A CSV table of the decisions whose reward is settled. Gives their number."""
        path, count = Path(path).expanduser(), 0
        if path.suffix.lower() != ".csv" or path.resolve() == self.path:
            raise InputError(
                f"The log needs a file of its own whose name ends in .csv, not {path}."
            )
        facts = self._facts_now()
        layout, arms = _layout(facts), self.arms
        names = list(dict.fromkeys(name for name, _ in layout.features)) if layout else []
        with drafting(path) as file:
            text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
            writer = csv.writer(text)
            writer.writerow(map(_as_text, [*LOG_COLUMNS[:2], *names, *LOG_COLUMNS[2:]]))
            for name, when, context, arm, propensity, reward in self._settled(facts):
                values, when = json.loads(context), datetime.fromtimestamp(when, UTC).isoformat()
                cells = [name, when, *map(values.get, names), arms[arm], reward, propensity]
                writer.writerow(map(_as_text, cells))
                count += 1
            text.detach()
        return count

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Bandit, (self.path,)

    def _fit(self, database: sqlite3.Connection, layout: Layout, versions: list[int]) -> Fit:
        """The last one, until some arm has had a little more news than that took in."""
        if self._fitted:
            earlier, then, fit = self._fitted
            alike = earlier == layout and len(then) == len(versions)
            if alike and all(new <= STALEST * old for old, new in zip(then, versions, strict=True)):
                return fit
        self._fitted = layout, versions, Fit.of(_all_sums(database, layout), RIDGE, np)
        return self._fitted[2]

    def _facts_now(self) -> dict[str, Any]:
        """Decisions made after "read_at" may name arms that a reader has not met."""
        with self._store.transaction(durable=False) as database:
            return _facts(database) | {"read_at": time.time()}

    def _settled(self, facts: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
        """Where silence is a reward, recent decisions wait, or only successes would show."""
        missing, after = facts["missing_reward"], 0
        latest = facts["read_at"] - (0 if missing is None else facts["wait"])
        query = (
            "SELECT number, id, time, context, arm, propensity, coalesce(reward, counted, ?) "
            "AS paid FROM decisions WHERE number > ? AND time <= ? AND paid IS NOT NULL "
            "ORDER BY number LIMIT ?"
        )
        while rows := self._store.read(query, missing, after, latest, ROWS_AT_ONCE):
            after = rows[-1][0]
            yield from (row[1:] for row in rows)


def _label(arm: Any) -> str:
    arm = arm.item() if isinstance(arm, np.generic) else arm
    if type(arm) not in (str, int) or arm == "":
        raise InputError(f"An arm is named by a word or a whole number, not {arm!r:.80}.")
    return json.dumps(arm)


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run text that begins as a formula does."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*'*[=+\-@]", cell) else cell


def _facts(database: sqlite3.Connection) -> dict[str, Any]:
    return USUAL | {
        name: json.loads(value) for name, value in database.execute("SELECT * FROM facts")
    }


def _note(database: sqlite3.Connection, name: str, value: Any) -> None:
    database.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))


def _layout(facts: dict[str, Any]) -> Any:
    """None before the first decision."""
    return Layout(tuple(map(tuple, facts["features"]))) if "features" in facts else None


def _add_arms(database: sqlite3.Connection, labels: list[str]) -> None:
    for label in labels[: MOST_ARMS + 1]:
        database.execute(
            "INSERT OR IGNORE INTO arms SELECT count(*), ?, 0, NULL FROM arms", (label,)
        )
    (count,), floor = (
        database.execute("SELECT count(*) FROM arms").fetchone(),
        _facts(database)["floor"],
    )
    if not 0 < count <= MOST_ARMS:
        raise InputError(f"A bandit has from 1 to {MOST_ARMS:,} arms.")
    if floor and count * floor > 1:
        raise InputError(f"{count} arms cannot each have a chance of {floor:g}. Lower the floor.")


def _sums(content: bytes | None, features: int) -> Sums:
    """One arm's. A word that is newer than they are was absent from all their rows."""
    numbers = np.frombuffer(content or bytes(24), "<f8")
    width = math.isqrt(len(numbers))
    mean, products = numbers[1 : 1 + width], numbers[1 + width :].reshape(width, width)
    if new := [width - 1] * (features + 1 - width):
        mean, products = (
            np.insert(mean, new, 0),
            np.insert(np.insert(products, new, 0, 0), new, 0, 1),
        )
    return Sums(numbers[:1], mean[None], products[None])


def _all_sums(database: sqlite3.Connection, layout: Layout) -> Sums:
    rows = database.execute("SELECT sums FROM arms ORDER BY number")
    each = [_sums(content, len(layout.features)) for (content,) in rows]
    return Sums(*map(np.concatenate, zip(*each, strict=True)))


def _count_those_due(
    database: sqlite3.Connection, layout: Layout, facts: dict[str, Any], now: float
) -> None:
    query = (
        "SELECT id, coalesce(reward, ?) FROM decisions WHERE counted IS NULL AND time <= ? LIMIT ?"
    )
    values = facts["missing_reward"], now - facts["wait"], EXPIRED_AT_ONCE
    for name, reward in database.execute(query, values).fetchall():
        _count(database, layout, name, reward)


def _count(database: sqlite3.Connection, layout: Layout, name: str, reward: float) -> None:
    """In place of whatever was counted for it before."""
    query = (
        "SELECT context, arm, counted, sums FROM decisions JOIN arms ON arm = arms.number "
        "WHERE id = ?"
    )
    context, arm, counted, content = database.execute(query, (name,)).fetchone()
    row, changes = (
        layout.row(json.loads(context)),
        [(reward, 1), *[(counted, -1)] * (counted is not None)],
    )
    rows, weights = (
        np.array([[*row, paid] for paid, _ in changes]),
        np.array([[w for _, w in changes]]),
    )
    sums = _sums(content, len(row)).add(rows, weights, np)
    content = np.concatenate([part.ravel() for part in sums]).astype("<f8").tobytes()
    database.execute(
        "UPDATE arms SET sums = ?, version = version + 1 WHERE number = ?", (content, arm)
    )
    database.execute("UPDATE decisions SET counted = ? WHERE id = ?", (reward, name))
