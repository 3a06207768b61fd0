"""Puts a table's rows in order, and works out which step led to which."""

import itertools
from typing import NamedTuple

import numpy as np
import polars as pl

from gumption.core.columns import plain
from gumption.core.errors import InputError
from gumption.data.log import NOTHING
from gumption.data.roles import LAST, STEP_NUMBERS, Roles
from gumption.data.table import Table

DATES = ("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%b-%d-%Y")
TIMES = ("", "-%H:%M", "-%H:%M:%S%.f", "-%I:%M-%p", "-%I:%M:%S-%p")


class Episodes(NamedTuple):
    table: Table
    """The steps in order, and then the rows that hold only a last observation."""
    first: np.ndarray
    terminated: np.ndarray
    following: np.ndarray
    notes: list[str]


def single_steps(table: Table) -> Episodes:
    every = np.ones(len(table), bool)
    return Episodes(table, every, every, np.full(len(table), NOTHING, np.int32), [])


def find_episodes(table: Table, roles: Roles, sort: bool) -> Episodes:
    """`sort` is whether the user named the column that gives the order."""
    table, group, gap, notes = _in_order(table, roles, sort)
    terminated, truncated = (_flags(table, roles, role) for role in ("terminated", "truncated"))
    if plain(roles.terminated or "") in ("done", "dones"):
        terminated = terminated & ~truncated
    bare = np.all([table.empty(name) for name in roles.names("action")], axis=0)
    for name in roles.names("reward"):
        bare &= table.empty(name)
    new_group = np.r_[True, group[1:] != group[:-1]]
    # A row with no action, straight after the step that ends an episode, is its last observation.
    first = new_group | (np.r_[False, (terminated | truncated)[:-1]] & ~bare)
    if not roles.names("episode"):
        first[1:] |= bare[:-1]
    last = np.r_[first[1:], True]
    table.refuse(
        bare & (first | ~last),
        roles.names("action")[0],
        "Only the observation after an episode's last step may go without one",
    )
    if plain(roles.terminated or "") == LAST and LAST not in table:
        terminated = last & ~truncated & ~(bare & np.roll(truncated, 1))
    terminated = terminated | np.r_[(bare & terminated)[1:], False]

    order = np.argsort(bare, kind="stable")
    place = np.empty(len(order), np.int32)
    place[order] = np.arange(len(order))
    following = np.where(last | np.r_[gap[1:], False], NOTHING, np.roll(place, -1))
    if missing := int((gap & ~first).sum()):
        notes.append(f"{roles.order} skips a step {missing:,} times; no step is made up there.")
    table = table.at(order) if bare.any() else table
    return Episodes(table, first[~bare], terminated[~bare], following[~bare], notes)


def _flags(table: Table, roles: Roles, role: str) -> np.ndarray:
    names = [name for name in roles.names(role) if name in table]
    return table.flags(names[0]) if names else np.zeros(len(table), bool)


def _in_order(
    table: Table, roles: Roles, sort: bool
) -> tuple[Table, np.ndarray, np.ndarray, list[str]]:
    """Also gives each row's episode, and flags those that come after a missing step."""
    gap, notes = np.zeros(len(table), bool), []
    if not roles.names("episode"):
        group = np.zeros(len(table), int)
    else:
        table.refuse(table.empty(name := roles.names("episode")[0]), name, "Name it in every row")
        ids = table.words(name).to_frame("id").with_row_index("row")
        group = ids.select(pl.col("row").min().over("id")).to_series().to_numpy().astype(int)
    order = np.argsort(group, kind="stable")
    if (np.diff(order) != 1).any():
        notes.append("Rows of one episode lay apart in the table, and were put together.")
    for name in roles.names("order"):
        counts = plain(name) in map(plain, STEP_NUMBERS)
        readings = _readings(table, name, required=sort or counts)
        if not readings:
            notes.append(f"{name} could not be read as a time, so the rows keep their order.")
            break
        within = np.diff(group[order]) == 0
        if not roles.names("episode"):  # a clock may start again with each episode
            within &= ~(_flags(table, roles, "terminated") | _flags(table, roles, "truncated"))[:-1]
            if counts or plain(name) == "t":
                group = np.r_[0, np.cumsum(within & (readings[0][1:] == readings[0].min()))]
                within &= np.diff(group) == 0
        falls = [within & (np.diff(times[order]) < 0) for times in readings]
        if all(each.any() for each in falls):
            if not (sort or (counts and roles.names("episode"))):
                table.at(order[1:]).refuse(
                    falls[0],
                    name,
                    f"That is before the row above it. Give --order {name} to sort by it, or "
                    "--order none to keep the rows as they are. If another episode begins there, "
                    "mark that with --episode or --truncated",
                )
            order = _sorted(table, name, group, readings)
            within = np.diff(group[order]) == 0
            notes.append(f"Each episode's rows were sorted by {name}.")
        rise = np.diff(readings[0][order])
        regular = plain(name) == "t" and 2 * (within & (rise == 1)).sum() > within.sum()
        if counts or regular:
            table.at(order[1:]).refuse(
                within & (rise == 0), name, "Its episode has that step twice: keep one"
            )
            gap[1:] = within & (rise > 1.5 * rise[within].min(initial=np.inf))
    return table.at(order) if (np.diff(order) != 1).any() else table, group[order], gap, notes


def _sorted(table: Table, name: str, group: np.ndarray, readings: list[np.ndarray]) -> np.ndarray:
    orders = [np.lexsort((times, group)) for times in readings]
    if any((order != orders[0]).any() for order in orders):
        raise InputError(
            f"In {table.name}, {name} could have the day or the month first. "
            "Write dates as 2026-12-31."
        )
    return orders[0]


def _readings(table: Table, name: str, required: bool) -> list[np.ndarray]:
    """Every way in which the whole column can be read as numbers or as times."""
    try:
        return [table.numbers(name)]
    except InputError:
        words = table.words(name)
    tidy, found = words.str.replace_all(r"[/, ]+|(\d)T", "$1-"), []
    tidy = tidy.str.replace(r"^(\d+)\.(\d+)\.", "$1-$2-")
    for date, time, zone in itertools.product(DATES, TIMES, ("", "%#z")):
        if (time or not zone) and tidy[:1].str.to_datetime(
            date + time + zone, strict=False
        ).count():
            found.append(tidy.str.to_datetime(date + time + zone, strict=False))
    whole = [times.to_physical().to_numpy() for times in found if not times.null_count()]
    if required and not whole:
        faulty = found[0].is_null().to_numpy() if found else np.ones(len(table), bool)
        table.refuse(faulty, name, "Give a number, or a time such as 2026-12-31 09:30")
    return whole
