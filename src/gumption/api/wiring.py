"""Builds the loop that a record describes, and runs it to its end."""

import contextlib
import sys
from collections.abc import Callable
from dataclasses import asdict

from gumption.core.errors import InputError
from gumption.core.protocols import Agent
from gumption.envs.compiled import Batched
from gumption.envs.simulator import Simulator
from gumption.report.progress import show_progress
from gumption.run.collector import MAX_ITERATIONS, Collector
from gumption.run.compilation import configure_jax
from gumption.run.compiled_collector import CompiledCollector
from gumption.run.decider import Decider
from gumption.run.driver import Result, drive
from gumption.run.evaluation import Evaluator
from gumption.run.folder import Record, RunFolder
from gumption.run.judge import Judge, JudgeRules
from gumption.run.loop import Loop, Report
from gumption.run.python_collector import PythonCollector

OnReport = Callable[[Report], None]


def build_loop(record: Record, agent: Agent, simulator: Simulator) -> Loop:
    configure_jax()
    iterations = -(-record.steps // (agent.num_envs * agent.rollout_steps))
    if iterations > MAX_ITERATIONS:
        raise InputError(
            f"{record.steps:,} steps would take more than {MAX_ITERATIONS:,} iterations. "
            "Raise num_envs or rollout_steps."
        )
    compiled = record.backend == "compiled"
    collector: Collector
    if compiled:
        collector = CompiledCollector(agent, compiled_form(simulator), record.seed, iterations)
    else:
        lanes = simulator.lanes(agent.num_envs)
        collector = PythonCollector(agent, lanes, simulator.spec, record.seed, iterations)
    evaluator = None
    if record.eval_episodes != 0:
        evaluator = build_evaluator(simulator, Decider(agent, simulator.spec))
    rules = JudgeRules(record.seed, record.steps, record.eval_episodes, simulator.limit, compiled)
    return Loop(collector, Judge(evaluator, rules), shares_environment=record.single_instance)


def build_evaluator(simulator: Simulator, decider: Decider) -> Evaluator:
    # A user's simulator may be heavy, so it gets no more copies than it trains with.
    lanes = 20 if simulator.compiled else min(10, decider.agent.num_envs)
    return Evaluator(simulator.lanes(lanes), decider)


def compiled_form(simulator: Simulator) -> Batched:
    if simulator.compiled is None:
        raise InputError(
            f"{simulator.recipe.name} has no compiled form: only the tasks in `gumption list`, "
            "without arguments, and subclasses of gumption.CompiledEnv do. Use --backend python."
        )
    return simulator.compiled


def run_to_end(
    loop: Loop, folder: RunFolder, record: Record, progress: bool, on_report: OnReport | None
) -> Result:
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(show_progress())] if progress else []
        listeners += [on_report] if on_report else []

        def tell(report: Report) -> None:
            for listener in listeners:
                listener(report)

        result = drive(loop, folder, record.checkpoint_every, tell)
    folder.write_result(asdict(result))
    return result


def say(text: str, progress: bool) -> None:
    if progress:
        print(text, file=sys.stderr, flush=True)
