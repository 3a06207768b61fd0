"""The candidates that may race the first choice. Each answers one way in which that can fail."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from gumption.algorithms.lookup import lacking
from gumption.algorithms.registry import OFFERED
from gumption.core.capabilities import Capability
from gumption.core.spec import Spec
from gumption.experiments.choice.candidates import (
    TABLE,
    Probed,
    fits,
    is_preferred,
)
from gumption.training.evaluate.final.advice import discount_for
from gumption.training.evaluate.selector import SHORTEST_HORIZON
from gumption.training.feature import Candidate, Choice, Feature, turned_on

LONG_EPISODES, NO_REWARD, LATE_PAY = "long episodes", "no reward", "late pay"
"""Signs in the leader's log, and in the results of the race."""
USUAL_HORIZON = 100
"""The steps that the default discount looks ahead."""
FEWEST_STEPS, FEWEST_SECONDS = 100_000, 40
"""A smaller budget is not divided, since each part would be too small to judge."""
STEP_ROUNDS, TIME_ROUNDS = 10, 12
STARTUP_SECONDS = 7
"""A round has this on top of its share of the time, since a challenger must compile."""
MOST_UPDATES = 100_000
"""Under a budget of steps, an off-policy challenger would make at most this many updates."""
MANY_MOTORS = 3
"""The cost of action noise adds up over dimensions, and from this many it may swamp the reward."""
REPLAYS = "it learns from each step many times"
WIDE_TASK = 64
"""From this many observed numbers or action outputs, a wider network is tried."""


class Challenger(NamedTuple):
    algo: str
    reason: str
    changes: Mapping[str, Any] = {}
    """The settings that name it."""
    sizes: Mapping[str, Any] = {}
    """Further settings, which only fit it to the budget."""
    sign: str = ""
    refines: bool = False
    hint: str = ""
    """`Entrant` describes these three."""


def leading(algo: str) -> str:
    """The sign that this algorithm leads the race."""
    return f"{algo} leads"


def round_length(choice: Choice) -> tuple[int | None, float | None]:
    """The steps and the seconds of a round. With a time budget alone, steps are not limited."""
    config, options = choice.config, choice.options
    steps = None if config.steps is None else choice.problem.steps // STEP_ROUNDS
    if options.time is None:
        return steps, None
    return steps, STARTUP_SECONDS + options.time / options.turns / TIME_ROUNDS


def may_race(probed: Probed, choice: Choice, features: Sequence[Feature]) -> bool:
    options, spec = choice.options, probed.spec
    seconds = (options.time or math.inf) / options.turns
    is_short = choice.problem.steps < FEWEST_STEPS or seconds < FEWEST_SECONDS
    # A challenger needs copies of its own, and a score.
    is_scarce = probed.copies.single or probed.copies.most == 1 or options.eval_episodes == 0
    # A compiled table makes millions of steps a second, so any other learner would be far slower.
    is_settled = choice.agent.has(Capability.TABULAR) and probed.backend == "compiled"
    is_settled |= is_preferred(spec, options, features)
    is_settled |= not all(each.allows_racing for each in turned_on(features, options.settings))
    return not (is_short or is_scarce or is_settled or spec.has_large_images or spec.trial)


def challengers(probed: Probed, choice: Choice, features: Sequence[Feature]) -> list[Challenger]:
    """Those that the task, the features and the user's settings allow, the likeliest first."""
    options = choice.options
    return [
        each
        for each in _portfolio(probed, choice)
        if fits(Candidate(each.algo, each.reason), probed.spec, options, features)
        and not lacking(OFFERED[each.algo], options.settings)
        and options.settings.keys().isdisjoint(each.changes)
        and (each.changes or each.algo != choice.config.algo)
    ]


def _portfolio(probed: Probed, choice: Choice) -> Iterator[Challenger]:
    spec, limit = probed.spec, probed.limit
    yield Challenger("ppo", "it seeks out new states", {"curiosity": 0.05}, sign=NO_REWARD)
    if spec.has_images and not spec.observation.resizes:
        yield Challenger("ppo", "it reads the grid as a table of numbers", {"encoder": "flat"})
    yield Challenger("ppo", "it makes the most of quick steps")
    if spec.has_images:
        return
    yield Challenger("xqc", REPLAYS)
    if probed.is_costly(choice.options):
        yield _dqn(probed, choice)
    gentle = Challenger("ppo", "it explores with less noise", {"initial_std": 0.3})
    if spec.actions.continuous >= MANY_MOTORS:
        yield gentle
    if limit is None or limit > USUAL_HORIZON:
        gamma = {"gamma": discount_for(limit or SHORTEST_HORIZON)}
        yield Challenger(
            "ppo", "it looks further ahead", gamma, sign="" if limit else LONG_EPISODES
        )
    yield _refinement("it trusts its critic more than noisy rewards", lam=0.6)
    yield _refinement("it remembers the episode so far", recurrent=True)._replace(sign="")
    reason, linear = "it compares whole episodes, however late they pay", {"hidden": ()}
    yield Challenger("cem", reason, sizes=linear | {"population": 32}, hint=LATE_PAY)
    if not probed.is_costly(choice.options):
        yield _dqn(probed, choice)
    if probed.shows_state:
        yield Challenger(TABLE.algo, "it keeps a value for each state")
    yield _refinement("it leaves out the noise of distant rewards", gamma=0.8)
    if _width(spec) >= WIDE_TASK:
        yield _refinement("it has a wider network", hidden=(256, 256))
    if 0 < spec.actions.continuous < MANY_MOTORS:
        yield gentle
    yield Challenger("xqc", "its noise builds up momentum", {"hold_noise": True}, hint=NO_REWARD)


def _refinement(reason: str, **changes: Any) -> Challenger:
    return Challenger("ppo", reason, changes, sign=leading("ppo"), refines=True)


def _dqn(probed: Probed, choice: Choice) -> Challenger:
    """Many environments and few, large updates, so that it is not far slower than the leader."""
    steps, is_timed = choice.problem.steps, choice.config.steps is None
    every = 8.0 if is_timed else max(8.0, steps / MOST_UPDATES)
    sizes: dict[str, float] = {"num_envs": min(16, probed.copies.most or 16), "rollout_steps": 16}
    sizes |= {"train_every": every, "batch_size": 256, "target_rate": 0.05}
    return Challenger("dqn", REPLAYS, sizes=sizes)


def _width(spec: Spec) -> int:
    observed = sum(field.size for field in spec.observation.fields)
    return max(observed, sum(spec.actions.options) + spec.actions.continuous)
