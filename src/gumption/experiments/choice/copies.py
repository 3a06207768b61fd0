"""Decides how many copies of a Python environment a run may have."""

import math
import time
from typing import NamedTuple

import numpy as np

from gumption.core.errors import InputError
from gumption.core.settings import NUM_ENVS, read_int
from gumption.core.spaces.observations import take_rows
from gumption.core.wording import count, duration
from gumption.envs.python.random_walk import RandomWalk
from gumption.envs.simulator import Simulator
from gumption.training.collect.survey import FIRST_LOOK_STEPS, survey
from gumption.training.options import TrainOptions
from gumption.training.randomness import first_survey_seed

RESET_SHARE = 0.1
"""The share of a time budget that resetting every copy once may take."""
MOST_ISOLATED = 8
"""The cap on the default `num_envs`, where each copy needs a process."""
LONGEST_FIRST_EPISODE = 1000
TIMING_SECONDS = 0.1
"""Quick steps are timed for this long, so that one pause of the process hardly moves their mean."""


class CopyPlan(NamedTuple):
    most: int | None = None
    """A cap on the default `num_envs`."""
    single: bool = False
    """Whether there is one instance, or one vector environment, which evaluation shares."""
    reason: str = ""
    always_said: bool = True
    """False if the reason matters only where the cap binds."""


def first_look(options: TrainOptions, simulator: Simulator) -> tuple[int, float]:
    """Takes a few random steps, which show a broken contract early.

    Returns their count, and the cost of a step with its share of a reset.
    """
    cost_matters = options.time is not None and options.algorithm is None
    if simulator.natively_compiled or (options.eval_episodes == 0 and not cost_matters):
        return 0, 0.0
    seconds = options.time / 100 if options.time else math.inf
    env, seed = simulator.first_env(), first_survey_seed(options.seed)
    least = TIMING_SECONDS if options.time and options.steps is None else 0.0
    seen = survey(env, simulator.spec, seed, FIRST_LOOK_STEPS, seconds, least_seconds=least)
    steps, reset = len(seen.steps.reward), simulator.timer.reset_seconds
    if options.time is None or reset < 100 * seen.step_seconds + 1e-3:
        return steps, seen.step_seconds
    # Resets may be most of the cost, so the length of an episode matters.
    episodes = int(seen.steps.ended.sum())
    if not episodes:
        walk, until = RandomWalk(env, 0, simulator.spec, seed, seed), time.perf_counter() + seconds
        walk.obs = take_rows(seen.steps.next_obs, np.array([-1]))
        while (
            walk.obs is not None and steps < LONGEST_FIRST_EPISODE and time.perf_counter() < until
        ):
            walk.step()
            steps += 1
    return steps, seen.step_seconds + reset * max(1, episodes) / steps


def plan_copies(options: TrainOptions, simulator: Simulator, backend: str) -> CopyPlan:
    name, asked = simulator.factory.name, options.settings.get("num_envs")
    asked = None if asked is None else read_int("num_envs", asked, NUM_ENVS)
    needs_copies = options.eval_episodes != 0 or asked != 1 or options.side_by_side
    if backend != "python" or not (needs_copies or simulator.vector):
        return CopyPlan()
    if simulator.is_single():
        return _single(simulator, asked)
    held_out = bool(simulator.factory.eval_arguments)
    may_be_single = asked in (None, 1) and not held_out
    most, reason = _affordable(options, simulator)
    if most == 1 and may_be_single and not options.side_by_side:
        simulator.keep_to_one()
        return CopyPlan(1, True, f"{reason} Training and evaluation take turns on it.")

    copies = simulator.copies(may_fail_later=True)
    cause = f"Copies of {name} share state"
    if copies.replay_each_other:
        cause = f"Every copy of {name} goes through the same sequence of episodes"
    if (copies.share_state or copies.replay_each_other) and may_be_single:
        simulator.keep_to_one()
        return CopyPlan(1, True, f"{cause}, so there is one, and evaluation takes turns on it.")
    if copies.replay_each_other:
        remedy = "so there is one" if asked in (None, 1) else "so leave num_envs out"
        return CopyPlan(1, False, f"{cause}, {remedy}.")
    if copies.share_state or (not simulator.failure and simulator.for_evaluation.isolated):
        most = min(most or MOST_ISOLATED, MOST_ISOLATED)
        return CopyPlan(most, False, f"{cause}, so each has a process of its own.")
    return CopyPlan(most, False, reason, always_said=False)


def _affordable(options: TrainOptions, simulator: Simulator) -> tuple[int | None, str]:
    each = simulator.timer.reset_seconds + simulator.build_seconds
    if options.time is None or not each:
        return None, ""
    most = 1 << int(math.log2(max(1, RESET_SHARE * options.time / options.turns / each)))
    starting = f"Starting an episode in a new copy takes {duration(each)}"
    return most, f"{starting}, so the time allows {count(most, 'environment')}."


def _single(simulator: Simulator, asked: int | None) -> CopyPlan:
    cause = f"Only one instance of {simulator.factory.name} can be had ({simulator.why_single})"
    num_envs = 1
    if simulator.vector:
        num_envs = simulator.vector.size
        cause = f"{simulator.factory.name} is one vector environment"
    if asked not in (None, num_envs):
        raise InputError(f"{cause}, so num_envs must be {num_envs}. Leave it out.")
    if simulator.factory.eval_arguments:
        return CopyPlan(num_envs, True)
    return CopyPlan(num_envs, True, f"{cause}, so training and evaluation take turns on it.")
