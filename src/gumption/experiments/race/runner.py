"""Runs a race. The leader trains in this process and in the run folder, like any other run.

Each challenger is a run in a subfolder. One that takes the lead replaces the folder's content.
The record in `run.json` changes only between rounds, so a resumed race repeats its open round.
"""

import contextlib
import math
import time
from dataclasses import replace
from functools import partial

from gumption.algorithms.lookup import find_algorithm
from gumption.algorithms.registry import OFFERED
from gumption.core.errors import InputError, Stopped
from gumption.core.system.resources import allowed_cores, core_count
from gumption.core.system.signals import stop_if_signalled
from gumption.core.usercode.references import pack
from gumption.core.wording import number, printable
from gumption.experiments.pools.base import POLL_SECONDS, Job, Pool, Reply, ThisProcess
from gumption.experiments.pools.processes import Processes
from gumption.experiments.race import schedule
from gumption.experiments.race.stint import Standing, Stint, StintJob
from gumption.training.config import Json, RunConfig
from gumption.training.evaluate.comparison import earns_as_much
from gumption.training.opening import resume_session, run_to_end
from gumption.training.options import ResumeOverrides
from gumption.training.race import Race
from gumption.training.run import Run
from gumption.training.run_inputs import RunInputs
from gumption.training.session import Session

FEWEST_EPISODES_PER_ROUND = 40
"""With fewer, scoring a round of steps would cost too much beside it."""


def race_to_end(opened: Session | Run) -> Run:
    """Trains a session to its end, racing its challengers if it has any."""
    if isinstance(opened, Run):
        return opened
    race = opened.setup.config.race
    if race is None or race.is_over:
        return run_to_end(opened)
    try:
        with contextlib.ExitStack() as sessions:
            sessions.enter_context(opened)
            with opened.folder.locked():
                return Racer(opened, race, sessions).run()
    except Stopped as stopped:  # a challenger's own folder is not the one to resume
        raise Stopped(stopped.signal_number, opened.path) from None


