"""The chance of playing each arm. The arm is then drawn from just these, so they are exact."""

import numpy as np

from gumption.core.regression import Fit

METHODS = ("thompson", "ucb", "epsilon-greedy")
DRAWS = 200


def chances(
    method: str, fit: Fit, row: np.ndarray, floor: float, rng: np.random.Generator
) -> np.ndarray:
    (mean,), (deviation,) = fit.predict(row[None], np)
    if method == "thompson":
        scores = mean + deviation * rng.standard_normal((DRAWS, len(mean)))
    else:
        width = (method == "ucb") * np.sqrt(np.log(fit.pulls.sum() + 2))
        scores = (mean + width * deviation)[None]
    best = scores == scores.max(1, keepdims=True)
    return floor + (1 - floor * len(mean)) * (best / best.sum(1, keepdims=True)).mean(0)
