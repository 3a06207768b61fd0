"""Reads a table with named columns, as people really save one."""

import csv
import io
import itertools
import json
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gumption.core.errors import InputError, suggest

LARGEST_BYTES = 2 << 30
SEPARATORS, HEADER_WITHIN = ",;\t|", 50
ROW = "\0row"
FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "x"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", ""), False),
}


def plain(name: str) -> str:
    """Headers match whatever their case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name).casefold()


@dataclass(frozen=True)
class Table:
    """Every cell is trimmed text, which is empty where there was none."""

    name: str
    cells: pl.DataFrame
    """Under their `plain` headers, beside the number of each row in its file."""
    decimal_commas: bool
    """Whether they are likely, since commas do not separate its cells."""

    def __contains__(self, column: str) -> bool:
        return plain(column) in self.cells.columns

    def __len__(self) -> int:
        return len(self.cells)

    def where(self, kept: np.ndarray) -> "Table":
        return Table(self.name, self.cells.filter(kept), self.decimal_commas)

    def words(self, column: str) -> pl.Series:
        """A quote that keeps a spreadsheet from running a cell is no part of it."""
        text = self.cells[plain(column)].str.normalize("NFC")
        return text.str.replace(r"^'('*[=+\-@])", "$1")

    def require_distinct(self, labels: pl.Series) -> None:
        """Two that differ only in case or a full stop are more likely one, typed twice."""
        loose = labels.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
        if (twins := loose.is_duplicated()).any():
            first, second, *_ = labels.filter(loose == loose.filter(twins)[0])
            raise InputError(
                f"{self.name} has both {first!r:.80} and {second!r:.80}. Spell them alike if they "
                "are the same, and further apart if not."
            )

    def flags(self, column: str) -> np.ndarray:
        flags = self.words(column).str.to_lowercase().replace_strict(FLAGS, default=None)
        self.refuse(flags.is_null().to_numpy(), column, "Write true or false")
        return flags.to_numpy()

    def numbers(self, column: str) -> np.ndarray:
        """Also reads 25%, 1/3, $5, (5) for -5, and digits in groups."""
        numbers = self.cells[plain(column)].cast(pl.Float64, strict=False)
        if numbers.null_count() or self.decimal_commas:
            numbers = self._spelled_numbers(column)
        values = numbers.to_numpy()
        self.refuse(~np.isfinite(values), column, "Give a number")
        return values

    def refuse(self, faulty: np.ndarray, column: str, remedy: str) -> None:
        if faulty.any():
            row, cell = self.cells.select(ROW, plain(column)).row(int(faulty.argmax()))
            found = f"{cell!r:.80}" if cell else "empty"
            raise InputError(f"In row {row:,} of {self.name}, {column} is {found}. {remedy}.")

    def _spelled_numbers(self, column: str) -> pl.Series:
        text = (
            self.words(column)
            .str.normalize("NFKC")
            .str.replace_all(r"[\s'’\p{Sc}]", "")
            .str.replace("[−–]", "-")
        )
        text = text.str.replace(r"^\((.*)\)$", "-$1").str.replace(r"^([\d.,]+)-$", "-$1")
        divisor = 1 + 99 * text.str.ends_with("%").cast(pl.Float64)
        text = text.str.strip_suffix("%")

        def read(text: pl.Series, mark: str, grouping: str) -> pl.Series:
            grouped = rf"^[-+]?[1-9]\d{{0,2}}(\{grouping}\d{{3}})+(\{mark}\d*)?$"
            bare = text.str.replace_all(grouping, "", literal=True)
            fits = text.str.contains(grouped) | (bare == text)
            number = bare.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)
            return number.set(~fits, None)

        top, bottom = text.str.splitn("/", 2).struct.unnest().get_columns()
        divisor *= bottom.fill_null("1").cast(pl.Float64, strict=False)
        point, comma = read(top, ".", ","), read(top, ",", ".")
        if not (point.null_count() or comma.null_count()):
            remedy = "That could be a fraction or thousands: write it without, or with more digits"
            self.refuse((point != comma).to_numpy() & self._is_ambiguous(text), column, remedy)
            return (comma if self._uses_commas() else point) / divisor
        return min(point, comma, key=pl.Series.null_count) / divisor

    def _is_ambiguous(self, text: pl.Series) -> bool:
        """Of a column that reads either way, as 1,500 does. The other columns may settle it."""
        points = self._any(r"^[-+]?(0\.\d+|\d+\.(\d{1,2}|\d{4,}))%?$")
        return points == self._uses_commas() and (self.decimal_commas or "," in text.str.join()[0])

    def _uses_commas(self) -> bool:
        return self._any(r"^[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,}))%?$")

    def _any(self, pattern: str) -> bool:
        return any(self.cells.select(pl.exclude(ROW).str.contains(pattern).any()).row(0))


def read_table(source: Any, needed: Sequence[str], optional: Collection[str] = ()) -> Table:
    """From a text file, a Parquet file, a data frame or a dict. Keeps only those columns."""
    in_file = isinstance(source, str | os.PathLike)
    name, first, separator = Path(source).name if in_file else "the table", 1, ","
    try:
        if not in_file:
            frame = pl.DataFrame(
                {str(key): list(map(_cell, source[key])) for key in _keys(source)}, strict=False
            )
        elif Path(source).stat().st_size > LARGEST_BYTES:
            raise InputError(f"{source} is over {LARGEST_BYTES >> 30} GB, the limit for a table.")
        elif Path(source).suffix.lower() == ".parquet":
            frame = pl.read_parquet(source, glob=False)
        else:
            frame, first, separator = _read_text(Path(source), needed)
        frame = _chosen(frame, name, needed, optional).cast(pl.String)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror or error}.") from None
    except UnicodeError:
        raise InputError(f"{name} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except (pl.exceptions.PolarsError, csv.Error) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"{name} is not a regular table: {cause}. Look for a stray quote or separator."
        ) from None
    cells = frame.select(pl.all().str.strip_chars().fill_null("")).with_row_index(ROW, first)
    columns = [pl.col(column) for column in frame.columns]
    empty = pl.all_horizontal(column == "" for column in columns)
    header = pl.all_horizontal(
        pl.col(column).str.replace_all(r"[\W_]+", "").str.to_lowercase() == column
        for column in frame.columns
    )
    cells = cells.filter(~empty).filter(~header)
    if cells.is_empty():
        raise InputError(f"{name} has no rows under its header.")
    return Table(name, cells, decimal_commas=separator != ",")


def _cell(value: Any) -> str | None:
    """A data frame has its own ways to say that a cell is empty."""
    missing = not isinstance(value, str) and str(value) in ("None", "nan", "<NA>")
    return None if missing else str(value)


def _keys(source: Any) -> Any:
    return source.columns if hasattr(source, "columns") else source.keys()


def _read_text(path: Path, needed: Sequence[str]) -> tuple[pl.DataFrame, int, str]:
    """The header is the first line that holds most of the needed names."""
    content = path.read_bytes()
    text = io.StringIO(content.decode(json.detect_encoding(content)), newline=None)
    del content
    lines, wanted = list(itertools.islice(text, HEADER_WITHIN)), set(map(plain, needed))
    if not lines:
        raise InputError(f"{path.name} is empty.")

    def split(place: tuple[int, str]) -> list[str]:
        line = lines[place[0]][:100_000]
        return next(csv.reader([line], delimiter=place[1], skipinitialspace=True), [])

    places = itertools.product(range(len(lines)), SEPARATORS)
    index, separator = max(places, key=lambda place: len(wanted & set(map(plain, split(place)))))
    names = split((index, separator))
    body = "".join(lines[index + 1 :]) + text.read()
    if f"{separator} " in lines[index]:  # Polars would take a quote after a space for text
        body = re.sub(f'(?<={re.escape(separator)}) +(?=")', "", body)
    # One column more than the header has, to catch a row that has spilled over.
    head = separator.join(map(str, range(len(names) + 1))) + "\n"
    frame = pl.read_csv(
        (head + body).encode(), separator=separator, infer_schema=False, truncate_ragged_lines=True
    )
    frame.columns = [f"{name}\0{i}" for i, name in enumerate([*names, ""])]
    if (spilled := frame.to_series(-1).fill_null("").str.strip_chars() != "").any():
        raise InputError(
            f"Row {index + 2 + spilled.arg_true()[0]:,} of {path.name} has more cells than the "
            f"header. Put quotes around a cell that holds {separator!r}."
        )
    return frame, index + 2, separator


def _chosen(
    frame: pl.DataFrame, name: str, needed: Sequence[str], optional: Collection[str]
) -> pl.DataFrame:
    headers = {column: column.partition("\0")[0] for column in frame.columns}
    chosen = []
    for wanted in (*needed, *optional):
        found = [column for column, header in headers.items() if plain(header) == plain(wanted)]
        if len(found) > 1:
            raise InputError(f"{name} has {len(found)} columns called {wanted}. Keep one.")
        if not found and wanted in needed:
            hint = suggest(wanted, [header for header in headers.values() if header][:30])
            raise InputError(
                f"{name} has no column {wanted}. {hint + ' ' if hint.endswith('?') else ''}"
                f"Its header needs {', '.join(needed)}."
            )
        chosen += [frame[column].alias(plain(wanted)) for column in found]
    return pl.DataFrame(chosen)
