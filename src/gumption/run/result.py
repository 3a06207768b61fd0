"""What a finished run came to."""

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
