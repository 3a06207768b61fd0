"""The base of policy gradient algorithms: an actor, a critic, GAE, and one gradient step."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from gumption.core.capabilities import Capability
from gumption.core.protocols import Agent
from gumption.core.records import Action, Clock, Metrics, Obs, Transition, Tree
from gumption.core.settings import (
    COUNT,
    DISCOUNTS,
    NON_NEGATIVE,
    POSITIVE,
    RATE,
    UNIT,
    WIDTH,
    Around,
    Search,
    setting,
)
from gumption.core.spec import Problem, Spec
from gumption.nets.extractor import (
    EXTRACTOR_SETTINGS,
    FeatureExtractor,
    Memory,
    ObsSequence,
    encoder_setting,
)
from gumption.nets.grafting import grafted
from gumption.nets.heads import REACH, Actor, bound_penalty, rescale_critic, within_bounds
from gumption.nets.mlp import MLP
from gumption.nets.obs_normalizer import ObsNormalizer
from gumption.ops.descent import Trainable, trainable
from gumption.ops.distributions import ActionDistribution
from gumption.ops.returns import lambda_returns
from gumption.ops.statistics import Moments, explained_variance, standardise, value_offset


class Policy(NamedTuple):
    obs_normalizer: ObsNormalizer
    extractor: FeatureExtractor
    actor: Actor
    critic: MLP
    returns: Moments
    """Running statistics of returns. The critic predicts normalised values (PopArt)."""

    def value(self, features: Array) -> Array:
        return self.returns.restore(self.critic(features)[..., 0])


class PolicyGradientState(NamedTuple):
    """The state of a `PolicyGradientAgent`."""

    obs_normalizer: ObsNormalizer
    extractor: Trainable[FeatureExtractor]
    """The actor and the critic share it."""
    actor: Trainable[Actor]
    critic: Trainable[MLP]
    returns: Moments

    @classmethod
    def of(cls, policy: Policy) -> "PolicyGradientState":
        nets = trainable(policy.extractor), trainable(policy.actor), trainable(policy.critic)
        return cls(policy.obs_normalizer, *nets, policy.returns)


class Samples(NamedTuple):
    """A rollout, or a minibatch of one, with all that the losses need."""

    sequence: ObsSequence
    action: Action
    """The action as it was sampled, before tanh."""
    log_prob: Array
    """Its log-probability under the policy that collected it."""
    advantage: Array
    """Standardised over the rollout."""
    target: Array
    """The critic's target: the normalised λ-return."""


def noise_speed_for(updates: float, learning_rate: float, travel: float = 16) -> float:
    """A `noise_speed` at which so many full steps would move the log deviation by `travel`."""
    return round(min(max(travel / (updates * learning_rate), 1), 0.1 / learning_rate), 1)


