"""A log from a table with a row for each decision."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import polars as pl

from gumption.core.columns import Cells, Column, Columns, listed, plain, space_of
from gumption.core.errors import InputError
from gumption.core.spaces import Space
from gumption.core.spec import Spec
from gumption.data.episodes import Episodes, find_episodes, single_steps
from gumption.data.log import NOTHING, Log
from gumption.data.roles import IDENTIFIER, NONE, Roles
from gumption.data.table import NUMBER, Table, read_table

MOST_CATEGORIES, MOST_ACTIONS, MOST_COLUMNS = 1000, 10_000, 10_000
FEW_NUMBERS, FEW_WHOLE_NUMBERS = 20, 64
"""An action with no more different values than this is a choice among them."""


def read_table_log(source: Any, given: Roles, hints: Mapping[str, Any] | None = None) -> Log:
    hints = dict(hints or {})
    table = read_table(source, (), given.likely_headers() + Roles(**hints).likely_headers(), True)
    if len(table.headers) > MOST_COLUMNS:
        raise InputError(f"{table.name} has over {MOST_COLUMNS:,} columns, the limit for a log.")
    roles, earlier = given.settled(table, hints), Roles(**hints)
    categories = given.names("category") + [x for x in earlier.names("category") if x in table]
    roles = replace(
        roles, category=categories, action_kind=roles.action_kind or earlier.action_kind
    )
    names, notes = _observation_names(table, roles, earlier)
    later = _next_names(table, names) if plain(given.episode or "") != NONE else []
    has_ends = any(roles.names(role) for role in ("episode", "terminated", "truncated"))
    if has_ends and (roles.names("episode") or plain(roles.episode or "") != NONE):
        episodes = find_episodes(
            table, roles, sort=bool(given.names("order") or hints.get("order"))
        )
    elif later:
        episodes = find_episodes(table, replace(roles, order=NONE), sort=False)
    else:
        episodes = single_steps(table)
    if not (later or roles.names("episode") or given.episode):
        _refuse_some_next(table, names)
    del table
    for name, after in zip(names, later, strict=False):  # nothing need follow a true end
        ended = np.zeros(len(episodes.table), bool)
        ended[: len(episodes.first)] = episodes.terminated
        episodes = episodes._replace(table=episodes.table.filled(after, ended, name))
    steps = len(episodes.first)
    acted = episodes.table.at(slice(steps))

    forced = set(map(plain, categories))
    seen = [
        _read(episodes.table, [name, *later[i : i + 1]], plain(name) in forced, MOST_CATEGORIES)
        for i, name in enumerate(names)
    ]
    done = [_read_action(acted, name, roles, forced) for name in roles.names("action")]
    columns = Columns(tuple(column for column, _ in seen), tuple(column for column, _ in done))
    spec = Spec(
        Space.of("observation", space_of(columns.observation)),
        Space.of("action", space_of(columns.action)),
        columns=columns,
    )
    rows = len(episodes.table) * (1 + bool(later))
    observations = spec.seen.join([cells for _, cells in seen], rows)
    del seen
    if later:
        observations, episodes = _with_next(observations, episodes, bool(roles.names("episode")))
    first = spec.observation.assemble([leaf[0] for leaf in observations])
    used = asdict(replace(roles, observation=[column.name for column in columns.observation]))
    return Log(
        name=acted.name,
        spec=replace(spec, observation=spec.observation.measured_from(first)),
        observations=observations,
        actions=spec.done.join([cells for _, cells in done], steps),
        reward=next((acted.numbers(name) for name in roles.names("reward")), None),
        terminated=episodes.terminated,
        first=episodes.first,
        following=episodes.following,
        propensity=_propensities(acted, roles, columns),
        notes=notes + episodes.notes,
        roles=used | {"order": given.order or hints.get("order")},
    )


def _observation_names(table: Table, roles: Roles, earlier: Roles) -> tuple[list[str], list[str]]:
    """A policy's own columns are always among them."""
    notes, names = [], earlier.names("observation") + roles.names("observation")
    if roles.observation is None and earlier.observation is None:
        names, left = roles.unclaimed(table)
        for name in list(names):
            words = table.words(name)
            many = min(MOST_CATEGORIES, max(20, len(table) // 2))
            if table.empty(name).all() or (not table.is_numeric(name) and words.n_unique() > many):
                names.remove(name)
                left.append(name)
        later = _next_names(table, names)
        left = [name for name in (*roles.names("order"), *left) if name not in later]
        if left := left + ["a column with no header"] * table.unnamed:
            notes.append(f"Not observed: {listed(left, 30)}. --observation chooses the columns.")
    for name in names:
        table.require(name)
    return list(dict.fromkeys(map(table.header, names))), notes


def _next_names(table: Table, names: list[str]) -> list[str]:
    """The columns of the observation after each step, if every one is there."""
    for form in ("next {}", "{} next"):
        if all(form.format(name) in table for name in names):
            return [table.header(form.format(name)) for name in names]
    return []


def _refuse_some_next(table: Table, names: list[str]) -> None:
    if found := [name for name in names if f"next {name}" in table]:
        lacking = next(name for name in names if name not in found)
        raise InputError(
            f"{table.name} says what {found[0]} became, but has no next_{lacking}. Add that, name "
            "the episodes with --episode or, for single decisions, give --episode none."
        )


def _are_names(table: Table, name: str) -> bool:
    """Whether reading its categories as numbers would change one, or make two alike."""
    words = table.words(name).unique()
    fractions = words.filter(words.str.contains(r"\.\d*[1-9]"))
    twins = fractions.str.strip_chars_end("0").is_duplicated().any()
    return (
        twins
        or (words.str.contains(r"%|^0\d|\d{16}$") & ~words.str.contains(r"\.\d{15}")).any()
        or not (words.str.contains(NUMBER) | (words == "")).all()
    )


def _with_next(
    observations: list[np.ndarray], episodes: Episodes, named: bool
) -> tuple[list[np.ndarray], Episodes]:
    """Keeps a next observation only where the following row does not repeat it."""
    rows, following = len(episodes.table), episodes.following.copy()
    same = following != NOTHING
    for leaf in observations:
        stated = leaf[rows : rows + len(following)]
        same &= (leaf[following] == stated).reshape(len(following), -1).all(1)
    apart = np.flatnonzero(~same)
    following[apart] = rows + np.arange(len(apart))
    kept = [np.concatenate([leaf[:rows], leaf[rows + apart]]) for leaf in observations]
    if not named:
        note = "An episode is taken to begin wherever a row does not start where the last one led."
        episodes = episodes._replace(first=np.r_[True, ~same[:-1]], notes=[*episodes.notes, note])
    return kept, episodes._replace(following=following)


def _read(table: Table, names: list[str], is_category: bool, most: int) -> tuple[Column, Cells]:
    """Several names are read as one column, one after another."""
    if table.is_numeric(names[0]) and not (is_category and _are_names(table, names[0])):
        numbers = np.concatenate([table.numbers(name) for name in names])
        whole = bool(((numbers % 1 == 0) & (np.abs(numbers) < 2**53)).all())
        if not is_category:
            return Column(names[0], whole=whole), Cells(numbers)
        distinct, codes = np.unique(numbers, return_inverse=True)
        labels = (distinct.astype(int) if whole else distinct).tolist()
    else:
        for name in names:
            table.refuse(table.empty(name), name, "Give it a value, such as unknown")
        words = pl.concat([table.words(name) for name in names])
        if words.unique().str.to_lowercase().is_in(["true", "false"]).all():
            words = words.str.to_lowercase() == "true"
        else:
            table.require_distinct(words.unique().sort())
        labels, codes = words.unique().sort().to_list(), words.rank("dense").to_numpy() - 1
    if len(labels) > most:
        raise InputError(
            f"{names[0]} has {len(labels):,} different values, and the limit for categories is "
            f"{most:,}. Group the rare ones, or leave it out."
        )
    return Column(names[0], labels), Cells(codes.astype(np.int32), labels)


def _read_action(table: Table, name: str, roles: Roles, forced: set[str]) -> tuple[Column, Cells]:
    name = table.header(name)
    if roles.action_kind == "continuous":
        table.numbers(name)  # which names the first cell that is not one
    chooses = roles.action_kind == "discrete" or plain(name) in forced
    column, cells = _read(table, [name], chooses, MOST_ACTIONS)
    if column.labels:
        return column, cells
    distinct = len(np.unique(cells.values))
    few = FEW_WHOLE_NUMBERS if column.whole else FEW_NUMBERS
    chooses = distinct <= few and len(table) >= 2 * distinct
    chooses |= bool(IDENTIFIER.search(name) or plain(name) == "arm")
    chooses |= bool(roles.names("propensity")) and (column.whole or distinct <= MOST_CATEGORIES)
    if chooses and roles.action_kind is None:
        return _read(table, [name], True, MOST_ACTIONS)
    return replace(column, bounds=[float(cells.values.min()), float(cells.values.max())]), cells


def _propensities(table: Table, roles: Roles, columns: Columns) -> np.ndarray | None:
    for name in roles.names("propensity"):
        if not all(column.labels for column in columns.action):
            raise InputError(
                f"{name} gives chances, and a continuous action has none. Give --propensity none, "
                "or --action-kind discrete."
            )
        chances = table.numbers(name)
        table.refuse(
            (chances <= 0) | (chances > 1),
            name,
            "The chance of the action that was taken is above 0 and at most 1",
        )
        return chances
    return None
