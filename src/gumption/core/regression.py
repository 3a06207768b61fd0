"""A ridge regression of reward on context for each arm. `xp` is numpy or jax.numpy.

Sums are kept about their means and the ridge follows each feature's spread, so units do not matter.
"""

from types import ModuleType
from typing import NamedTuple

from gumption.core.records import AnyArray

DOUBT = 10
"""The noise is taken to be all of the rewards' spread, with the weight of this many samples."""


class Sums(NamedTuple):
    """For each arm, of rows that hold the features and then the reward."""

    pulls: AnyArray
    mean: AnyArray
    products: AnyArray

    @classmethod
    def empty(cls, arms: int, features: int, xp: ModuleType) -> "Sums":
        width = features + 1
        return cls(xp.zeros(arms), xp.zeros((arms, width)), xp.zeros((arms, width, width)))

    def add(self, rows: AnyArray, weights: AnyArray, xp: ModuleType) -> "Sums":
        """`weights` is [arm, row]: 1 where a row is that arm's, or -1 to take it out again."""
        pulls = self.pulls + weights.sum(1)
        # An arm's first rows are measured from one of themselves, which keeps float32 precise.
        origin = xp.where(self.pulls[:, None] > 0, self.mean, rows[0])
        offsets = rows - origin[:, None]
        weighted = weights[..., None] * offsets
        shift = weighted.sum(1) / xp.maximum(pulls, 1)[:, None]
        products = self.products + weighted.transpose(0, 2, 1) @ offsets
        products -= pulls[:, None, None] * shift[:, :, None] * shift[:, None]
        return Sums(pulls, origin + shift, products)


class Fit(NamedTuple):
    centre: AnyArray
    scale: AnyArray
    level: AnyArray
    weights: AnyArray
    inverse: AnyArray
    pulls: AnyArray
    noise: AnyArray

    @classmethod
    def of(cls, sums: Sums, ridge: float, xp: ModuleType) -> "Fit":
        pulls, mean, products = sums
        total, features = xp.maximum(pulls.sum(), 1), mean.shape[1] - 1
        offsets = mean - mean[pulls.argmax()]
        middle = pulls @ offsets / total
        squares = xp.einsum("aii->i", products) + pulls @ (offsets - middle) ** 2
        scale = xp.sqrt(xp.where(squares > 0, squares / total, 1.0))
        products, overall = products / scale / scale[:, None], mean[pulls.argmax()] + middle
        inverse = xp.linalg.inv(products[:, :-1, :-1] + ridge * xp.eye(features))
        weights = xp.einsum("aij,aj->ai", inverse, products[:, :-1, -1])
        errors = products[:, -1, -1] - (weights * products[:, :-1, -1]).sum(1)
        freedom = xp.maximum(pulls - features - 1, 0).sum()
        noise = scale[-1] * xp.sqrt((xp.maximum(errors, 0).sum() + DOUBT) / (freedom + DOUBT))
        # Each arm begins with one made-up pull that did as well as the average.
        centre = overall + (pulls / (pulls + 1))[:, None] * (mean - overall)
        return cls(
            centre[:, :-1], scale[:-1], centre[:, -1], scale[-1] * weights, inverse, pulls, noise
        )

    def predict(self, contexts: AnyArray, xp: ModuleType) -> tuple[AnyArray, AnyArray]:
        """Each arm's expected reward and the deviation of that belief, as [context, arm]."""
        away = (contexts[:, None] - self.centre) / self.scale
        reach = (xp.einsum("aij,caj->cai", self.inverse, away) * away).sum(-1)
        deviation = self.noise * xp.sqrt(1 / (self.pulls + 1) + xp.maximum(reach, 0))
        return self.level + (away * self.weights).sum(-1), deviation
