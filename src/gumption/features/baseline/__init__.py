"""`--baseline`: starts from the user's rule, and scores the result against it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from gumption.core.capabilities import Capability
from gumption.core.errors import InputError
from gumption.core.protocols import Agent
from gumption.core.spec import Problem, Spec
from gumption.core.wording import count, printable
from gumption.features.given_policy import GivenPolicy
from gumption.training.config import Json
from gumption.training.feature import HOSTS, Choice, Features, option
from gumption.training.inputs import Input, Rule, StoredRun
from gumption.training.options import TrainOptions

if TYPE_CHECKING:
    from gumption.envs.factory import EnvFactory
    from gumption.envs.simulator import Simulator
    from gumption.training.collect.collector import Collector
    from gumption.training.evaluate.evaluator import Evaluator
    from gumption.training.evaluate.players import Player
    from gumption.training.evaluate.selector_state import SelectionRules
    from gumption.training.loop import Hook, Loop
    from gumption.training.result import Result
    from gumption.training.setup import Setup
    from gumption.training.store.folder import RunFolder

RANDOM = "random"
SHARE_OF_STEPS, MOST_EXAMPLES, MOST_BYTES = 0.1, 40_000, 64 << 20
"""Limits on the steps at which the rule is asked for its action."""
CANNOT_IMITATE = (
    Capability.POLICY_SEARCH | Capability.MODEL | Capability.OFFLINE | Capability.SUBGOALS
)


@dataclass(frozen=True, kw_only=True)
class Baseline(GivenPolicy):
    name = "baseline"
    purpose = "be compared with a baseline"
    allows_racing = True
    excludes = Capability.META | Capability.PREDICTION
    conflicts: ClassVar = {HOSTS: "the baseline plays in one process"}

    baseline: Input | None = option(
        "The rule (file.py:name) or run to beat. Training starts by imitating it.", "POLICY"
    )
    examples: int = 0
    """The steps at which the rule is asked. With 0 it is only scored."""

    @classmethod
    def read(cls, keywords: dict[str, Any]) -> Self:
        """REINFORCE has a setting of the same name, which is true or false."""
        is_setting = str(keywords.get("baseline")).lower() in ("true", "false", "0", "1")
        return cls() if is_setting else super().read(keywords)

    def load(self, find_rule: Callable[[Any], Rule]) -> Self:
        is_random = isinstance(self.rule, str) and self.rule == RANDOM
        return self.holding(RANDOM, None) if is_random else super().load(find_rule)

    def reopen(self, stored: StoredRun) -> Self:
        return self if self.baseline == Input(RANDOM) else super().reopen(stored)

    def prepare_env(self, factory: "EnvFactory", options: TrainOptions) -> "EnvFactory":
        if options.eval_episodes == 0:
            raise InputError("--baseline needs evaluation, and --eval-episodes 0 forbids it.")
        return super().prepare_env(factory, options) if self.rule else factory

    def probe(self, simulator: "Simulator", options: TrainOptions, others: Features) -> Self:
        """Another start, or another source of behaviour, comes before imitating the rule."""
        is_taught = any(x.teaches or x.hides_reward or x.avoids_resets for x in others)
        imitates = self.rule and not (options.earlier or is_taught)
        return replace(self, examples=MOST_EXAMPLES if imitates else 0)

    def rules_out(self, algorithm: type[Agent]) -> bool:
        return bool(self.examples) and algorithm.has(Capability.TABULAR)

    def problem(self, problem: Problem, algorithm: type[Agent]) -> Problem:
        imitates = self._is_imitated_by(algorithm, problem.spec)
        return replace(problem, pretrained=problem.pretrained or imitates)

    def settle(self, choice: Choice, simulator: "Simulator", others: Features) -> Self:
        super().settle(choice, simulator, others)
        spec, agent = choice.config.spec, choice.agent
        if not self._is_imitated_by(type(agent), spec):
            return replace(self, examples=0)
        row_bytes = (1 + agent.frames) * sum(
            field.size * (1 if field.image else 4) for field in spec.observation.fields
        )
        affordable = math.ceil(SHARE_OF_STEPS * choice.problem.steps)
        return replace(self, examples=min(self.examples, affordable, MOST_BYTES // row_bytes + 1))

    def for_challenger(self) -> Self:
        """Challengers start afresh, in case the rule leads only to a local optimum."""
        return replace(self, examples=0)

    def survey(self, setup: "Setup", loop: "Loop") -> Json:
        from gumption.features.baseline.memory import history_for, uses_memory
        from gumption.training.randomness import first_survey_seed

        config, evaluator = setup.config, setup.evaluator
        if evaluator is None or not self._is_imitated_by(type(setup.agent), config.spec):
            return {}
        seed, seconds = first_survey_seed(config.seed), (config.time or math.inf) / 20
        before, state = evaluator.steps, loop.selector.state
        remembers = uses_memory(self.rule, evaluator, seed, seconds)
        state.eval_steps += evaluator.steps - before
        state.survey_steps += evaluator.steps - before
        if not remembers:
            return {}
        history = history_for(config.spec)
        setup.runtime.say(
            f"The policy gets a history of {count(history, 'step')}, since {self.title} remembers "
            "the past; --set history=N sets another length."
        )
        return {"history": history}

    def wrap_agent(self, agent: Agent, setup: "Setup") -> Agent:
        from gumption.features.baseline.imitation import Imitating

        if not self._is_imitated_by(type(setup.agent), setup.config.spec):
            return agent
        return replace(Imitating.around(agent, setup.config.spec), capacity=self.examples)

    def hooks(self, collector: "Collector", setup: "Setup", folder: "RunFolder") -> "list[Hook]":
        from gumption.features.baseline.labelling import Labeller

        imitates = self._is_imitated_by(type(setup.agent), setup.config.spec)
        return [Labeller(collector, self.rule, setup, self.examples)] if imitates else []

    def selection(self, rules: "SelectionRules") -> "SelectionRules":
        return replace(rules, baseline=self)

    @property
    def title(self) -> str:
        """With `player`, this makes the feature the `Opponent` of model selection."""
        return printable(str(self.baseline) or getattr(self.rule, "__name__", "the baseline"))

    def player(self, evaluator: "Evaluator", seed: int) -> "Player":
        from gumption.training.evaluate.players import RulePlayer

        if self.rule is None:
            return evaluator.random(seed)
        return RulePlayer(self.rule, evaluator.spec, evaluator.envs)

    def opening(self) -> list[str]:
        if self.examples:
            return [f"Training starts by imitating {self.title}, and then improves on it."]
        return [f"The result is compared with {self.title}, which training does not imitate."]

    def summary(self, result: "Result") -> list[str]:
        if result.baseline:
            return []
        return [
            "Time ran out before the baseline was scored. `gumption eval --baseline` scores it."
        ]

    def details(self, result: "Result") -> Json:
        if not (result.baseline and result.score):
            return dict.fromkeys(("baseline_return", "lead", "lead_interval"))
        mean, ends = result.baseline.lead(result.score)
        return {"baseline_return": result.baseline.score.mean, "lead": mean, "lead_interval": ends}

    def _is_imitated_by(self, algorithm: type[Agent], spec: Spec) -> bool:
        """Imitation needs a gradient of the policy's values, or of its scores for the options."""
        scores_options = any(
            getattr(algorithm, query) is not getattr(Agent, query)
            for query in ("probabilities", "q_values")
        )
        has_gradient = algorithm.has(Capability.NETWORK) and not algorithm.has(CANNOT_IMITATE)
        return bool(self.examples and has_gradient and (scores_options or not spec.actions.options))
