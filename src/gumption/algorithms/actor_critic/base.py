"""What the actor-critics share: two critics of an action, as a check on each other."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from gumption.algorithms.replay_agent import ReplayAgent, ReplayState
from gumption.algorithms.scales import Scales
from gumption.core.records import Action, Clock, Obs, Tree
from gumption.core.settings import COUNT, RATE, UNIT, WIDTH, Range, setting
from gumption.core.spec import Spec
from gumption.ops.descent import trainable

Net = Callable[[Array], Array]
Critics = tuple[Net, Net]


class Policy(NamedTuple):
    scales: Scales
    actor: Net
    critics: Critics


def q_values(critics: Critics, inputs: Array, action: Array) -> list[Array]:
    joined = jnp.concatenate([inputs, action], axis=-1)
    return [critic(joined)[..., 0] for critic in critics]


def believed(critics: Critics, inputs: Array, action: Array, pessimism: ArrayLike) -> Array:
    """From the critics' mean, at a pessimism of 0, to the lower of them, at 1."""
    first, second = q_values(critics, inputs, action)
    return (first + second - pessimism * jnp.abs(first - second)) / 2


def critic_loss(critics: Critics, inputs: Array, action: Array, targets: Array) -> Array:
    first, second = q_values(critics, inputs, action)
    return 0.5 * jnp.mean((first - targets) ** 2 + (second - targets) ** 2)


@dataclass(frozen=True, kw_only=True)
class ActorCritic(ReplayAgent):
    """Its learner has `actor` and `critics`, each with its optimiser, and `targets`."""

    accepts: ClassVar[str] = "continuous (Box) actions"

    # With fewer, a runner tends to settle for the first gait that it finds.
    warmup_steps: int = setting(5000, "Steps before learning starts.", Range(0, COUNT.high))
    hidden: tuple[int, ...] = setting((128, 128), "Layer widths of actor and critics.", WIDTH)
    pessimism: float = setting(1.0, "1 believes the lower critic, and 0 their mean.", UNIT)
    target_rate: float = setting(0.01, "How far the target critics move per update.", RATE)

    @classmethod
    def refusal(cls, spec: Spec) -> str | None:
        return "needs continuous (Box) actions" if spec.actions.options else None

    @classmethod
    def default_steps(cls, spec: Spec) -> int:
        return 50_000

    @abstractmethod
    def choose(self, actor: Net, inputs: Array, key: Array | None) -> Array:
        """An action from -1 to 1: the best one or, given a key, an exploring one."""

    def doubt(self, scales: Scales) -> ArrayLike:
        """The pessimism in force."""
        return self.pessimism

    def policy(self, state: ReplayState) -> Policy:
        return Policy(state.gauge.scales, state.learner.actor.net, state.learner.critics.net)

    def adopt(self, state: ReplayState, policy: Policy) -> ReplayState:
        scales, actor, critics = policy
        learner = state.learner._replace(
            actor=trainable(actor), critics=trainable(critics), targets=critics
        )
        return ReplayState(learner, state.gauge.adopt(scales), state.replay)

    def act(
        self, policy: Policy, carry: Tree, obs: Obs, key: Array, clock: Clock, explore: bool
    ) -> tuple[Tree, Action, Tree]:
        values = self.choose(policy.actor, policy.scales.encoder(obs), key if explore else None)
        if explore:
            uniform = jax.random.uniform(key, values.shape, minval=-1, maxval=1)
            values = jnp.where(self.acts_at_random(clock), uniform, values)
        return carry, Action(jnp.zeros((len(values), 0), jnp.int32), values), ()

    def value(self, policy: Policy, carry: Tree, obs: Obs) -> Array:
        inputs = policy.scales.encoder(obs)
        action = self.choose(policy.actor, inputs, None)
        return policy.scales.value(
            believed(policy.critics, inputs, action, self.doubt(policy.scales))
        )
