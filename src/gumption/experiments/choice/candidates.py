"""Ranks the algorithms that could learn a probed problem. Nothing here touches an environment."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from gumption.algorithms.actor_critic.sac import is_long_and_high_dimensional
from gumption.algorithms.lookup import lacking
from gumption.algorithms.registry import OFFERED
from gumption.algorithms.tabular.table import count_states
from gumption.core.spec import Spec
from gumption.experiments.choice.copies import CopyPlan
from gumption.training.feature import Candidate, Feature, active, turned_on
from gumption.training.options import TrainOptions

FEW_STEPS = 30_000
"""Up to this budget, off-policy methods learn more than PPO does, within a few minutes."""
SOME_STEPS, PLENTY_OF_STEPS = 100_000, 1_000_000
"""Up to these budgets XQC tends to beat PPO: on any continuous actions, and on many dimensions."""
SLOW_STEP_SECONDS = 1e-3
"""With a time budget, replay wins only if a step costs about as much as one of its updates."""
COSTLY_STEP_SECONDS = 1e-4
"""From this cost on, XQC tends to be ahead of PPO at equal time."""
SECONDS_PER_PPO_STEP = {"vectors": 15e-6, "grids": 50e-6, "large images": 2e-3}
MOST_PAIRS, TRIES_PER_PAIR = 10_000, 50
TABLE = Candidate("q-learning", "the task is small enough for a table of all its states")


@dataclass(frozen=True)
class Probed:
    """What is known of an environment before training. Its name is left out on purpose."""

    spec: Spec
    backend: str = "python"
    limit: int | None = None
    step_seconds: float = 0.0
    shows_state: bool = False
    """Whether the observation was found to be the whole state. Only a table needs to know."""
    copies: CopyPlan = field(default_factory=CopyPlan)
    idles: bool = False
    """Whether it is a vector environment that spends a step on each reset."""
    steps_played: int = 0
    notes: Sequence[str] = ()

    def is_costly(self, options: TrainOptions) -> bool:
        """Without a budget of time, no choice depends on timing."""
        return options.time is not None and self.step_seconds >= COSTLY_STEP_SECONDS

    def learning_seconds(self, options: TrainOptions) -> float | None:
        """For each step: as long as the step takes, or longer if `--steps` leaves time over."""
        if options.time is None or not (self.step_seconds or self.backend == "compiled"):
            return None
        spare = options.time / options.turns / 2 / (options.steps or math.inf) - self.step_seconds
        return max(self.step_seconds, spare)

    def expected_steps(self, options: TrainOptions) -> int | None:
        """The steps that the user's budget allows, or None if they gave none."""
        if options.time is None:
            return options.steps
        fitting = steps_in(options.time / options.turns, self.step_seconds, self.spec)
        return min(options.steps or fitting, fitting)


def candidates(
    probed: Probed, options: TrainOptions, features: Sequence[Feature] = ()
) -> list[Candidate]:
    """Returns the best first. If no algorithm fits, the usual one is returned, to be refused."""
    spec, steps_bind = probed.spec, options.time is None or probed.step_seconds > SLOW_STEP_SECONDS
    ranked = _preferred(spec, options, features)
    ranked += [TABLE] * (probed.shows_state and may_choose_a_table(probed, options, features))
    is_plain = all(each.allows_racing for each in turned_on(features, options.settings))
    steps = probed.expected_steps(options) if steps_bind else None
    ranked += _usual(probed, options, steps, is_plain and not spec.has_images)
    fitting = [each for each in ranked if fits(each, spec, options, features)] or ranked[:1]
    if not (missing := lacking(OFFERED[fitting[0].algo], options.settings)):
        return [each for each in fitting if not lacking(OFFERED[each.algo], options.settings)]
    return [
        each._replace(reason=f"it has the setting {missing[0]}")
        for each in fitting
        if not lacking(OFFERED[each.algo], options.settings)
    ] or fitting


def may_choose_a_table(probed: Probed, options: TrainOptions, features: Sequence[Feature]) -> bool:
    """Whether every action could be tried in every state many times, and nothing is preferred."""
    spec = probed.spec
    if options.algorithm or is_preferred(spec, options, features):
        return False
    if not fits(TABLE, spec, options, features):
        return False
    steps = probed.expected_steps(options) or OFFERED[TABLE.algo].default_steps(spec)
    pairs = count_states(spec) * spec.actions.options[0]
    return pairs <= MOST_PAIRS and pairs * TRIES_PER_PAIR <= steps


def steps_in(seconds: float, step_seconds: float, spec: Spec) -> int:
    """Roughly how many steps a time budget holds, with PPO on a small CPU."""
    kind = "large images" if spec.has_large_images else "grids" if spec.has_images else "vectors"
    return max(1, round(0.8 * seconds / (step_seconds + SECONDS_PER_PPO_STEP[kind])))


def is_preferred(spec: Spec, options: TrainOptions, features: Sequence[Feature]) -> bool:
    """Whether a feature calls for an algorithm of its own."""
    return bool(_preferred(spec, options, features))


def _preferred(spec: Spec, options: TrainOptions, features: Sequence[Feature]) -> list[Candidate]:
    found = (x for feature in active(features, options.settings) for x in feature.candidates(spec))
    return [each for each in found if not OFFERED[each.algo].refusal(spec)]


def _usual(
    probed: Probed, options: TrainOptions, steps: int | None, is_plain: bool
) -> list[Candidate]:
    """`is_plain` is false with images, and with a feature whose defaults suit SAC and SimBa."""
    usual = [Candidate("ppo", "it takes any spaces and makes the most of quick steps")]
    reason = "the budget has few steps, and it learns most from each"
    is_moderate = steps and steps <= PLENTY_OF_STEPS and probed.backend != "compiled"
    if probed.spec.has_images:
        usual.insert(0, Candidate("pqn", "it learns soonest from images"))
    elif is_plain and steps and steps <= SOME_STEPS:
        usual.insert(0, Candidate("xqc", reason))
    elif is_plain and probed.is_costly(options):
        usual.insert(0, Candidate("xqc", "steps are costly, and it learns from each many times"))
    elif steps and is_moderate and is_long_and_high_dimensional(probed.spec, steps):
        many = "with many action dimensions it tends to learn more from a budget of steps"
        usual.insert(0, Candidate("xqc" if is_plain else "sac", many))
    efficient = [Candidate(name, reason) for name in ("dqn", *["xqc"] * is_plain, "simba")]
    ranked = efficient + usual if steps is not None and steps <= FEW_STEPS else usual + efficient
    return [each for each in ranked if not OFFERED[each.algo].refusal(probed.spec)]


def fits(
    candidate: Candidate, spec: Spec, options: TrainOptions, features: Sequence[Feature]
) -> bool:
    kind = OFFERED[candidate.algo]
    on = turned_on(features, options.settings)
    return not kind.refusal(spec) and all(x.accepts(kind) and not x.rules_out(kind) for x in on)
