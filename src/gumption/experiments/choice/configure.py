"""Settles the budget and the settings of one algorithm on a probed problem. It does no I/O."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gumption.algorithms.lookup import lacking, require_fit, require_settings
from gumption.algorithms.registry import OFFERED
from gumption.core.capabilities import Capability
from gumption.core.errors import InputError
from gumption.core.protocols import Agent
from gumption.core.settings import read_settings
from gumption.core.spec import Problem, Spec
from gumption.core.wording import duration
from gumption.experiments.choice.candidates import Probed
from gumption.training.config import RunConfig
from gumption.training.feature import (
    ATARI,
    FRAMES,
    RECURRENT,
    STOP_AT,
    TASKS,
    Choice,
    Feature,
    active,
    require_compatible,
    turned_on,
)
from gumption.training.options import Algorithm, TrainOptions

PATIENCE_WITH_A_TARGET = 5
SHORTEST_WITH_IDLE_STEPS = 8
LONG_WAIT_SECONDS = 1800
ATARI_FRAMES = 4


def configure(
    probed: Probed, options: TrainOptions, features: Sequence[Feature], algorithm: Algorithm
) -> tuple[Choice, list[str]]:
    """Also returns notes on what was chosen. The config does not name the environment yet."""
    (name, kind, _), spec, copies = algorithm, probed.spec, probed.copies
    require_suitable(algorithm, spec, options, features)
    settings = read_settings(kind, name, options.settings)
    budget, expected, notes = _budget(probed, options, kind)
    if options.earlier and kind.has(Capability.PREDICTION):
        notes.append(f"Learning the values of the policy in {options.earlier.path}.")
    elif options.earlier:
        settings = _inherited(options.earlier.config, algorithm, settings) | settings
        notes.append(f"Starting from the policy in {options.earlier.path}.")
    if copies.single:
        settings["num_envs"] = copies.most
    problem = Problem(
        spec,
        expected,
        compiled=probed.backend == "compiled",
        num_envs=settings.get("num_envs"),
        limit=probed.limit,
        pretrained=bool(options.earlier),
        timed=options.time is not None,
        given=settings,
        learning_seconds=probed.learning_seconds(options),
    )
    for feature in active(features, settings):
        problem = feature.problem(problem, kind)
    agent = _with_defaults(kind, problem)
    is_capped = copies.most and "num_envs" not in settings and agent.num_envs > copies.most
    if is_capped:
        problem = replace(problem, num_envs=copies.most, given=settings | {"num_envs": copies.most})
        agent = _with_defaults(kind, problem)
    notes += [copies.reason] if copies.reason and (is_capped or copies.always_said) else []
    _require_images(spec, settings)
    agent = _for_idle_steps(agent, settings) if probed.idles else agent
    config = options.config("online", "", probed.backend, spec, algorithm, agent)
    conditions = {
        STOP_AT: options.stop_at is not None,
        TASKS: spec.tasks,
        ATARI: spec.atari,
        FRAMES: agent.frames > 1,
        RECURRENT: config.settings.get("recurrent"),
    }
    require_compatible(features, config.settings, conditions)
    config = replace(config, steps=budget, single_instance=copies.single)
    return Choice(config, agent, problem, options), notes


def require_suitable(
    algorithm: Algorithm, spec: Spec, options: TrainOptions, features: Sequence[Feature]
) -> None:
    """Checks that the algorithm is given what it learns from, and nothing that it cannot use."""
    (name, kind, _), on = algorithm, turned_on(features, options.known_settings)
    for feature in features:
        if feature not in on and kind.has(feature.required_by):
            raise InputError(f"{name} must {feature.purpose}. Give it {feature.label()}.")
    require_settings(name, kind, options.settings, spec)
    if refused := next((each for each in on if not each.accepts(kind)), None):
        able = [
            other
            for other, known in OFFERED.items()
            if not (known.refusal(spec) or _lacks_data(known, options, on))
            and all(x.accepts(known) if x in on else not known.has(x.required_by) for x in features)
        ]
        remedy = f"Use --algo with one of: {', '.join(able)}." if able else "No algorithm can."
        raise InputError(f"{name} cannot {refused.purpose}. {remedy}")
    if _lacks_data(kind, options, on):
        also = ", or give `gumption train` --demos DATA" * kind.has(Capability.DEMONSTRATIONS)
        raise InputError(f"{name} learns from a log. Use `gumption fit DATA`{also}.")
    require_fit(name, kind, spec)


def _lacks_data(kind: type[Agent], options: TrainOptions, features: Sequence[Feature]) -> bool:
    is_taught = options.earlier or any(each.teaches for each in features)
    return kind.has(Capability.OFFLINE) and not (kind.has(Capability.DEMONSTRATIONS) and is_taught)


def _budget(
    probed: Probed, options: TrainOptions, kind: type[Agent]
) -> tuple[int | None, int, list[str]]:
    """The budget in steps if there is one, the steps to plan for, and notes."""
    if (expected := probed.expected_steps(options)) is not None:
        return options.steps, expected, []
    budget = kind.default_steps(probed.spec)
    budget *= 1 if options.stop_at is None else PATIENCE_WITH_A_TARGET
    budget *= kind.longer_if_compiled if probed.backend == "compiled" else 1
    notes = [f"No budget was given, so it is {budget:,} steps; --steps or --time sets one."]
    if (seconds := budget * probed.step_seconds) > LONG_WAIT_SECONDS:
        notes.append(
            f"On one core those take about {duration(seconds)}. "
            "`gumption check` recommends a method and a budget for so slow a simulator."
        )
    return budget, budget, notes


def _with_defaults(kind: type[Agent], problem: Problem) -> Agent:
    spec = problem.spec
    usual: dict[str, Any] = {"frames": ATARI_FRAMES} if spec.atari and spec.has_images else {}
    return kind(**usual | kind.defaults(problem) | dict(problem.given))


def _require_images(spec: Spec, settings: dict[str, Any]) -> None:
    if spec.has_images:
        return
    cause = f"is for images, and the observation {spec.observation} holds none"
    if settings.get("frames", 1) > 1:
        raise InputError(f"frames {cause}. For the recent past of other numbers, set history.")
    if settings.get("encoder", "auto") not in ("auto", "flat"):
        raise InputError(f"encoder {cause}. Leave it out, or give a Box of height, width, channel.")


def _for_idle_steps(agent: Agent, settings: dict[str, Any]) -> Agent:
    cause = "This vector environment spends a step on each reset, so"
    if agent.frames > 1:
        raise InputError(f"{cause} frames cannot be stacked. Use its same-step autoreset mode.")
    if agent.rollout_steps >= SHORTEST_WITH_IDLE_STEPS:
        return agent
    if "rollout_steps" in settings:
        raise InputError(
            f"{cause} rollout_steps must be at least {SHORTEST_WITH_IDLE_STEPS}. Leave it out."
        )
    return replace(agent, rollout_steps=SHORTEST_WITH_IDLE_STEPS)


def _inherited(earlier: RunConfig, algorithm: Algorithm, given: dict[str, Any]) -> dict[str, Any]:
    """The settings that give a stored policy its shape, and its values their meaning."""
    name, kind, _ = algorithm
    unknown = lacking(kind, earlier.settings)
    known = {key: value for key, value in earlier.settings.items() if key not in unknown}
    stored = read_settings(kind, name, known)
    for key in kind.fixed_settings:
        if key in given and given[key] != stored[key]:
            raise InputError(
                f"The policy to start from has {key}={stored[key]}, which cannot change. "
                f"Leave {key} out, or train without --from."
            )
    kept = (*kind.fixed_settings, *kind.inherited_settings)
    return {key: stored[key] for key in kept if key in stored}