class Racer:
    def __init__(self, session: Session, race: Race, sessions: contextlib.ExitStack) -> None:
        self._session, self._race, self._sessions = session, race, sessions
        self._folder, runtime = session.folder, session.setup.runtime
        elapsed = session.loop.state.seconds - (time.perf_counter() - runtime.began)
        # Compiled programs belong to one agent, and a shared time budget is divided only once.
        self._runtime = replace(runtime, elapsed=max(0.0, elapsed), programs={}, turns=1)
        self._pool: Pool | None = None

    def run(self) -> Run:
        with contextlib.ExitStack() as self._pools:
            while not self._session.done and (plan := self._next_round()):
                self._play(plan)
        self._session.setup.env.timer.keeps_to_one_core = False
        self._record(replace(self._race, is_over=True))
        self._folder.drop_challengers()
        self._session.count_rivals(self._race.rival_steps(self._race.leader), self._seconds)
        with self._sessions:
            self._session.advance()
            return self._session.finish()

    @property
    def _config(self) -> RunConfig:
        return self._session.setup.config

    @property
    def _seconds(self) -> float:
        return (self._runtime.elapsed or 0) + time.perf_counter() - self._runtime.began

    def _next_round(self) -> schedule.Round | None:
        race, config = self._race, self._config
        if race.is_over or config.changes or (config.steps and not race.round_steps):
            return None
        room = min(
            _rounds_left(race.steps, race.round_steps, config.steps),
            _rounds_left(self._seconds, race.round_seconds, config.time),
        )
        signs = schedule.signs_in(self._folder.read_log()) | schedule.signs_of(race)
        room = min(room, len(race.entrants))
        return schedule.next_round(race, signs, int(room), self._spare_cores)

    @property
    def _spare_cores(self) -> int:
        race = self._race
        # A target may be reached at once, so the first round is not slowed by a challenger.
        is_hurried = self._config.stop_at is not None or self._session.setup.runtime.turns > 1
        is_free = race.uses_spare_cores and not (is_hurried and not race.steps)
        return min(core_count(), len(race.entrants)) - 1 if is_free and self._can_send() else 0

    def _play(self, plan: schedule.Round) -> None:
        self._race = schedule.with_head_starts(self._race, plan.challengers)
        race, session = self._race, self._session
        jobs = {index: self._job(index) for index in plan.challengers}
        if names := [race.entrants[i].title for i in jobs if not race.entrants[i].scores]:
            self._runtime.say(f"Trying {' and '.join(names)}.")
        standings: dict[int, Standing] = {}
        queue, spare = list(jobs.values()), self._spare_cores
        pool, beside = self._open_pool(spare) if jobs else ThisProcess(), queue[:spare]
        for job in beside:
            pool.start(job)
        if plan.leader_trains:
            session.setup.env.timer.keeps_to_one_core = core_count() - len(jobs) < 2 and bool(jobs)
            if not (standing := self._train_leader(pool if beside else None)):
                return
            standings[race.leader] = standing
        errors = _outcomes(ThisProcess() if spare else pool, queue[spare:])
        errors |= _outcomes(pool, [], started=len(beside))
        for index, job in jobs.items():
            if error := errors[job]:
                race = self._failed(race, index, error)
            else:
                standings[index] = job.standing()
        stop_if_signalled()
        self._settle(race, dict(sorted(standings.items())))

    def _train_leader(self, others: Pool | None) -> Standing | None:
        """After its stint, it trains on until a challenger is ready. None means that it is done."""
        session, stint = self._session, self._stint(self._race.leader)
        stint.train(session)
        if session.done:
            return None
        standing = stint.standing(session)
        while others and not (others.has_news or session.done):
            session.advance(seconds=POLL_SECONDS)
        steps, collected = session.steps - stint.rival_steps, session.loop.collector.steps
        return None if session.done else replace(standing, steps=steps, collected=collected)

    def _settle(self, race: Race, standings: dict[int, Standing]) -> None:
        """Records a round, and changes the leader if a challenger has beaten it."""
        rows, session = self._folder.read_log(), self._session
        if race.first_return is None:
            race = replace(
                race, first_return=next((x["return"] for x in rows if "return" in x), None)
            )
        for index, standing in standings.items():
            race = _with_standing(race, index, standing)
        if own := standings.get(race.leader):
            length = session.loop.selector.state.latest_length or session.loop.selector.horizon
            is_long = length * FEWEST_EPISODES_PER_ROUND > (race.round_steps or math.inf)
            limit = session.loop.selector.rules.limit
            is_over = not own.score.holds(1) or schedule.is_perfect(own.score, rows, limit)
            race = replace(race, is_over=is_over or is_long)
        scored = [i for i, x in standings.items() if i != race.leader and x.score.holds(1)]
        if scored:
            best = max(scored, key=lambda i: (standings[i].solved, standings[i].score.mean))
            race, wins = self._challenge(race, standings[best])
            if wins:
                return self._hand_over(race, best)
        self._record(race)

    def _challenge(self, race: Race, standing: Standing) -> tuple[Race, bool]:
        """A challenger must beat the leader's present policy, and match its best one."""
        score, session, known = standing.score, self._session, race.entrants[race.leader].scores
        if standing.solved or not known or score.mean <= known[-1]:
            return race, standing.solved
        seconds = race.round_seconds and race.round_seconds / 4
        for which, is_enough in (("last", partial(schedule.beats, race)), ("best", earns_as_much)):
            leading = session.score(len(score.returns), which, seconds)
            race = replace(race, scoring_steps=race.scoring_steps + sum(leading.lengths))
            if not (leading.holds(1) and is_enough(score, leading)):
                return race, False
        return race, True

    def _hand_over(self, race: Race, index: int) -> None:
        old, new = race.entrants[race.leader], race.entrants[index]
        inputs, session, config = self._inputs(index), self._session, self._config
        # Another algorithm may be slower to start, and better in the end.
        stays = race.uses_spare_cores and old.algo != new.algo
        stays &= inputs.stored_features == session.inputs.stored_features
        retreat, challenger = map(self._folder.challenger, (race.leader, index))
        race = schedule.with_new_leader(race, index, stays)
        kept: Json = {"tensorboard": config.tensorboard, "start_digest": config.start_digest}
        challenger.write_config(replace(challenger.read_config(), race=race, **kept))
        self._sessions.close()
        if stays:
            with retreat.locked():
                retreat.copy_training(self._folder, config)
        self._folder.take_over(challenger)
        note = f"{new.title} takes the lead from {old.title}, scoring {number(new.scores[-1])}."
        runtime = replace(self._runtime, programs={})
        opened = resume_session(self._folder, inputs, ResumeOverrides(), runtime, note=note)
        assert isinstance(opened, Session)
        opened.origin = session.origin
        self._session, self._race = self._sessions.enter_context(opened), race

    def _failed(self, race: Race, index: int, error: Exception) -> Race:
        """The steps that it has made still count."""
        cause = printable(str(error).partition("\n")[0] or type(error).__name__)[:200]
        self._runtime.say(f"{race.entrants[index].title} failed: {cause}")
        steps = race.entrants[index].steps
        with contextlib.suppress(InputError):
            facts = self._folder.challenger(index).read_checkpoint()[1]
            steps = facts["steps"] - facts["loop"]["rival_steps"]
        return race.with_entrant(index, steps=steps, out=f"failed: {cause}")

    def _record(self, race: Race) -> None:
        self._race, self._session.setup.config = race, replace(self._config, race=race)
        self._folder.write_config(self._config)

    def _stint(self, index: int) -> Stint:
        race = self._race
        return Stint(
            steps_before=race.steps,
            rival_steps=race.rival_steps(index),
            collected_before=race.entrants[index].collected,
            steps=race.round_steps,
            seconds=race.round_seconds,
            score_steps=race.score_steps,
            elapsed=self._seconds,
        )

    def _inputs(self, index: int) -> RunInputs:
        inputs, algo = self._session.inputs, self._race.entrants[index].algo
        if algo not in OFFERED:  # a run folder never supplies code
            raise InputError(f"This run's race names {algo!r:.60}, which is unknown here.")
        features = [each.for_challenger() for each in inputs.features]
        return replace(inputs, algorithm=find_algorithm(algo)[1], features=features, start=None)

    def _job(self, index: int) -> StintJob:
        entrant, inputs = self._race.entrants[index], self._inputs(index)
        if entrant.head_start and not entrant.steps:
            inputs = replace(inputs, start=self._session.loop.policy())
        config = replace(
            self._config,
            algo=entrant.algo,
            settings=entrant.settings,
            survey_due=entrant.survey_due,
            features=inputs.stored_features,
            race=None,
            tensorboard=False,
        )
        path = self._folder.challenger(index).path
        return StintJob(path, config, inputs, self._stint(index), self._runtime.step_timeout)

    def _can_send(self) -> bool:
        """Whether challengers may train in other processes."""
        if self._runtime.workers == 0 or core_count() < 2:
            return False
        try:
            pack(self._session.inputs)
        except Exception:  # the user's objects can fail to pickle in any way
            return False
        return True

    def _open_pool(self, spare: int) -> Pool:
        if self._pool is None:
            self._pool = ThisProcess()
            if spare:
                self._pool = Processes(spare, allowed_cores()[-spare:], patience=0)
            elif self._race.round_steps and self._can_send():
                self._pool = Processes(schedule.AT_ONCE, patience=0)
            self._pools.enter_context(self._pool)
        return self._pool


