"""One entrant's part in a round: it trains for a while, and is scored."""

import contextlib
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import fmean

import numpy as np

from gumption.core.system.signals import deferred_signals
from gumption.training.config import Json, RunConfig, decode
from gumption.training.evaluate.evaluator import Score
from gumption.training.hardware.jax_scope import uses_jax
from gumption.training.opening import open_run, open_simulator, resume_session
from gumption.training.options import ResumeOverrides
from gumption.training.report import OnReport
from gumption.training.run_inputs import RunInputs
from gumption.training.runtime import Runtime
from gumption.training.session import Session
from gumption.training.store import storage
from gumption.training.store.folder import CONFIG_FILE, RunFolder
from gumption.training.store.seeds import RunTemplate

STANDING = "standing.json"
FEWEST_EPISODES, MOST_EPISODES = 4, 4000
TRAINING_SHARE = 0.5
"""A round of time is extended until an entrant has trained for this share of it."""


@dataclass(frozen=True)
class Standing:
    """An entrant's state at the end of a stint."""

    score: Score
    training_return: float | None
    late_gain: float | None
    steps: int
    collected: int
    eval_steps: int
    settings: Json
    solved: bool


@dataclass(frozen=True, kw_only=True)
class Stint:
    steps_before: int
    """The steps of all entrants when the round began."""
    rival_steps: int
    collected_before: int
    steps: int | None
    seconds: float | None
    score_steps: int
    elapsed: float
    """The run's seconds when the stint was made."""
    made_at: float = field(default_factory=time.time)

    def train(self, session: Session) -> None:
        """It trains to a fixed step, so a stint that was interrupted ends as it would have."""
        self.settle(session)
        left = self.steps and self.collected_before + self.steps - session.loop.collector.steps
        least = 1e-3
        if left is None and self.seconds:
            session.advance(1)  # this compiles, which must not be all that a challenger does
            least = TRAINING_SHARE * self.seconds
        if left is None or left > 0:
            seconds = self.seconds and max(least, self.made_at + self.seconds - time.time())
            session.advance(left, seconds)

    def settle(self, session: Session) -> None:
        session.count_rivals(self.rival_steps, self.elapsed + time.time() - self.made_at)

    def standing(self, session: Session) -> Standing:
        """Scores the policy as it is, and saves the run."""
        loop, state = session.loop, session.loop.selector.state
        length = state.latest_length or loop.selector.horizon
        episodes = int(min(max(self.score_steps / length, FEWEST_EPISODES), MOST_EPISODES))
        score = session.score(episodes, seconds=self.scoring_seconds)
        session.save()
        rows = [row for row in session.folder.read_log() if row["steps"] > self.steps_before]
        returns = [row["return"] for row in rows if "return" in row]
        middle, last = np.array_split(returns, 3)[1:]
        return Standing(
            score,
            fmean(returns) if returns else None,
            late_gain=fmean(last) - fmean(middle) if last.size else None,
            steps=loop.steps - self.rival_steps,
            collected=loop.collector.steps,
            eval_steps=loop.selector.state.eval_steps,
            settings=session.setup.config.settings,
            solved=loop.selector.state.solved,
        )

    @property
    def scoring_seconds(self) -> float | None:
        return self.seconds and self.seconds / 4


@dataclass(frozen=True, eq=False)
class StintJob:
    """A challenger's stint, which a pool may send to another process."""

    path: Path
    config: RunConfig
    inputs: RunInputs
    stint: Stint
    step_timeout: float | None

    @uses_jax
    def __call__(self, path: Path, on_report: OnReport) -> None:
        began = time.perf_counter() - (time.time() - self.stint.made_at)
        runtime = Runtime(began=began, elapsed=self.stint.elapsed, workers=0)
        runtime, folder = replace(runtime, step_timeout=self.step_timeout), RunFolder(path)
        with deferred_signals(), folder.locked(), self._open(folder, runtime) as session:
            self.stint.train(session)
            session.loop.request_check()  # so that the policy which is scored can be kept
            self.stint.settle(session)
            storage.write_json(path / STANDING, asdict(self.stint.standing(session)))

    def standing(self) -> Standing:
        return storage.read_as(lambda stored: decode(Standing, stored), self.path / STANDING)

    def _open(self, folder: RunFolder, runtime: Runtime) -> Session:
        config, inputs = self.config, self.inputs
        if (folder.path / CONFIG_FILE).exists():
            own = folder.read_config()  # its survey may have changed its settings
            folder.write_config(replace(config, settings=own.settings, survey_due=own.survey_due))
            session = resume_session(folder, inputs, ResumeOverrides(), runtime)
            assert isinstance(session, Session)
            return session
        with contextlib.ExitStack() as resources:
            simulator = open_simulator(config, inputs, runtime, resources)
            return open_run(RunTemplate(config, 0), inputs, runtime, simulator, resources, folder)
