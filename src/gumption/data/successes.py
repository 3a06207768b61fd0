"""Reads examples of success: observations, from a table or from Python."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from gumption.core.errors import InputError, require_extra
from gumption.core.observations import empty_obs, first_not_finite, write_features
from gumption.core.records import Obs
from gumption.core.spec import Spec

MOST_EXAMPLES = 100_000


def read_successes(given: Any, spec: Spec, names: Sequence[str]) -> Obs:
    """A table has the columns `names`, or else one column for each number, in order."""
    rows = _from_table(given, spec, names) if isinstance(given, str | os.PathLike) else list(given)
    _require_count(len(rows))
    batch = empty_obs(spec, len(rows))
    for row, obs in enumerate(rows):
        try:
            write_features(spec, batch, row, obs)
        except InputError as error:
            raise InputError(f"In example {row + 1:,} of success: {error}") from None
    if fault := first_not_finite(spec, batch):
        raise InputError(f"In example {fault[0] + 1:,} of success: {fault[1]}")
    return Obs(batch.features)


def _from_table(path: Any, spec: Spec, names: Sequence[str]) -> list[Any]:
    require_extra("--successes", "data", "polars")
    from gumption.data.table import read_table

    if any(field.lens for field in spec.observation.fields):
        raise InputError("Pictures do not fit in a table. In Python, give a list of observations.")
    table = read_table(path, (), everything=True)
    _require_count(len(table))
    named = [name in table for name in names]
    if any(named) and not all(named):
        table.require(names[named.index(False)])
    columns = names if all(named) else table.headers
    if len(columns) != len(names) or all(map(_is_number, columns)):
        raise InputError(
            f"{table.name} needs a header, and then a column for each of the observation's "
            f"{len(names):,} numbers, in order; it begins with {', '.join(table.headers)!r:.80}. "
            f"Among other columns, name them {names[0]} and so on, as `eval --trace` does."
        )
    fields, numbers = spec.observation.fields, np.column_stack(list(map(table.numbers, columns)))
    parts = np.split(numbers, np.cumsum([field.size for field in fields])[:-1], axis=1)
    shaped = [x.reshape(-1, *field.shape) for x, field in zip(parts, fields, strict=True)]
    return [spec.observation.assemble(leaves) for leaves in zip(*shaped, strict=True)]


def _require_count(examples: int) -> None:
    if not 0 < examples <= MOST_EXAMPLES:
        raise InputError(f"Give from 1 to {MOST_EXAMPLES:,} examples of success, not {examples:,}.")


def _is_number(header: str) -> bool:
    return not any(each.isalpha() for each in header.lower().replace("e", "", 1))