def _outcomes(pool: Pool, jobs: list[StintJob], started: int = 0) -> dict[Job, Exception | None]:
    """Runs the jobs, and waits for those that have been started. Each gives its error, if any."""
    next_job = partial(next, iter(jobs), None)
    return dict(pool.run(next_job, lambda *_: Reply(), started, is_optional=True))


def _rounds_left(spent: float, length: float | None, budget: float | None) -> float:
    """How many more rounds fit in the part of a budget that is for racing."""
    if budget is None:
        return math.inf
    left = schedule.RACING_SHARE * budget - spent
    return round(left / length) if length else math.inf if left > 0 else 0


def _with_standing(race: Race, index: int, standing: Standing) -> Race:
    entrant, score = race.entrants[index], standing.score
    race = replace(race, scoring_steps=race.scoring_steps + sum(score.lengths)).with_entrant(
        index,
        settings=standing.settings,
        steps=standing.steps,
        collected=standing.collected,
        eval_steps=standing.eval_steps,
        late_gain=standing.late_gain,
    )
    if not score.holds(1):
        return (
            race if index == race.leader else race.with_entrant(index, out="was too slow to score")
        )
    trained = score.mean if standing.training_return is None else standing.training_return
    return race.with_entrant(
        index,
        scores=[*entrant.scores, score.mean],
        training_returns=[*entrant.training_returns, trained],
    )
