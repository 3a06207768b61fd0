"""What can be said of a method from the scores of its seeds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gumption.reports.wording import count, number

RESAMPLES = 2000
FEWEST_FOR_BOOTSTRAP = 5
"""With fewer seeds than this, its interval is too narrow."""


def interquartile_mean(scores: ArrayLike, axis: int = 0) -> np.ndarray:
    """The mean without the lowest and the highest quarter, each rounded down."""
    ranked = np.moveaxis(np.sort(scores, axis), axis, 0)
    cut = len(ranked) // 4
    return ranked[cut : len(ranked) - cut].mean(0)


def bootstrap_interval(scores: ArrayLike, resamples: int = RESAMPLES) -> np.ndarray:
    """The 95% percentile interval of that mean, from drawing seeds (the first axis) again."""
    scores = np.asarray(scores)
    draws = np.random.default_rng(0).integers(len(scores), size=(resamples, len(scores)))
    parts = np.array_split(draws, 1 + resamples * scores.size // 2_000_000)
    means = np.concatenate([interquartile_mean(scores[part], axis=1) for part in parts])
    return np.quantile(means, [0.025, 0.975], axis=0)


def iqm_interval(scores: Sequence[float]) -> tuple[float, float] | None:
    if len(scores) < 2:
        return None
    low, high = bootstrap_interval(scores).tolist()
    return low, high


def iqm_line(scores: Sequence[float]) -> str:
    middle, seeds = float(interquartile_mean(scores)), count(len(scores), "seed")
    if (ends := iqm_interval(scores)) is None:
        return f"{number(middle)} ({seeds})"
    scale = max(map(abs, ends))
    low, high = (number(end, scale) for end in ends)
    return f"{number(middle, scale)} (95% interval {low} to {high}, {seeds})"


class Lead(NamedTuple):
    """One method's mean over another's."""

    mean: float
    interval: tuple[float, float] | None
    """None unless both have at least two seeds."""

    @classmethod
    def of(cls, ours: Sequence[float], theirs: Sequence[float], pairs: int = 1) -> "Lead":
        """By Welch's interval which, unlike the bootstrap, holds with few seeds.

        Where this is one of several `pairs`, all their intervals hold at once, 95% of the time.
        """
        from scipy.special import stdtrit

        mean, sizes = float(np.mean(ours) - np.mean(theirs)), np.array([len(ours), len(theirs)])
        if sizes.min() < 2:
            return cls(mean, None)
        variances = np.array([np.var(ours, ddof=1), np.var(theirs, ddof=1)]) / sizes
        margin = 1e-9 * abs(float(np.mean(ours)))  # rounding alone is no difference
        if (total := variances.sum()) > 0:
            freedom = 1 / ((variances / total) ** 2 / (sizes - 1)).sum()
            margin += float(stdtrit(freedom, 1 - 0.025 / pairs)) * math.sqrt(total)
        return cls(mean, (mean - margin, mean + margin))

    @property
    def is_real(self) -> bool:
        return self.interval is not None and not self.interval[0] <= 0 <= self.interval[1]

    def __str__(self) -> str:
        if self.interval is None:
            return number(self.mean)
        scale = max(map(abs, self.interval))
        low, high = (number(end, scale) for end in self.interval)
        return f"{number(self.mean, scale)} (95% interval {low} to {high})"
