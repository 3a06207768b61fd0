"""`resume`: carry a run on from its checkpoint."""

import os
from collections.abc import Mapping
from dataclasses import replace
from time import perf_counter
from typing import Any

from gumption.api import options
from gumption.api.algorithms import Algo, stored_agent
from gumption.api.environments import stored_recipe
from gumption.api.results import Run, supplied_again
from gumption.api.wiring import OnReport, Wiring, say
from gumption.core.clock import call_began
from gumption.core.errors import InputError
from gumption.core.signals import deferred_signals
from gumption.envs.simulator import Simulator
from gumption.report.summary import opening
from gumption.run.deadline import Deadline
from gumption.run.driver import Result
from gumption.run.folder import Record, RunFolder
from gumption.run.judge import JudgeState

INEXACT = (
    "The environment did not repeat its open episodes from their seeds, so new ones begin. "
    "All that was learned is kept."
)


def resume(
    run: str | os.PathLike[str],
    *,
    steps: float | str | None = None,
    time: float | None = None,
    stop_at: float | None = None,
    env: Any = None,
    env_args: Mapping[str, Any] | None = None,
    algo: Algo | None = None,
    workers: int | None = None,
    step_timeout: float | None = None,
    checkpoint_every: float | None = None,
    progress: bool = True,
    on_report: OnReport | None = None,
) -> Run:
    """Carry on to the run's budget, to a new total of `steps`, or for `time` seconds more.

    `env` and `algo` are needed only where the folder cannot supply them.
    """
    began, workers = call_began(), options.workers(workers)
    timeout = options.step_timeout(step_timeout)
    wishes = options.steps(steps), options.time(time), options.stop_at(stop_at)
    env, env_args, algo = supplied_again(run, env, env_args, algo)
    folder = RunFolder(run)
    folder.read_record()  # before locking, which would leave a file in a folder that is no run
    with deferred_signals(), folder.locked():
        stored = folder.read_record()
        agent = stored_agent(stored, algo)
        tensors, facts = folder.read_checkpoint()
        done, spent, exact = facts["steps"], facts["loop"]["seconds"], True
        record = _with_new_budget(stored, facts, *wishes)
        finished = folder.read_result() if record == stored else None
        if checkpoint_every is not None:
            record = replace(record, checkpoint_every=options.checkpoint_every(checkpoint_every))
        recipe = stored_recipe(record, folder.path, env, env_args)
        if finished:
            say(f"{folder.path} has finished; --steps or --time takes it further.", progress)
            result = Result.from_json(finished)
        else:
            with Simulator(recipe, workers, record.single_instance, timeout) as simulator:
                simulator.expect(record.spec)
                _require_lanes(simulator, agent.num_envs, was_vector="idle" in tensors)
                deadline = None if record.time is None else Deadline(began, record.time - spent)
                wiring = Wiring(record, agent, simulator, deadline, progress)
                if facts["history"] == agent.history:
                    exact = wiring.loop.restore(tensors, facts, folder.shelf)
                else:  # killed just as the survey's finding was being saved
                    wiring.loop.collector.start()
                    wiring.loop.judge.state = JudgeState(**facts["judge"])
                del tensors
                wiring.loop.state.seconds += perf_counter() - began
                wiring.loop.judge.state.solved &= record.stop_at == stored.stop_at
                folder.rewind(facts)
                folder.write_record(record)
                notes = [f"Resuming from step {done:,}.", *([] if exact else [INEXACT])]
                say(opening(record, folder.path, notes), progress)
                result = wiring.run_to_end(folder, on_report)
                record, agent = wiring.record, wiring.agent
    return Run(
        **vars(result),
        path=folder.path,
        seconds=perf_counter() - began,
        exact=exact,
        resumed_from=done,
        record=record,
        agent=agent,
        source=(env, recipe.arguments),
    )


def _require_lanes(simulator: Simulator, lanes: int, was_vector: bool) -> None:
    if was_vector != bool(simulator.vector) or (
        simulator.vector and simulator.vector.size != lanes
    ):
        kind = f"a vector environment of {lanes} lanes" if was_vector else "no vector environment"
        raise InputError(f"This run used {kind}. Give it the environment that it began with.")
    shared = simulator.recipe.is_instance and not (simulator.natively_compiled or was_vector)
    if shared and lanes > 1:
        raise InputError(
            f"This run steps {lanes} environments, so one instance will not do. Give its class, "
            "or a function that builds one."
        )


def _with_new_budget(
    record: Record,
    facts: dict[str, Any],
    steps: int | None,
    time: float | None,
    stop_at: float | None,
) -> Record:
    """A new budget replaces the old one whole, along with a target that has been reached."""
    done = facts["steps"]
    if steps is not None and steps < min(done, record.steps or done):
        raise InputError(
            f"This run has already made {done:,} steps, and --steps is the new total. "
            f"For {steps:,} more, give --steps {done + steps}."
        )
    if steps is not None or time is not None:
        record = replace(
            record,
            steps=steps,
            time=time and facts["loop"]["seconds"] + time,
            stop_at=None if facts["judge"]["solved"] else record.stop_at,
        )
    if stop_at is not None and record.eval_episodes == 0:
        raise InputError("--stop-at needs evaluation, and this run has --eval-episodes 0.")
    return record if stop_at is None else replace(record, stop_at=stop_at)
