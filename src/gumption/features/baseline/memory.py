"""Finds out whether a rule's actions depend on the past, so that the policy is shown it too."""

from typing import Any

import jax
import numpy as np

from gumption.core.records import Obs
from gumption.core.spaces.observations import empty_obs
from gumption.core.spaces.vectors import action_features, observation_features
from gumption.core.spec import Spec
from gumption.features.history.hidden_state import WIDEST_HISTORY
from gumption.training.evaluate.evaluator import Evaluator, Move
from gumption.training.evaluate.players import RulePlayer
from gumption.training.inputs import Rule

TEST_STEPS = 30
LONGEST_HISTORY = 16


class Forgetting(RulePlayer):
    """Starts the rule anew before every step."""

    def decide(self, env_ids: np.ndarray, obs: Obs) -> list[Any]:
        self.begin(env_ids.tolist(), np.zeros(1, int))
        return super().decide(env_ids, obs)


def uses_memory(rule: Rule, evaluator: Evaluator, seed: int, seconds: float) -> bool:
    """Whether the rule acts differently in the start of an episode if it forgets at each step."""

    def actions(player: RulePlayer) -> list[np.ndarray]:
        moves: list[Move] = []
        evaluator.play(player, seed, 1, TEST_STEPS, moves.append, seconds / 2)
        return jax.tree.leaves([evaluator.spec.actions.encode(list(x.action)) for x in moves])

    usual, forgetting = (
        kind(rule, evaluator.spec, evaluator.envs) for kind in (RulePlayer, Forgetting)
    )
    return usual.has_memory and not all(map(np.array_equal, actions(usual), actions(forgetting)))


def history_for(spec: Spec) -> int:
    seen = observation_features(spec, empty_obs(spec), np)
    done = action_features(spec, spec.actions.blank(), np)
    return max(1, min(LONGEST_HISTORY, WIDEST_HISTORY // (seen.size + done.size)))
