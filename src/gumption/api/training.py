"""`train`: learn a policy by interaction."""

import itertools
import os
import platform
import re
import time
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from gumption.algorithms import ALGORITHMS
from gumption.api import options
from gumption.api.algorithms import Algo, choose_algorithm, find_algorithm, read_config, require_fit
from gumption.api.environments import source_inside, storable
from gumption.api.results import Run
from gumption.api.wiring import OnReport, build_loop, run_to_end, say
from gumption.core.errors import InputError
from gumption.core.protocols import Agent
from gumption.core.settings import read_settings
from gumption.core.signals import deferred_signals
from gumption.core.spec import Problem
from gumption.envs.recipes import find_recipe
from gumption.envs.simulator import Simulator
from gumption.report.summary import opening
from gumption.run.driver import save
from gumption.run.folder import Record, RunFolder


def train(
    env: Any,
    *,
    algo: Algo | None = None,
    steps: float | str | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    env_args: Mapping[str, Any] | None = None,
    max_episode_steps: int | None = None,
    backend: str = "auto",
    workers: int | None = None,
    eval_episodes: int | None = None,
    checkpoint_every: float = 60,
    progress: bool = True,
    on_report: OnReport | None = None,
    **settings: Any,
) -> Run:
    """Train a policy on `env`: a Gymnasium id, `file.py:Name`, a class, a function or an instance.

    Other keywords are settings of the algorithm, and go over those in `config`. The options are
    those of `gumption train`. Raises `InputError` if the input is at fault, and `Stopped`, with
    the run saved, on SIGINT or SIGTERM.
    """
    began = time.perf_counter()
    budget, seed, backend = options.steps(steps), options.seed(seed), options.backend(backend)
    eval_episodes, workers = options.eval_episodes(eval_episodes), options.workers(workers)
    checkpoint_every = options.checkpoint_every(checkpoint_every)
    settings = read_config(config) | settings
    if out is not None:
        RunFolder(out).require_unused()
    chosen = None if algo is None else find_algorithm(algo)
    recipe = find_recipe(env, env_args, options.max_episode_steps(max_episode_steps))
    reference, arguments = storable(recipe)
    if out is not None and reference and source_inside(reference, RunFolder(out).path):
        raise InputError(
            f"{out} holds the environment's code, and a run folder holds only data. "
            "Give --out a folder of its own."
        )

    with deferred_signals(), Simulator(recipe, workers) as simulator:
        spec, reasons = simulator.spec, []
        if chosen is None:
            name, why = choose_algorithm(spec)
            chosen = find_algorithm(name)
            reasons.append(f"Chose {name}, since {why}; --algo picks another.")
        name, algorithm = chosen
        require_fit(name, algorithm, spec)
        settings = read_settings(algorithm, name, settings)
        if budget is None:
            budget = algorithm.default_steps(spec)
            reasons.append(f"No budget was given, so it is {budget:,} steps; --steps sets one.")
        if backend == "auto":
            backend = "compiled" if simulator.compiled else "python"
        needs_copies = eval_episodes != 0 or settings.get("num_envs") != 1
        single = backend == "python" and needs_copies and simulator.is_single()
        if single:
            reasons.append(_single_instance(simulator, settings))
        problem = Problem(spec, budget, backend == "compiled", settings.get("num_envs"))
        agent: Agent = algorithm(**algorithm.defaults(problem) | settings)
        record = Record(
            env=recipe.name,
            env_reference=reference,
            env_args=arguments,
            max_episode_steps=recipe.max_episode_steps,
            single_instance=single,
            backend=backend,
            algo=name,
            own_algo=ALGORITHMS.get(name) is not algorithm,
            settings=asdict(agent),
            seed=seed,
            steps=budget,
            eval_episodes=eval_episodes,
            checkpoint_every=checkpoint_every,
            versions=_versions(),
            spec=spec,
        )
        loop = build_loop(record, agent, simulator)
        loop.judge.try_environment()
        loop.collector.start()

        folder = RunFolder(_new_folder(record) if out is None else out)
        with folder.locked():
            folder.require_unused()
            save(loop, folder)
            folder.write_record(record)
            say(opening(record, folder.path, reasons), progress)
            result = run_to_end(loop, folder, record, progress, on_report)
    return Run(
        **vars(result),
        path=folder.path,
        seconds=time.perf_counter() - began,
        record=record,
        agent=agent,
        source=(env, recipe.arguments),
    )


def _single_instance(simulator: Simulator, settings: dict[str, Any]) -> str:
    cause = f"Only one instance of {simulator.recipe.name} can be had ({simulator.why_single})"
    if settings.setdefault("num_envs", 1) != 1:
        raise InputError(f"{cause}, so num_envs must be 1. Leave it out.")
    return f"{cause}, so training and evaluation take turns on it."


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


def _versions() -> dict[str, str]:
    packages = ("gumption", "jax", "jaxlib", "equinox", "optax", "gymnasium", "numpy")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}