@dataclass(frozen=True, kw_only=True)
class PolicyGradientAgent(Agent):
    """An on-policy actor-critic.

    A subclass defines `actor_loss`, and a `learn` that calls `compute_gae` and then `update`.
    """

    accepts = "any actions, and masks"
    capabilities = Capability.HISTORY | Capability.NETWORK
    fixed_settings = (*Agent.fixed_settings, *EXTRACTOR_SETTINGS)
    reach: ClassVar[float] = REACH
    """Continuous actions are this times tanh of the network's output."""
    search: ClassVar[Search] = {
        "learning_rate": Around(6),
        "gamma": DISCOUNTS,
        "entropy_weight": Around(20),
    }

    encoder: str = encoder_setting()
    recurrent: bool = setting(False, "Remember the episode so far, in a GRU.")
    memory_size: int = setting(64, "The size of the GRU's state.", WIDTH)
    sequence_steps: int = setting(64, "Steps of backpropagation through time.", COUNT)
    gamma: float = setting(0.99, "Discount per step.", UNIT)
    learning_rate: float = setting(5e-4, "Adam's learning rate for the actor.", RATE)
    critic_speed: float = setting(4.0, "The critic's learning rate over the actor's.", POSITIVE)
    anneal: bool = setting(True, "Lower the learning rate to zero over the budget.")
    hidden: tuple[int, ...] = setting((64, 64), "Layer widths of actor and critic.", WIDTH)
    entropy_weight: float = setting(0.003, "Weight of the entropy bonus.", NON_NEGATIVE)
    bound_weight: float = setting(1.0, "Penalty on a mean past an action's bound.", NON_NEGATIVE)
    initial_std: float = setting(1.0, "Initial deviation of actions, before tanh.", POSITIVE)
    noise_speed: float = setting(1.0, "That deviation's learning rate over the actor's.", POSITIVE)
    max_grad_norm: float = setting(0.5, "Gradients are clipped to this norm.", POSITIVE)

    @classmethod
    def defaults(cls, problem: Problem) -> dict[str, Any]:
        chosen: dict[str, Any] = {"hidden": ()} if problem.only_images else {}
        chosen |= {"initial_std": 0.5} if problem.pretrained else {}
        return chosen | ({"learning_rate": cls.learning_rate / 3} if problem.large_images else {})

    @abstractmethod
    def actor_loss(
        self, distribution: ActionDistribution, samples: Samples
    ) -> tuple[Array, Metrics]:
        """The loss of the present policy's `distribution` on these samples."""

    def bonus(self, distribution: ActionDistribution) -> tuple[Array, Metrics]:
        """The entropy bonus, less the penalty on means beyond the action bounds."""
        entropy = distribution.entropy().mean()
        penalty = bound_penalty(distribution.values.mean).mean()
        return self.entropy_weight * entropy - self.bound_weight * penalty, {"entropy": entropy}

    def init(self, spec: Spec, key: Array) -> PolicyGradientState:
        actor_key, critic_key = jax.random.split(key)
        obs_normalizer = ObsNormalizer.of(spec.observation, flat=self.encoder == "flat")
        network, memory_size = self.user_code.network, self.recurrent * self.memory_size
        extractor = FeatureExtractor(spec, self.encoder, critic_key, network, memory_size)
        actor = Actor(extractor.width, self.hidden, spec.actions, actor_key, self.initial_std)
        critic = MLP([extractor.width, *self.hidden, 1], critic_key, jnp.tanh, output_gain=0.0)
        policy = Policy(obs_normalizer, extractor, actor, critic, Moments.empty())
        return PolicyGradientState.of(policy)

    def policy(self, state: PolicyGradientState) -> Policy:
        obs_normalizer, extractor, actor, critic, returns = state
        return Policy(obs_normalizer, extractor.net, actor.net, critic.net, returns)

    def adopt(self, state: PolicyGradientState, policy: Policy) -> PolicyGradientState:
        """The policy may have narrower layers than this agent's, and no GRU."""
        return PolicyGradientState.of(grafted(self.policy(state), policy))

    def initial_carry(self, spec: Spec, num_envs: int) -> Memory | None:
        return Memory.blank(spec, self.memory_size, num_envs) if self.recurrent else None

    def act(
        self, policy: Policy, carry: Tree, obs: Obs, key: Array, clock: Clock, explore: bool
    ) -> tuple[Tree, Action, Tree]:
        features = policy.extractor(policy.obs_normalizer, obs, carry)
        distribution = policy.actor(features, obs.legal)
        raw = distribution.sample(key) if explore else distribution.mode()
        action, extras = within_bounds(raw), (carry, raw.values, distribution.log_prob(raw))
        return policy.extractor.next_memory(features, action), action, extras

    def value(self, policy: Policy, carry: Tree, obs: Obs) -> Array:
        return policy.value(policy.extractor(policy.obs_normalizer, obs, carry))

    def probabilities(self, policy: Policy, carry: Tree, obs: Obs) -> Array:
        features = policy.extractor(policy.obs_normalizer, obs, carry)
        return policy.actor.probabilities(features, obs.legal)

    def compute_gae(
        self, state: PolicyGradientState, steps: Transition, lam: float
    ) -> tuple[PolicyGradientState, Samples]:
        """Update the normalisers, and compute generalised advantage estimates as [time, env]."""
        offset = value_offset(Moments.empty(2), steps.reward, steps.terminated, self.gamma)[1]
        mean = jnp.where(state.returns.samples == 0, offset, state.returns.mean)
        state = state._replace(
            obs_normalizer=state.obs_normalizer.observe(steps.obs),
            returns=state.returns._replace(mean=mean),
        )
        policy, (memory, raw_values, log_prob) = self.policy(state), steps.extras
        features = policy.extractor(policy.obs_normalizer, steps.obs, memory)
        next_memory = policy.extractor.bootstrap_memory(features, steps, memory)
        next_values = self.value(policy, next_memory, steps.next_obs)
        targets = lambda_returns(
            steps.reward, next_values, steps.terminated, steps.ended, self.gamma, lam
        )
        advantages = standardise((targets - policy.value(features)).ravel())

        # PopArt: the critic's units follow the recent targets, and its predictions are preserved.
        returns = state.returns.add(targets.ravel(), memory=10 * targets.size)
        critic = state.critic._replace(net=rescale_critic(state.critic.net, state.returns, returns))

        samples = Samples(
            ObsSequence.of(steps, memory),
            steps.action._replace(values=raw_values),
            log_prob,
            advantages.reshape(targets.shape),
            returns.standardise(targets),
        )
        return state._replace(critic=critic, returns=returns), samples

    def loss(
        self,
        nets: tuple[FeatureExtractor, Actor, MLP],
        obs_normalizer: ObsNormalizer,
        samples: Samples,
    ) -> tuple[Array, Metrics]:
        """The sum of the actor's loss and the critic's squared error."""
        extractor, actor, critic = nets
        features = extractor.unroll(obs_normalizer, samples.sequence)
        loss, metrics = self.actor_loss(actor(features, samples.sequence.obs.legal), samples)
        critic_loss = 0.5 * jnp.mean((critic(features)[..., 0] - samples.target) ** 2)
        explained = explained_variance(critic_loss, samples.target)
        return loss + critic_loss, metrics | {"critic_loss": critic_loss, "explained": explained}

    def update(
        self, state: PolicyGradientState, samples: Samples, clock: Clock
    ) -> tuple[PolicyGradientState, Metrics]:
        """One gradient step for each network."""
        rate, max_norm = clock.anneal(self.learning_rate, self.anneal), self.max_grad_norm
        nets = state.extractor.net, state.actor.net, state.critic.net
        gradients, metrics = jax.grad(self.loss, has_aux=True)(nets, state.obs_normalizer, samples)
        extractor = state.extractor.descend(gradients[0], rate, max_norm)
        actor = state.actor.descend(gradients[1], rate, max_norm)
        critic = state.critic.descend(gradients[2], rate * self.critic_speed, max_norm)
        step = actor.net.log_std - state.actor.net.log_std
        log_std = state.actor.net.log_std + self.noise_speed * step
        actor = eqx.tree_at(lambda actor: actor.net.log_std, actor, log_std)
        metrics["value"] = state.returns.restore(samples.target.mean())
        return state._replace(extractor=extractor, actor=actor, critic=critic), metrics
