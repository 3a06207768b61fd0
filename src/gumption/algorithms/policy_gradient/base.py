"""What the policy gradient methods share: an actor, a critic, and the estimate of advantages."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from gumption.core.protocols import Agent
from gumption.core.records import Action, Clock, Metrics, Obs, Transition, Tree
from gumption.core.settings import NON_NEGATIVE, POSITIVE, RATE, UNIT, WIDTH, setting
from gumption.core.spec import Spec
from gumption.nets.encoder import Encoder
from gumption.nets.heads import Actor, overreach, rescale_critic, within_bounds
from gumption.nets.mlp import MLP
from gumption.ops.descent import Trainable, trainable
from gumption.ops.distributions import ActionDistribution
from gumption.ops.returns import lambda_returns
from gumption.ops.statistics import Moments, resting_value, standardise


class Policy(NamedTuple):
    encoder: Encoder
    actor: Actor
    critic: MLP
    returns: Moments
    """The critic speaks in deviations from the mean of these."""


class State(NamedTuple):
    encoder: Encoder
    actor: Trainable[Actor]
    critic: Trainable[MLP]
    returns: Moments


class Samples(NamedTuple):
    inputs: Array
    legal: Array | None
    action: Action
    """As it was drawn, before its values were brought within bounds."""
    log_prob: Array
    advantage: Array
    target: Array


def critic_loss(critic: MLP, samples: Samples) -> Array:
    return 0.5 * jnp.mean((critic(samples.inputs)[:, 0] - samples.target) ** 2)


def noise_speed_for(updates: float, learning_rate: float, travel: float = 16) -> float:
    """Quick enough that, even in a short run, full steps would move the log noise by `travel`."""
    return round(min(max(travel / (updates * learning_rate), 1), 0.1 / learning_rate), 1)


@dataclass(frozen=True, kw_only=True)
class PolicyGradientAgent(Agent):
    """A subclass gives `actor_loss`, and a `learn` made of `estimate` and `improve`."""

    accepts: ClassVar[str] = "any actions, and masks"

    gamma: float = setting(0.99, "Discount per step.", UNIT)
    learning_rate: float = setting(5e-4, "Adam's step size for the actor.", RATE)
    critic_speed: float = setting(4.0, "The critic's step size over the actor's.", POSITIVE)
    anneal: bool = setting(True, "Lower the learning rate to zero over the budget.")
    hidden: tuple[int, ...] = setting((64, 64), "Layer widths of actor and critic.", WIDTH)
    entropy_weight: float = setting(0.003, "Bonus for staying random.", NON_NEGATIVE)
    bound_weight: float = setting(1.0, "Cost of aiming past an action's bound.", NON_NEGATIVE)
    initial_std: float = setting(1.0, "First action noise, before tanh.", POSITIVE)
    noise_speed: float = setting(1.0, "The step size of that noise over the actor's.", POSITIVE)
    max_grad_norm: float = setting(0.5, "Longer gradients are shortened to this.", POSITIVE)

    @abstractmethod
    def actor_loss(self, actor: Actor, samples: Samples) -> tuple[Array, Metrics]: ...

    def bonus(self, distribution: ActionDistribution) -> tuple[Array, Metrics]:
        """For staying random, and within reach of the bounds."""
        entropy = distribution.entropy().mean()
        beyond = overreach(distribution.values.mean).mean()
        return self.entropy_weight * entropy - self.bound_weight * beyond, {"entropy": entropy}

    def init(self, spec: Spec, key: Array) -> State:
        actor_key, critic_key = jax.random.split(key)
        encoder = Encoder.of(spec.observation)
        actor = Actor(encoder.width, self.hidden, spec.actions, actor_key, self.initial_std)
        critic = MLP([encoder.width, *self.hidden, 1], critic_key, jnp.tanh, output_gain=0.0)
        return State(encoder, trainable(actor), trainable(critic), Moments.empty())

    def policy(self, state: State) -> Policy:
        return Policy(state.encoder, state.actor.net, state.critic.net, state.returns)

    def adopt(self, state: State, policy: Policy) -> State:
        encoder, actor, critic, returns = policy
        return State(encoder, trainable(actor), trainable(critic), returns)

    def act(
        self, policy: Policy, carry: Tree, obs: Obs, key: Array, clock: Clock, explore: bool
    ) -> tuple[Tree, Action, Tree]:
        distribution = policy.actor(policy.encoder(obs), obs.legal)
        drawn = distribution.sample(key) if explore else distribution.mode()
        return carry, within_bounds(drawn), (drawn.values, distribution.log_prob(drawn))

    def value(self, policy: Policy, carry: Tree, obs: Obs) -> Array:
        return policy.returns.restore(policy.critic(policy.encoder(obs))[..., 0])

    def probabilities(self, policy: Policy, carry: Tree, obs: Obs) -> Array:
        return policy.actor.probabilities(policy.encoder(obs), obs.legal)

    def estimate(self, state: State, steps: Transition, lam: float) -> tuple[State, Samples]:
        """λ-returns and standardised advantages for every step, as one flat batch."""
        level = resting_value(Moments.empty(2), steps.reward, steps.terminated, self.gamma)[1]
        mean = jnp.where(state.returns.samples == 0, level, state.returns.mean)
        state = state._replace(
            encoder=state.encoder.observe(steps.obs), returns=state.returns._replace(mean=mean)
        )
        values = self.value(self.policy(state), (), steps.obs)
        next_values = self.value(self.policy(state), (), steps.next_obs)
        targets = lambda_returns(
            steps.reward, next_values, steps.terminated, steps.ended, self.gamma, lam
        ).ravel()
        advantages = standardise(targets - values.ravel())

        # The critic's units follow the recent targets.
        returns = state.returns.add(targets, memory=10 * targets.size)
        critic = state.critic._replace(net=rescale_critic(state.critic.net, state.returns, returns))

        drawn_values, log_prob = steps.extras
        action = steps.action._replace(values=drawn_values)
        per_step = (state.encoder(steps.obs), steps.obs.legal, action, log_prob)
        flat = jax.tree.map(lambda x: x.reshape(targets.size, *x.shape[2:]), per_step)
        samples = Samples._make([*flat, advantages, returns.standardise(targets)])
        return state._replace(critic=critic, returns=returns), samples

    def improve(self, state: State, samples: Samples, clock: Clock) -> tuple[State, Metrics]:
        """One gradient step for the actor, and one for the critic."""
        rate = clock.falling(self.learning_rate, self.anneal)
        gradients, metrics = jax.grad(self.actor_loss, has_aux=True)(state.actor.net, samples)
        actor = state.actor.descend(gradients, rate, self.max_grad_norm)
        moved = actor.net.log_std - state.actor.net.log_std
        log_std = state.actor.net.log_std + self.noise_speed * moved
        actor = eqx.tree_at(lambda actor: actor.net.log_std, actor, log_std)
        loss, gradients = jax.value_and_grad(critic_loss)(state.critic.net, samples)
        critic = state.critic.descend(gradients, rate * self.critic_speed, self.max_grad_norm)
        return state._replace(actor=actor, critic=critic), metrics | {"critic_loss": loss}
