"""Soft actor-critic (Haarnoja et al., 2018, arXiv:1812.05905).

Two critics learn the value of return plus entropy from replayed experience, and the actor
climbs the lower of them. The price of entropy, the temperature, adjusts itself until the
policy is as random as it is asked to be.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from gumption.algorithms.replay_agent import ReplayAgent, ReplayState, Scales
from gumption.core.records import Action, Clock, Metrics, Obs, Tree
from gumption.core.settings import NON_NEGATIVE, RATE, WIDTH, setting
from gumption.core.spec import Spec
from gumption.memory.replay import Batch
from gumption.nets.mlp import MLP
from gumption.ops.descent import Trainable, move_towards, trainable
from gumption.ops.distributions import Gaussian

Critics = tuple[MLP, MLP]


class Policy(NamedTuple):
    scales: Scales
    actor: MLP
    critics: Critics


class Learner(NamedTuple):
    actor: Trainable[MLP]
    critics: Trainable[Critics]
    targets: Critics
    log_heating: Trainable[Array]
    """The log of the temperature over its starting value."""


def gaussian(actor: MLP, inputs: Array) -> Gaussian:
    """The policy before tanh. Its log deviation stays between -6 and 1."""
    mean, spread = jnp.split(actor(inputs), 2, axis=-1)
    return Gaussian(mean, 7 * jax.nn.sigmoid(spread + 1.5) - 6)


def q_values(critics: Critics, inputs: Array, action: Array) -> list[Array]:
    joined = jnp.concatenate([inputs, action], axis=-1)
    return [critic(joined)[..., 0] for critic in critics]


def soft_value(
    actor: MLP, critics: Critics, inputs: Array, temperature: Array, key: Array
) -> tuple[Array, Array]:
    """The lower critic's value of a sampled action plus its entropy bonus, and that entropy."""
    action, log_prob = gaussian(actor, inputs).squashed_sample(key)
    return jnp.minimum(*q_values(critics, inputs, action)) - temperature * log_prob, -log_prob


def critic_loss(critics: Critics, inputs: Array, action: Array, targets: Array) -> Array:
    first, second = q_values(critics, inputs, action)
    return 0.5 * jnp.mean((first - targets) ** 2 + (second - targets) ** 2)


def actor_loss(
    actor: MLP, critics: Critics, inputs: Array, temperature: Array, key: Array
) -> tuple[Array, Array]:
    value, entropy = soft_value(actor, critics, inputs, temperature, key)
    return -value.mean(), entropy.mean()


@dataclass(frozen=True, kw_only=True)
class SAC(ReplayAgent):
    """Soft actor-critic: needs few steps, and thinks hard about each."""

    accepts: ClassVar[str] = "continuous (Box) actions"

    learning_rate: float = setting(1e-3, "Adam's step size.", RATE)
    hidden: tuple[int, ...] = setting((128, 128), "Layer widths of actor and critics.", WIDTH)
    target_rate: float = setting(0.01, "How far the target critics move per update.", RATE)
    temperature: float = setting(0.01, "First price of entropy; 0 turns it off.", NON_NEGATIVE)
    target_entropy: float = setting(-1.0, "Entropy to aim for, per action dimension.")

    @classmethod
    def refusal(cls, spec: Spec) -> str | None:
        return "needs continuous (Box) actions" if spec.actions.options else None

    @classmethod
    def default_steps(cls, spec: Spec) -> int:
        return 50_000

    def init_learner(self, spec: Spec, width: int, key: Array) -> Learner:
        actor_key, first_key, second_key = jax.random.split(key, 3)
        dimensions = spec.actions.continuous
        actor = MLP([width, *self.hidden, 2 * dimensions], actor_key, output_gain=0.01)
        sizes = [width + dimensions, *self.hidden, 1]
        critics = (MLP(sizes, first_key, output_gain=0.1), MLP(sizes, second_key, output_gain=0.1))
        return Learner(trainable(actor), trainable(critics), critics, trainable(jnp.zeros(())))

    def policy(self, state: ReplayState) -> Policy:
        return Policy(state.scales, state.learner.actor.net, state.learner.critics.net)

    def act(
        self, policy: Policy, carry: Tree, obs: Obs, key: Array, clock: Clock, explore: bool
    ) -> tuple[Tree, Action, Tree]:
        distribution = gaussian(policy.actor, policy.scales.encoder(obs))
        values = jnp.tanh(distribution.sample(key) if explore else distribution.mean)
        if explore:
            uniform = jax.random.uniform(key, values.shape, minval=-1, maxval=1)
            values = jnp.where(clock.steps < self.warmup_steps, uniform, values)
        return carry, Action(jnp.zeros((len(values), 0), jnp.int32), values), ()

    def value(self, policy: Policy, carry: Tree, obs: Obs) -> Array:
        inputs = policy.scales.encoder(obs)
        action = jnp.tanh(gaussian(policy.actor, inputs).mean)
        return policy.scales.reward_unit * jnp.minimum(*q_values(policy.critics, inputs, action))

    def update(
        self, learner: Learner, scales: Scales, batch: Batch, key: Array, clock: Clock
    ) -> tuple[Learner, Metrics]:
        target_key, actor_key = jax.random.split(key)
        inputs, next_inputs = scales.encoder(batch.obs), scales.encoder(batch.next_obs)
        temperature = self.temperature * jnp.exp(learner.log_heating.net)

        future, _ = soft_value(
            learner.actor.net, learner.targets, next_inputs, temperature, target_key
        )
        targets = batch.reward / scales.reward_unit + batch.discount * future
        loss, gradients = jax.value_and_grad(critic_loss)(
            learner.critics.net, inputs, batch.action.values, targets
        )
        critics = learner.critics.descend(gradients, self.learning_rate)

        # Against the critics before their step, so that the two steps can run side by side.
        gradients, entropy = jax.grad(actor_loss, has_aux=True)(
            learner.actor.net, learner.critics.net, inputs, temperature, actor_key
        )
        actor = learner.actor.descend(gradients, self.learning_rate)

        # Cool while the policy is more random than asked, and heat while it is less.
        surplus = entropy - self.target_entropy * batch.action.values.shape[-1]
        log_heating = learner.log_heating.descend(surplus, self.learning_rate)
        log_heating = log_heating._replace(net=jnp.clip(log_heating.net, -15, 15))

        slow_critics = move_towards(learner.targets, critics.net, self.target_rate)
        metrics = {
            "critic_loss": loss,
            "value": scales.reward_unit * targets.mean(),
            "entropy": entropy,
            "temperature": temperature,
        }
        return Learner(actor, critics, slow_critics, log_heating), metrics
