"""What `train` chooses when it is not told: the algorithm and the budget."""

import dataclasses
from collections.abc import Collection

from gumption.algorithms import ALGORITHMS
from gumption.core.protocols import Agent
from gumption.core.spec import Spec

FEW_STEPS = 30_000
"""Up to here, replay learns more from a budget than PPO does, and takes a few minutes at most."""
SLOW_STEP_SECONDS = 1e-3
"""Against the clock, replay wins only if a step costs about as much as one of its updates."""
SECONDS_PER_PPO_STEP = 15e-6
PATIENCE_WITH_A_TARGET = 5


def choose_algorithm(
    spec: Spec, steps: int | None, settings: Collection[str] = ()
) -> tuple[str, str]:
    """The default for a task and a budget, and why. It has every one of `settings` if any has."""
    usual = "ppo", "it takes any spaces and makes the most of quick steps"
    frugal = [
        (name, "the budget has few steps, and it learns most from each")
        for name in ("dqn", "simba")
        if not ALGORITHMS[name].refusal(spec)
    ]
    few = steps is not None and steps <= FEW_STEPS
    ranked = [*frugal, usual] if few else [usual, *frugal]
    if lacking := _lacking(ranked[0][0], settings):
        for name, _ in ranked:
            if not _lacking(name, settings):
                return name, f"it has the setting {lacking[0]}"
    return ranked[0]


def steps_in(seconds: float, step_seconds: float) -> int:
    """Roughly how many steps a time budget holds."""
    return max(1, round(0.8 * seconds / (step_seconds + SECONDS_PER_PPO_STEP)))


def default_budget(algorithm: type[Agent], spec: Spec, has_target: bool) -> int:
    return algorithm.default_steps(spec) * (PATIENCE_WITH_A_TARGET if has_target else 1)


def _lacking(name: str, settings: Collection[str]) -> list[str]:
    known = {field.name for field in dataclasses.fields(ALGORITHMS[name])}
    return [key for key in settings if key not in known]
