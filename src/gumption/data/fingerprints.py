"""Recognises the rows that a policy was fitted to, without keeping them."""

from typing import NamedTuple

import numpy as np

from gumption.core.records import Action, Obs
from gumption.data.log import Log

NUMBERS_AT_ONCE = 1 << 22
DISTINCT = 0.999
"""Where fewer rows than this differ, a new row may equal an old one by chance."""


class Fingerprints(NamedTuple):
    hashes: np.ndarray
    fitted: np.ndarray
    """For each row of the log, in order. The others were held out."""

    @classmethod
    def of(cls, obs: Obs, action: Action, fitted: np.ndarray) -> "Fingerprints":
        return cls(row_hashes(obs, action), fitted)

    def find(self, hashes: np.ndarray) -> np.ndarray | None:
        """Flags the fitted rows of a log, or gives None if there is no telling."""
        shared = min(len(hashes), len(self.hashes))
        if (hashes[:shared] == self.hashes[:shared]).all():  # the same log, grown or cut short
            return np.r_[self.fitted[:shared], np.zeros(len(hashes) - shared, bool)]
        found = np.isin(hashes, self.hashes[self.fitted])
        distinct = len(np.unique(self.hashes)) >= DISTINCT * len(self.hashes)
        return found if distinct or not found.any() else None


def hold_out(log: Log, share: float) -> np.ndarray:
    """Flags the rows to fit to. Whole episodes are held out, the same ones for every seed."""
    kept = np.ones(log.episodes, bool)
    held = min(round(share * log.episodes), log.episodes - 1)
    kept[np.random.default_rng(0).choice(log.episodes, held, replace=False)] = False
    return kept[log.episode]


def row_hashes(obs: Obs, action: Action) -> np.ndarray:
    rows = len(action.choices)
    hashes = np.zeros(rows, np.uint64)
    for leaf in (*obs.features, *action):
        flat = leaf[:rows].reshape(rows, leaf[0].size)
        factors = _mixed(np.arange(1, flat.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
        for start in range(0, rows, size := max(1, NUMBERS_AT_ONCE // max(1, len(factors)))):
            bits = (flat[start : start + size].astype(np.float32) + np.float32(0)).view(np.uint32)
            hashes[start : start + size] += (_mixed(bits.astype(np.uint64)) * factors).sum(1)
        hashes = _mixed(hashes)
    return hashes


def _mixed(x: np.ndarray) -> np.ndarray:
    """SplitMix64's last step."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
