"""The range of each option that commands share. None stands for "not given"."""

from collections.abc import Callable
from typing import Any

from gumption.core.errors import InputError, suggest
from gumption.core.settings import NON_NEGATIVE, Range, read_float, read_int

BACKENDS = ("auto", "python", "compiled")


def _optional_int(name: str, within: Range) -> Callable[[Any], int | None]:
    return lambda value: None if value is None else read_int(name, value, within)


def _optional_float(name: str, within: Range) -> Callable[[Any], float | None]:
    return lambda value: None if value is None else read_float(name, value, within)


time = _optional_float("--time", Range(0, 10**9, open_low=True))
stop_at = _optional_float("--stop-at", Range())
step_timeout = _optional_float("--step-timeout", NON_NEGATIVE)
steps = _optional_int("--steps", Range(1, 10**15))
eval_episodes = _optional_int("--eval-episodes", Range(0, 1_000_000))
max_episode_steps = _optional_int("--max-episode-steps", Range(1, 2**31 - 1))
workers = _optional_int("--workers", Range(0, 1024))


def seed(value: Any) -> int:
    return read_int("--seed", value, Range(0, 2**32 - 1))


def episodes(value: Any) -> int:
    return read_int("--episodes", value, Range(1, 1_000_000))


def checkpoint_every(value: Any) -> float:
    return read_float("--checkpoint-every", value, NON_NEGATIVE)


def backend(value: str) -> str:
    if value not in BACKENDS:
        raise InputError(f"There is no backend {value!r}. {suggest(value, BACKENDS)}")
    return value
