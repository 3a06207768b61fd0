"""`train`: learn a policy by interaction."""

import os
from collections.abc import Mapping
from typing import Any

from gumption.api import options
from gumption.api.algorithms import Algo, find_algorithm, read_choices, stored_agent
from gumption.api.environments import new_recipe
from gumption.api.hosting import follow, lead, open_placement
from gumption.api.jobs import Spread, job_bytes
from gumption.api.planning import Request, plan
from gumption.api.presets import find_preset
from gumption.api.results import Run, Seeds, supplied_again
from gumption.api.running import begin
from gumption.api.seeding import starting_weights, train_seeds
from gumption.api.wiring import Means, OnReport
from gumption.core.errors import InputError
from gumption.core.signals import deferred_signals
from gumption.envs.simulator import Simulator
from gumption.reports.tensorboard import require_tensorboard
from gumption.run.folder import RunFolder
from gumption.run.seeds import one_run


def train(
    env: Any,
    *,
    algo: Algo | None = None,
    steps: float | str | None = None,
    time: float | None = None,
    stop_at: float | None = None,
    seed: int = 0,
    seeds: int | None = None,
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
    jobs: int | None = None,
    address: str | None = None,
    devices: int | None = None,
    hosts: int | None = None,
    host: int | None = None,
    coordinator: str | None = None,
    tensorboard: bool = False,
    progress: bool = True,
    on_report: OnReport | None = None,
    **settings: Any,
) -> Run | Seeds:
    """Train a policy on `env`: a Gymnasium id, `file.py:Name`, a class, a function or an instance.

    Other keywords are settings of the algorithm, and go over those in `config` and `preset`.
    The options are those of `gumption train`, with `from_` for `--from`. Gives a `Run` or, with
    `seeds`, a `Seeds`. Raises `InputError` if the input is at fault, and `Stopped`, with the run
    saved, on SIGINT or SIGTERM.
    """
    means, spread = (
        Means.read(workers, step_timeout, progress, on_report),
        Spread.read(jobs, address),
    )
    seeds, earlier, start = options.seeds(seeds), None, None
    options.require_one_way(seeds is not None, spread.given, devices, hosts)
    if tensorboard:
        require_tensorboard()
    algo, settings = read_choices(config, settings, algo)
    if preset is not None:
        published = find_preset(preset, algo)
        algo, settings = algo or published.algo, published.settings | settings
        steps = published.steps if steps is None and time is None else steps

    with deferred_signals():
        means = means.on(open_placement(devices, hosts, host, coordinator))
        if means.follows:
            return follow(env, env_args, algo, means)
        with lead(means) as dismiss:
            if from_ is not None:
                source = one_run(from_)
                earlier = str(source.path.resolve()), source.read_record()
                if algo is None or not find_algorithm(algo)[1].predicts:
                    algo = type(stored_agent(earlier[1], supplied_again(from_, env, None, algo)[2]))
                start = starting_weights(earlier[0], algo)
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
                side_by_side=(seeds or 1) > 1 and spread.jobs != 1,
                turns=spread.turns(seeds or 1),
            )
            if request.stop_at is not None and request.eval_episodes == 0:
                raise InputError(
                    "--stop-at needs evaluation, and --eval-episodes 0 forbids it. Drop one."
                )
            folder = None if out is None else RunFolder(out)
            if folder:
                folder.require_unused()
            recipe = new_recipe(env, env_args, options.max_episode_steps(max_episode_steps), folder)

            with Simulator(recipe, means.workers, step_timeout=means.step_timeout) as simulator:
                planned = plan(request, simulator)
                template = planned.template(tensorboard=tensorboard, **means.placement.layout)
                agent, reasons = planned.agent, tuple(planned.reasons)
                if seeds is None:
                    ended = dismiss(
                        begin(template, agent, simulator, folder, means, start, reasons)
                    )
                    return Run.of(ended, means, (env, recipe.arguments))
                sizes = job_bytes(template.record, agent, simulator, means)
        task = spread.task(recipe, type(agent), means, start)
        group = train_seeds(template, seeds, task, sizes, folder, means, spread, reasons)
    return Seeds.of(group, type(agent), means, (env, recipe.arguments))
