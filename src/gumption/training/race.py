"""The record of a race: the candidates that `train` tries when no algorithm is given."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from gumption.core.wording import as_typed


@dataclass(frozen=True, kw_only=True)
class Entrant:
    """An algorithm with its settings, and how it has done so far."""

    algo: str
    settings: dict[str, Any]
    reason: str
    """Why it might suit the task, as a clause that begins with "it"."""
    changes: dict[str, Any] = field(default_factory=dict)
    """The settings that tell it apart from the other entrants."""
    sign: str = ""
    """What the race must have shown for this entrant to be worth a try, if anything."""
    hint: str = ""
    """A sign that puts it first among those that wait."""
    refines: bool = False
    """Whether it starts from the policy of a leader that has its algorithm, and not afresh."""
    survey_due: int = 0

    head_start: int = 0
    """The rounds that the policy which it started from had trained."""
    steps: int = 0
    """Its steps of training."""
    collected: int = 0
    """The part of those that its collector made."""
    eval_steps: int = 0
    scores: list[float] = field(default_factory=list)
    """The mean return of its policy after each of its rounds, always on the same episodes."""
    training_returns: list[float] = field(default_factory=list)
    """The mean return of its training episodes in each of those rounds."""
    late_gain: float | None = None
    """How far that return rose from the middle third of its latest round to the last third."""
    out: str = ""
    """Why it trains no further, such as a failure."""

    @property
    def age(self) -> int:
        """The rounds that its policy has trained."""
        return self.head_start + len(self.scores)

    @property
    def title(self) -> str:
        changes = ", ".join(f"{key}={as_typed(value)}" for key, value in self.changes.items())
        return f"{self.algo} with {changes}" if changes else self.algo


@dataclass(frozen=True, kw_only=True)
class Race:
    entrants: list[Entrant]
    """The first is the one that was expected to do best."""
    leader: int = 0
    """The index of the entrant that the run folder holds."""
    round_steps: int | None = None
    round_seconds: float | None = None
    """A round ends with the first of these two."""
    score_steps: int = 0
    """About how many steps a score takes. With episodes of one length, all play as many."""
    uses_spare_cores: bool = False
    """Whether challengers train beside the leader, and not only when it has stalled."""
    first_return: float | None = None
    """The return of the first training episodes, from which progress is measured."""
    scoring_steps: int = 0
    """The steps of the episodes that compared the entrants."""
    is_over: bool = False

    @property
    def steps(self) -> int:
        return sum(each.steps for each in self.entrants)

    @property
    def tried(self) -> list[Entrant]:
        leader = self.entrants[self.leader]
        return [each for each in self.entrants if each.steps or each.out or each is leader]

    @property
    def other_eval_steps(self) -> int:
        """The steps of evaluation that the leader's own count lacks."""
        others = (x for index, x in enumerate(self.entrants) if index != self.leader)
        return self.scoring_steps + sum(each.eval_steps for each in others)

    def rival_steps(self, index: int) -> int:
        return self.steps - self.entrants[index].steps

    def with_entrant(self, index: int, **changes: Any) -> Self:
        entrants = list(self.entrants)
        entrants[index] = replace(entrants[index], **changes)
        return replace(self, entrants=entrants)

    def __post_init__(self) -> None:
        if self.leader not in range(len(self.entrants)):
            raise ValueError("the leader is not among the entrants")
