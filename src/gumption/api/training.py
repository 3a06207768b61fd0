"""`train`: learn a policy by interaction."""

import itertools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from time import perf_counter
from typing import Any

from gumption.api import options
from gumption.api.algorithms import Algo, find_algorithm, read_config, stored_agent
from gumption.api.environments import source_inside
from gumption.api.loading import load
from gumption.api.planning import Request, plan
from gumption.api.presets import find_preset
from gumption.api.results import Run, supplied_again
from gumption.api.wiring import OnReport, Wiring, say
from gumption.core.clock import call_began
from gumption.core.errors import InputError
from gumption.core.signals import deferred_signals
from gumption.envs.recipes import find_recipe
from gumption.envs.simulator import Simulator
from gumption.report.summary import opening
from gumption.run.deadline import Deadline
from gumption.run.driver import save
from gumption.run.folder import Record, RunFolder


def train(
    env: Any,
    *,
    algo: Algo | None = None,
    steps: float | str | None = None,
    time: float | None = None,
    stop_at: float | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    from_: str | os.PathLike[str] | None = None,
    preset: str | None = None,
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    env_args: Mapping[str, Any] | None = None,
    max_episode_steps: int | None = None,
    backend: str = "auto",
    workers: int | None = None,
    step_timeout: float | None = None,
    eval_episodes: int | None = None,
    checkpoint_every: float = 60,
    progress: bool = True,
    on_report: OnReport | None = None,
    **settings: Any,
) -> Run:
    """Train a policy on `env`: a Gymnasium id, `file.py:Name`, a class, a function or an instance.

    Other keywords are settings of the algorithm, and go over those in `config` and `preset`.
    The options are those of `gumption train`, with `from_` for `--from`. Raises `InputError` if
    the input is at fault, and `Stopped`, with the run saved, on SIGINT or SIGTERM.
    """
    began, earlier, start = call_began(), None, None
    settings = read_config(config) | settings
    if preset is not None:
        published = find_preset(preset, algo)
        algo, settings = algo or published.algo, published.settings | settings
        steps = published.steps if steps is None and time is None else steps
    if from_ is not None:
        earlier = str(Path(from_).expanduser().resolve()), RunFolder(from_).read_record()
        algo = type(stored_agent(earlier[1], supplied_again(from_, env, None, algo)[2]))
        start = load(from_, algo=algo).weights
    request = Request(
        algorithm=None if algo is None else find_algorithm(algo),
        settings=settings,
        steps=options.steps(steps),
        time=options.time(time),
        stop_at=options.stop_at(stop_at),
        seed=options.seed(seed),
        backend=options.backend(backend),
        eval_episodes=options.eval_episodes(eval_episodes),
        checkpoint_every=options.checkpoint_every(checkpoint_every),
        earlier=earlier,
    )
    if request.stop_at is not None and request.eval_episodes == 0:
        raise InputError("--stop-at needs evaluation, and --eval-episodes 0 forbids it. Drop one.")
    if out is not None:
        RunFolder(out).require_unused()
    recipe = find_recipe(env, env_args, options.max_episode_steps(max_episode_steps))
    if (
        out is not None
        and recipe.reference
        and source_inside(recipe.reference, RunFolder(out).path)
    ):
        raise InputError(
            f"{out} holds the environment's code, and a run folder holds only data. "
            "Give --out a folder of its own."
        )

    workers, timeout = options.workers(workers), options.step_timeout(step_timeout)
    with deferred_signals(), Simulator(recipe, workers, step_timeout=timeout) as simulator:
        planned = plan(request, simulator)
        deadline = None if request.time is None else Deadline(began, request.time)
        wiring = Wiring(planned.record, planned.agent, simulator, deadline, progress)
        wiring.loop.collector.start(start)
        wiring.loop.judge.state.eval_steps = planned.steps_played
        wiring.loop.state.seconds = perf_counter() - began
        # The starting policy is a candidate too, in case training on makes it worse.
        wiring.loop.state.check_due = start is not None and request.eval_episodes != 0

        folder = RunFolder(_new_folder(planned.record) if out is None else out)
        with folder.locked():
            folder.require_unused()
            save(wiring.loop, folder)
            folder.write_record(planned.record)
            say(opening(planned.record, folder.path, planned.reasons), progress)
            result = wiring.run_to_end(folder, on_report)
    return Run(
        **vars(result),
        path=folder.path,
        seconds=perf_counter() - began,
        record=wiring.record,
        agent=wiring.agent,
        source=(env, recipe.arguments),
    )


def _new_folder(record: Record) -> Path:
    words = re.findall(r"\w+", f"{record.env} {record.algo.rpartition(':')[2]}")
    for number in itertools.count(1):
        path = Path("runs") / "-".join([*words, str(number)])
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            if path.parent.is_dir():
                continue
            raise InputError("runs is not a folder. Give --out another place.") from None
        except OSError as error:
            raise InputError(f"Cannot create {path}: {error.strerror}. Use --out.") from None
        break
    return path
