"""Checks of a compiled task's arguments."""

from typing import Any

import jax

from gumption.core.errors import InputError
from gumption.core.settings import Range, read_float


def number(name: str, value: Any, within: Range) -> Any:
    """One that is drawn from a range passes, since the ends of that were checked."""
    return value if isinstance(value, jax.core.Tracer) else read_float(name, value, within)


def flag(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise InputError(f"{name} must be true or false, not {value!r:.80}.")
    return bool(value)
