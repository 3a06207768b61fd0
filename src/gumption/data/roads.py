"""Reads a road: a table of points along its centre line, in metres."""

import os
from typing import NamedTuple

import numpy as np

from gumption.core.errors import InputError, require_extra

SHORTEST, LONGEST, MOST_POINTS, SMOOTHED_OVER = 20, 100_000, 1_000_000, 3.0


class Road(NamedTuple):
    name: str
    curvature: np.ndarray
    """At every metre, and positive to the left."""
    rows: np.ndarray
    """The row of the file that is nearest to each."""


def read_road(path: str | os.PathLike[str]) -> Road:
    """It follows a spline through the points, with a survey's jitter smoothed out."""
    require_extra("A road file", "data", "polars")
    from scipy.interpolate import CubicSpline
    from scipy.ndimage import gaussian_filter1d

    from gumption.data.table import ROW, read_table

    if not isinstance(path, str | os.PathLike):
        raise InputError(f"road must name a table with the columns x and y, not {path!r:.80}.")
    table = read_table(path, ("x", "y"))
    if len(table) > MOST_POINTS:
        raise InputError(f"{table.name} has over {MOST_POINTS:,} points. Keep one a metre.")
    points = table.numbers("x") + 1j * table.numbers("y")
    moved = np.abs(np.diff(points, prepend=np.inf)) > 1e-6
    points, rows = points[moved], table.cells[ROW].to_numpy()[moved]
    along = np.concatenate([[0], np.cumsum(np.abs(np.diff(points)))])
    if not SHORTEST <= along[-1] <= LONGEST:
        raise InputError(
            f"The road in {table.name} is {along[-1]:,.4g} m long. Give x and y in metres, for a "
            f"road of {SHORTEST} m to {LONGEST // 1000} km."
        )
    marks = np.arange(0, along[-1], 0.25)
    pieces = np.diff(CubicSpline(along, points, bc_type="natural")(marks))
    distance = np.cumsum(np.abs(pieces))
    metres = np.arange(distance[-1])
    heading = np.interp(metres, distance, np.unwrap(np.angle(pieces)))
    nearest = np.interp(np.interp(metres, distance, marks[1:]), along, np.arange(len(rows)))
    curvature = gaussian_filter1d(np.gradient(heading), SMOOTHED_OVER)
    return Road(table.name, curvature.astype(np.float32), rows[nearest.round().astype(int)])
