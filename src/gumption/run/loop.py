"""The run loop: collect and learn, and now and then take stock."""

import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import jax
import numpy as np

from gumption.core.errors import Diverged
from gumption.core.records import Tree
from gumption.run.collector import Collector
from gumption.run.judge import Judge, JudgeState
from gumption.run.trees import Tensors, from_tensors, to_tensors

SLICE_SECONDS = 0.1
ROWS = 100
MOST_STEPS_PER_ROW = 100_000


@dataclass(frozen=True)
class Report:
    """Where a run stands. One comes about ten times a second."""

    steps: int
    budget: int
    updates: int
    seconds: float
    training_return: float | None
    """The mean return of the latest training episodes."""
    row: dict[str, Any] | None
    """The line that this adds to `metrics.jsonl`, if any."""


@dataclass
class LoopState:
    """Plain data, stored with a checkpoint."""

    updates: int = 0
    seconds: float = 0.0
    training_return: float | None = None
    tallied_at: int = 0
    check_due: bool = False
    row: dict[str, Any] = field(default_factory=dict)
    """The row that is being put together."""


class Loop:
    """Can be saved whenever it yields, and when an environment or a signal interrupts it."""

    def __init__(self, collector: Collector, judge: Judge, shares_environment: bool) -> None:
        self.collector, self.judge = collector, judge
        self.state = LoopState()
        self._shares_environment = shares_environment
        per_iteration = collector.steps_per_iteration
        self.budget = collector.iterations * per_iteration
        self._row_every = math.ceil(min(self.budget / ROWS, MOST_STEPS_PER_ROW) / per_iteration)

    def reports(self) -> Iterator[Report]:
        collector, state = self.collector, self.state
        origin = time.perf_counter() - state.seconds
        while True:
            last = collector.iteration >= collector.iterations
            next_row = (state.tallied_at // self._row_every + 1) * self._row_every
            next_row = min(next_row, collector.iterations)
            if state.tallied_at < collector.iteration == next_row:
                self._take_tally(last)
            free = last or collector.between_episodes or not self._shares_environment
            if state.check_due and free:
                score = self.judge.check(self.policy(), collector.steps)
                state.row["eval_return"], state.check_due = score.mean, False
            state.seconds, row = time.perf_counter() - origin, None
            if "steps" in state.row:
                row, state.row = state.row | {"seconds": round(state.seconds, 3)}, {}
            yield Report(
                collector.steps,
                self.budget,
                state.updates,
                state.seconds,
                state.training_return,
                row,
            )
            if last:
                return
            if collector.iteration < next_row:
                collector.advance(next_row, SLICE_SECONDS, pause_between_episodes=state.check_due)

    def policy(self) -> Tree:
        policy = self.collector.policy()
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(policy)):
            raise Diverged(self.collector.steps)
        return policy

    def snapshot(self) -> tuple[Tensors, dict[str, Any]]:
        tensors = self.collector.snapshot() | to_tensors("best", self.judge.best)
        facts = {"loop": asdict(self.state), "judge": asdict(self.judge.state)}
        return tensors, facts | {"steps": self.collector.steps}

    def restore(self, tensors: Tensors, facts: dict[str, Any]) -> bool:
        """Says whether the run will go on exactly as if it had never stopped."""
        exact = self.collector.restore(tensors)
        self.state, self.judge.state = LoopState(**facts["loop"]), JudgeState(**facts["judge"])
        if self.judge.state.best_returns:
            self.judge.best = from_tensors("best", self.collector.policy(), tensors)
        return exact

    def _take_tally(self, last: bool) -> None:
        state, steps, tally = self.state, self.collector.steps, self.collector.take_tally()
        if not all(map(math.isfinite, tally.values())):
            self.collector.whole = False
            raise Diverged(steps)
        state.updates += tally["updates"]
        state.row = {"steps": steps} | tally | {"updates": state.updates} | state.row
        state.tallied_at = self.collector.iteration
        if tally["episodes"]:
            state.training_return = tally["return"]
            self.judge.note_length(tally["length"])
        state.check_due = self.judge.is_due(steps, last) or (state.check_due and not last)
