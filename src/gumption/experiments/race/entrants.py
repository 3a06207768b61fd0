"""Settles each challenger's settings, and gives the record of a race that has not begun."""

import math
from collections.abc import Sequence
from dataclasses import replace

from gumption.core.errors import InputError
from gumption.core.wording import count
from gumption.envs.simulator import Simulator
from gumption.experiments.choice.candidates import Probed
from gumption.experiments.choice.challengers import (
    Challenger,
    challengers,
    may_race,
    round_length,
)
from gumption.experiments.choice.configure import configure
from gumption.modes.in_environment import algorithm_named
from gumption.training.feature import Choice, Feature, active, turned_on
from gumption.training.race import Entrant, Race

SCORING_SHARE = 0.05
"""A score takes about this share of the steps that the first choice makes in a round."""


def new_race(
    probed: Probed, choice: Choice, features: Sequence[Feature], reason: str, simulator: Simulator
) -> Race:
    """Where racing would not pay, the race has one entrant and is over."""
    config = choice.config
    entrants = [Entrant(algo=config.algo, settings=config.settings, reason=reason)]
    if config.devices * config.hosts == 1 and may_race(probed, choice, features):
        features = [each.for_challenger() for each in features]
        for challenger in challengers(probed, choice, features):
            entrants += _entrant(challenger, probed, choice, features, simulator)
    steps, seconds = round_length(choice)
    time = (choice.options.time or math.inf) / choice.options.turns
    expected = steps or choice.problem.steps * (seconds or 0) / time
    # A convolutional network on real images keeps every core busy by itself.
    fields = config.spec.observation.fields
    has_pixels = any(field.image and field.dtype.kind != "f" for field in fields)
    return Race(
        entrants=entrants,
        round_steps=steps,
        round_seconds=seconds,
        score_steps=round(SCORING_SHARE * expected),
        uses_spare_cores=steps is None and not has_pixels,
        is_over=len(entrants) == 1,
    )


def race_notes(race: Race | None) -> list[str]:
    if race is None or race.is_over:
        return []
    when = "on spare cores, or if it stalls" if race.uses_spare_cores else "if it stalls"
    others = count(len(race.entrants) - 1, "other candidate")
    return [f"Up to {others} will be tried {when}, and the best takes over."]


def _entrant(
    challenger: Challenger,
    probed: Probed,
    first: Choice,
    features: Sequence[Feature],
    simulator: Simulator,
) -> list[Entrant]:
    """It is empty if the challenger's settings cannot go with the task or a feature."""
    algo, reason, changes, sizes, sign, refines, hint = challenger
    settings = {**sizes, **changes, **first.options.settings}
    options = replace(first.options, settings=settings, steps=first.config.steps)
    try:
        choice, _ = configure(probed, options, features, algorithm_named(algo))
        config, on = choice.config, turned_on(features, choice.config.settings)
        for feature in active(features, config.settings):
            config = feature.settle(choice, simulator, on).updated(config)
    except InputError:
        return []
    entrant = Entrant(algo=algo, settings=config.settings, reason=reason, changes=dict(changes))
    return [replace(entrant, sign=sign, hint=hint, refines=refines, survey_due=config.survey_due)]
