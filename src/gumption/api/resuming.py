"""`resume`: carry a run on from its checkpoint."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gumption.api import options
from gumption.api.algorithms import Algo, stored_agent
from gumption.api.environments import require_same_spaces, stored_recipe
from gumption.api.results import Run, supplied_again
from gumption.api.wiring import OnReport, build_loop, run_to_end, say
from gumption.core.errors import InputError
from gumption.core.signals import deferred_signals
from gumption.envs.simulator import Simulator
from gumption.report.summary import opening
from gumption.run.driver import Result
from gumption.run.folder import RunFolder

INEXACT = (
    "The environment did not repeat its open episodes from their seeds, so new ones begin. "
    "All that was learned is kept."
)


def resume(
    run: str | os.PathLike[str],
    *,
    steps: float | str | None = None,
    env: Any = None,
    env_args: Mapping[str, Any] | None = None,
    algo: Algo | None = None,
    workers: int | None = None,
    checkpoint_every: float | None = None,
    progress: bool = True,
    on_report: OnReport | None = None,
) -> Run:
    """Carry on to the run's budget, or to a new total of `steps`.

    `env` and `algo` are needed only where the folder cannot supply them.
    """
    began = time.perf_counter()
    budget, workers = options.steps(steps), options.workers(workers)
    env, env_args, algo = supplied_again(run, env, env_args, algo)
    folder = RunFolder(run)
    folder.read_record()  # before locking, which would leave a file in a folder that is no run
    with deferred_signals(), folder.locked():
        stored = folder.read_record()
        record = replace(stored, steps=budget or stored.steps)
        if checkpoint_every is not None:
            record = replace(record, checkpoint_every=options.checkpoint_every(checkpoint_every))
        agent = stored_agent(record, algo)
        tensors, facts = folder.read_checkpoint()
        done, exact = facts["steps"], True
        if record.steps < min(done, stored.steps):
            raise InputError(
                f"This run has already made {done:,} steps, and --steps is the new total. "
                f"For {record.steps:,} more, give --steps {done + record.steps}."
            )
        recipe = stored_recipe(record, folder.path, env, env_args)
        finished = folder.read_result()
        if finished and finished["steps"] == done >= record.steps:
            say(f"{folder.path} has reached its budget; --steps sets a higher one.", progress)
            result = Result.from_json(finished)
        else:
            with Simulator(recipe, workers, record.single_instance) as simulator:
                require_same_spaces(record.spec, simulator.spec)
                if recipe.is_instance and agent.num_envs > 1 and not simulator.natively_compiled:
                    raise InputError(
                        f"This run steps {agent.num_envs} environments, so one instance will not "
                        "do. Give its class, or a function that builds one."
                    )
                shared = record.single_instance or recipe.is_instance
                loop = build_loop(replace(record, single_instance=shared), agent, simulator)
                exact = loop.restore(tensors, facts)
                del tensors
                folder.rewind(facts)
                folder.write_record(record)
                notes = [f"Resuming from step {done:,}.", *([] if exact else [INEXACT])]
                say(opening(record, folder.path, notes), progress)
                result = run_to_end(loop, folder, record, progress, on_report)
    return Run(
        **vars(result),
        path=folder.path,
        seconds=time.perf_counter() - began,
        exact=exact,
        resumed_from=done,
        record=record,
        agent=agent,
        source=(env, recipe.arguments),
    )
