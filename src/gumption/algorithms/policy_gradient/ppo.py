"""Proximal policy optimisation (Schulman et al., 2017, arXiv:1707.06347).

Take several gradient steps on each rollout, but stop rewarding a change in an action's
probability once it has moved far from the policy that collected the data.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from gumption.core.protocols import Agent
from gumption.core.records import Action, Clock, Metrics, Obs, Rollout, Tree
from gumption.core.settings import COUNT, LANES, NON_NEGATIVE, POSITIVE, RATE, UNIT, WIDTH, setting
from gumption.core.spec import Problem, Spec
from gumption.nets.encoder import Encoder
from gumption.nets.heads import Actor, rescale_critic
from gumption.nets.mlp import MLP
from gumption.ops.descent import Trainable, minibatches, trainable
from gumption.ops.returns import lambda_returns
from gumption.ops.statistics import Moments, standardise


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
    log_prob: Array
    advantage: Array
    target: Array


def clipped_objective(ratio: Array, advantage: Array, clip: float) -> Array:
    """The gain from a probability ratio, which gets no credit for going beyond 1 ± clip."""
    return jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)


def critic_loss(critic: MLP, samples: Samples) -> Array:
    return 0.5 * jnp.mean((critic(samples.inputs)[:, 0] - samples.target) ** 2)


@dataclass(frozen=True, kw_only=True)
class PPO(Agent):
    """Proximal policy optimisation: robust, and quick where steps are cheap."""

    accepts: ClassVar[str] = "any actions, and masks"

    num_envs: int = setting(16, "Environments stepped side by side.", LANES)
    rollout_steps: int = setting(128, "Steps in each environment per iteration.", COUNT)
    gamma: float = setting(0.99, "Discount per step.", UNIT)
    lam: float = setting(0.95, "Trust in sampled rewards over the critic (λ).", UNIT)
    learning_rate: float = setting(1e-3, "Adam's step size.", RATE)
    anneal: bool = setting(True, "Lower the learning rate to zero over the budget.")
    epochs: int = setting(8, "Passes over each rollout.", COUNT)
    batch_size: int = setting(256, "Samples per update.", COUNT)
    hidden: tuple[int, ...] = setting((64, 64), "Layer widths of actor and critic.", WIDTH)
    clip: float = setting(0.2, "How far a probability ratio may usefully move.", POSITIVE)
    entropy_weight: float = setting(0.003, "Bonus for staying random.", NON_NEGATIVE)
    initial_std: float = setting(0.6, "First action noise; the range is 2 wide.", POSITIVE)
    max_grad_norm: float = setting(0.5, "Longer gradients are shortened to this.", POSITIVE)

    @classmethod
    def defaults(cls, problem: Problem) -> dict[str, Any]:
        # A small budget is spent on many short iterations, not on a few long ones.
        per_iteration = min(2048, max(32, problem.steps // 40))
        per_iteration = 1 << (per_iteration.bit_length() - 1)
        lanes = problem.num_envs or min(16, per_iteration // 16)
        return {
            "num_envs": lanes,
            "rollout_steps": max(8, per_iteration // lanes),
            "batch_size": min(256, max(32, per_iteration // 4)),
        }

    def init(self, spec: Spec, key: Array) -> State:
        actor_key, critic_key = jax.random.split(key)
        encoder = Encoder.of(spec.observation)
        actor = Actor(encoder.width, self.hidden, spec.actions, self.initial_std, actor_key)
        critic = MLP([encoder.width, *self.hidden, 1], critic_key, jnp.tanh, output_gain=0.0)
        return State(encoder, trainable(actor), trainable(critic), Moments.empty())

    def policy(self, state: State) -> Policy:
        return Policy(state.encoder, state.actor.net, state.critic.net, state.returns)

    def act(
        self, policy: Policy, carry: Tree, obs: Obs, key: Array, clock: Clock, explore: bool
    ) -> tuple[Tree, Action, Array]:
        distribution = policy.actor(policy.encoder(obs), obs.legal)
        action = distribution.sample(key) if explore else distribution.mode()
        return carry, action, distribution.log_prob(action)

    def value(self, policy: Policy, carry: Tree, obs: Obs) -> Array:
        return policy.returns.restore(policy.critic(policy.encoder(obs))[..., 0])

    def probabilities(self, policy: Policy, carry: Tree, obs: Obs) -> Array:
        return policy.actor.probabilities(policy.encoder(obs), obs.legal)

    def actor_loss(self, actor: Actor, samples: Samples) -> tuple[Array, Metrics]:
        distribution = actor(samples.inputs, samples.legal)
        log_ratio = distribution.log_prob(samples.action) - samples.log_prob
        ratio = jnp.exp(jnp.minimum(log_ratio, 20.0))
        gain = clipped_objective(ratio, samples.advantage, self.clip).mean()
        entropy = distribution.entropy().mean()
        metrics = {"entropy": entropy, "kl": jnp.mean(ratio - 1 - log_ratio)}
        return -gain - self.entropy_weight * entropy, metrics

    def learn(
        self, state: State, rollout: Rollout, key: Array, clock: Clock
    ) -> tuple[State, Metrics]:
        steps = rollout.steps
        state = state._replace(encoder=state.encoder.observe(steps.obs))

        # Estimate, in the environment's own units.
        values = self.value(self.policy(state), (), steps.obs)
        next_values = self.value(self.policy(state), (), steps.next_obs)
        targets = lambda_returns(
            steps.reward, next_values, steps.terminated, steps.ended, self.gamma, self.lam
        ).ravel()
        advantages = targets - values.ravel()

        # The critic's units follow the recent targets.
        returns = state.returns.add(targets, memory=10 * targets.size)
        critic = state.critic._replace(net=rescale_critic(state.critic.net, state.returns, returns))
        per_step = (state.encoder(steps.obs), steps.obs.legal, steps.action, steps.extras)
        flat = jax.tree.map(lambda x: x.reshape(targets.size, *x.shape[2:]), per_step)
        samples = Samples._make([*flat, standardise(advantages), returns.standardise(targets)])

        # Improve.
        rate = self.learning_rate * (1 - clock.progress if self.anneal else 1)

        def update(nets: tuple[Trainable[Actor], Trainable[MLP]], index: Array) -> tuple[Any, Any]:
            actor, critic = nets
            batch = jax.tree.map(lambda x: x[index], samples)
            actor_gradients, metrics = jax.grad(self.actor_loss, has_aux=True)(actor.net, batch)
            loss, critic_gradients = jax.value_and_grad(critic_loss)(critic.net, batch)
            actor = actor.descend(actor_gradients, rate, self.max_grad_norm)
            critic = critic.descend(critic_gradients, rate, self.max_grad_norm)
            return (actor, critic), metrics | {"critic_loss": loss}

        order = minibatches(key, targets.size, self.batch_size, self.epochs)
        (actor, critic), metrics = jax.lax.scan(update, (state.actor, critic), order)
        metrics = jax.tree.map(jnp.mean, metrics) | {"updates": len(order)}
        return State(state.encoder, actor, critic, returns), metrics
