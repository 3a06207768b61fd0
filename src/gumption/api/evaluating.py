"""`eval`: score a run's policy in the real environment."""

import os
from collections.abc import Mapping
from typing import Any

from gumption.api import options
from gumption.api.algorithms import Algo
from gumption.api.environments import require_same_spaces, stored_recipe
from gumption.api.loading import load
from gumption.api.results import Evaluation, supplied_again
from gumption.api.wiring import build_evaluator
from gumption.core.signals import deferred_signals
from gumption.envs.simulator import Simulator
from gumption.run.folder import RunFolder


def eval(
    run: str | os.PathLike[str],
    *,
    episodes: int = 100,
    seed: int = 0,
    which: str = "best",
    env: Any = None,
    env_args: Mapping[str, Any] | None = None,
    max_episode_steps: int | None = None,
    algo: Algo | None = None,
    workers: int | None = None,
) -> Evaluation:
    """Play greedy episodes, the i-th reset with `seed + i`. The run folder is only read."""
    episodes, seed = options.episodes(episodes), options.seed(seed)
    limit, workers = options.max_episode_steps(max_episode_steps), options.workers(workers)
    env, env_args, algo = supplied_again(run, env, env_args, algo)
    folder = RunFolder(run)
    record, policy = folder.read_record(), load(run, which, algo)
    recipe = stored_recipe(record, folder.path, env, env_args, limit)
    with deferred_signals(), Simulator(recipe, workers, record.single_instance) as simulator:
        require_same_spaces(record.spec, simulator.spec)
        horizon = simulator.limit or policy.horizon
        evaluator = build_evaluator(simulator, policy.decider)
        return Evaluation(evaluator.play(policy.weights, seed, episodes, horizon), horizon)
