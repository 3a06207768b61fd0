"""What the methods with one Discrete action share, and ε-greedy exploration."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from gumption.core.protocols import Agent
from gumption.core.records import Action, Clock
from gumption.core.search import Around, Search
from gumption.core.settings import RATE, UNIT, setting
from gumption.core.spec import Spec
from gumption.ops.distributions import only_legal


@dataclass(frozen=True, kw_only=True)
class Chooser(Agent):
    accepts: ClassVar[str] = "one Discrete action, and masks"

    @classmethod
    def refusal(cls, spec: Spec) -> str | None:
        return None if spec.actions.is_one_choice else "needs a single Discrete action"


@dataclass(frozen=True, kw_only=True)
class EpsilonChooser(Chooser):
    search: ClassVar[Search] = {"explore_share": Around(3), "final_epsilon": Around(5)}

    first_epsilon: float = setting(1.0, "Share of random actions at the start.", UNIT)
    final_epsilon: float = setting(0.03, "Share of random actions after exploring.", UNIT)
    explore_share: float = setting(0.2, "Share of the budget over which ε falls.", RATE)

    def epsilon(self, clock: Clock) -> Array:
        fallen = jnp.minimum(clock.progress / self.explore_share, 1)
        return self.first_epsilon + fallen * (self.final_epsilon - self.first_epsilon)


def as_action(choice: Int[Array, " lane"]) -> Action:
    return Action(choice[:, None], jnp.zeros((len(choice), 0)))


def best_of(scores: Float[Array, "*batch action"], legal: Array | None) -> Array:
    """Flags for the legal actions that tie for the best."""
    scores = only_legal(scores, legal)
    return scores == scores.max(-1, keepdims=True)


def any_of(flags: Array, key: Array) -> Int[Array, "*batch"]:
    """One of the flagged actions, at random."""
    counts = jnp.cumsum(flags, axis=-1)
    drawn = jax.random.uniform(key, (*flags.shape[:-1], 1)) * counts[..., -1:]
    return jnp.argmax(counts > drawn, axis=-1)
