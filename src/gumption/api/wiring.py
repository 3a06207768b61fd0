"""Builds the loop that a record describes, and runs it to its end."""

import contextlib
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

from gumption.algorithms.wrappers import wrapped
from gumption.core.errors import InputError, Stopped
from gumption.core.protocols import Agent, PythonEnvs
from gumption.envs.compiled import Batched
from gumption.envs.simulator import Simulator
from gumption.envs.vector import VectorLanes
from gumption.report.progress import show_progress
from gumption.report.summary import history_note
from gumption.run.collector import MAX_ITERATIONS, Collector
from gumption.run.compilation import configure_jax
from gumption.run.compiled_collector import CompiledCollector
from gumption.run.deadline import Deadline
from gumption.run.decider import Decider
from gumption.run.driver import Result, drive, save
from gumption.run.evaluation import Evaluator
from gumption.run.folder import Record, RunFolder
from gumption.run.hidden_state import history_needed
from gumption.run.judge import Judge, JudgeRules
from gumption.run.loop import Loop, Report
from gumption.run.python_collector import PythonCollector
from gumption.run.randomness import first_survey_seed
from gumption.run.survey import survey
from gumption.run.vector_collector import VectorCollector

OnReport = Callable[[Report], None]


@dataclass
class Wiring:
    """One run's parts. The record, agent and loop change once, if a history proves needed."""

    record: Record
    agent: Agent
    simulator: Simulator
    deadline: Deadline | None
    progress: bool

    def __post_init__(self) -> None:
        configure_jax()
        record, simulator = self.record, self.simulator
        self._lanes: PythonEnvs | None = None
        if record.backend == "compiled":
            compiled_form(simulator)
        if simulator.vector:
            self._lanes = VectorLanes(simulator.vector, together=False)
        elif record.backend == "python":
            self._lanes = simulator.lanes(self.agent.num_envs)
        self._evaluator = (
            build_evaluator(simulator, self.agent) if record.eval_episodes != 0 else None
        )
        self.loop = self._build_loop()

    def run_to_end(self, folder: RunFolder, on_report: OnReport | None) -> Result:
        if self.record.survey_due:
            try:
                self._settle_history(folder)
            except Stopped as stopped:
                raise Stopped(stopped.signal_number, folder.path) from None
        with contextlib.ExitStack() as stack:
            listeners = [stack.enter_context(show_progress())] if self.progress else []
            listeners += [on_report] if on_report else []

            def tell(report: Report) -> None:
                for listener in listeners:
                    listener(report)

            result = drive(self.loop, folder, self.record.checkpoint_every, tell)
        folder.write_result(asdict(result))
        return result

    def _settle_history(self, folder: RunFolder) -> None:
        """After the folder is made, so that a run which stops here can be resumed."""
        record, evaluator, judged = self.record, self._evaluator, self.loop.judge.state
        assert evaluator is not None
        seconds = record.time / 10 if record.time else float("inf")
        seed = first_survey_seed(record.seed)
        seen = survey(evaluator.envs, record.spec, seed, record.survey_due, seconds)
        history, steps = history_needed(record.spec, seen.steps), len(seen.steps.reward)
        evaluator.steps, evaluator.seconds = steps, steps * seen.step_seconds
        self.agent = replace(self.agent, history=history)
        self.record = replace(record, survey_due=0, settings=asdict(self.agent))
        if history:
            say(history_note(history), self.progress)
            self.loop = self._build_loop()
            self.loop.collector.start()
        earlier = judged.eval_steps - judged.survey_steps  # a resumed run may survey again
        self.loop.judge.state = replace(judged, eval_steps=earlier + steps, survey_steps=steps)
        save(self.loop, folder)
        folder.write_record(self.record)

    def _build_loop(self) -> Loop:
        record, simulator = self.record, self.simulator
        agent, iterations = wrapped(self.agent, record.spec), self._iterations()
        collector: Collector
        if self._lanes is None:
            collector = CompiledCollector(agent, compiled_form(simulator), record.seed, iterations)
        elif isinstance(self._lanes, VectorLanes):
            collector = VectorCollector(agent, self._lanes, record.seed, iterations)
        else:
            collector = PythonCollector(agent, self._lanes, record.spec, record.seed, iterations)
        rules = JudgeRules(
            seed=record.seed,
            episodes=record.eval_episodes,
            limit=simulator.limit,
            compiled=self._lanes is None,
            target=record.stop_at,
            deadline=self.deadline,
        )
        judge = Judge(self._evaluator, Decider(agent, record.spec), rules)
        shared = record.single_instance or simulator.recipe.is_instance
        return Loop(collector, judge, shares_environment=shared and self._lanes is not None)

    def _iterations(self) -> int:
        if self.record.steps is None:
            return MAX_ITERATIONS
        iterations = -(-self.record.steps // (self.agent.num_envs * self.agent.rollout_steps))
        if iterations >= MAX_ITERATIONS:
            raise InputError(
                f"{self.record.steps:,} steps would take more than {MAX_ITERATIONS:,} iterations. "
                "Raise num_envs or rollout_steps."
            )
        return iterations


def build_evaluator(simulator: Simulator, agent: Agent | None) -> Evaluator:
    # A user's simulator may be heavy, so it gets no more copies than it trains with.
    lanes = 20 if simulator.compiled else min(10, agent.num_envs if agent else 1)
    return Evaluator(simulator.lanes(lanes), simulator.spec)


def compiled_form(simulator: Simulator) -> Batched:
    if simulator.compiled is None:
        raise InputError(
            f"{simulator.recipe.name} has no compiled form: only the tasks in `gumption list`, "
            "without arguments, and subclasses of gumption.CompiledEnv do. Use --backend python."
        )
    return simulator.compiled


def say(text: str, progress: bool) -> None:
    if progress:
        print(text, file=sys.stderr, flush=True)
