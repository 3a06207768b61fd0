"""What a finished run came to."""

import math
import statistics
from dataclasses import dataclass, field
from typing import Any

from gumption.run.evaluation import Score


@dataclass(frozen=True, kw_only=True)
class Result:
    """The scores are None where nothing was evaluated."""

    steps: int
    updates: int
    eval_steps: int
    policy_steps: int
    """The step at which the kept policy was taken."""
    horizon: int
    solved: bool
    improving: bool
    score: Score | None
    random_score: Score | None
    """Of a language model, the score that it began with."""
    matches: list[list[Any]] = field(default_factory=list)
    """In self-play: two players, and the games that the first won, drew and lost."""
    answers: int | None = None
    """The comparisons that its reward was learned from."""
    resets: int | None = None
    """Those that reset-free training asked for."""
    cost_limit: float | None = None
    met_in_training: bool = False

    @property
    def cost_mean(self) -> float | None:
        return statistics.fmean(self.score.costs) if self.score and self.score.costs else None

    @property
    def limit_met(self) -> bool | None:
        """On fresh episodes."""
        cost, limit = self.cost_mean, self.cost_limit
        return None if cost is None or limit is None else cost <= limit

    @property
    def rank(self) -> tuple[float, float]:
        """Among seeds: the least over the cost limit, and then the best return."""
        if self.score is None:
            return -math.inf, -math.inf
        return min(0, (self.cost_limit or 0) - (self.cost_mean or 0)), self.score.mean

    @classmethod
    def of_no_training(cls, horizon: int) -> "Result":
        counts: Any = dict.fromkeys(("steps", "updates", "eval_steps", "policy_steps"), 0)
        return cls(
            **counts, horizon=horizon, solved=False, improving=False, score=None, random_score=None
        )

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Result":
        for key in ("score", "random_score"):
            stored = stored | {key: stored[key] and Score(**stored[key])}
        return cls(**stored)
