"""Soft actor-critic (Haarnoja et al., 2018, arXiv:1812.05905).

Twin critics learn the value of return plus entropy from a replay buffer, and the actor maximises
the lower of the two. The weight of entropy, the temperature α, is tuned to reach a target entropy.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from gumption.toolkit import Action, Capability, Clock, Metrics, Obs, Problem, Spec, Tree
from gumption.toolkit.actor_critic import (
    CONTINUOUS_ACCEPTS,
    ActorCriticPolicy,
    Critics,
    actor_critic_defaults,
    combined_q,
    continuous_refusal,
    update_critics,
)
from gumption.toolkit.nets import MLP, FeatureExtractor, Net
from gumption.toolkit.ops import (
    Gaussian,
    Trainable,
    as_continuous_action,
    polyak_update,
    trainable,
    uniform_where,
)
from gumption.toolkit.replay import Batch, ReplayAgent, ReplayState, Scales
from gumption.toolkit.settings import (
    NON_NEGATIVE,
    RATE,
    UNIT,
    WIDTH,
    Around,
    Search,
    changed,
    setting,
)

HIGH_DIMENSIONAL_DEFAULTS = {
    # Few large updates, so that a long budget takes minutes.
    "num_envs": 16,
    "rollout_steps": 16,
    "train_every": 8.0,
    "batch_size": 256,
    "target_rate": 0.05,
    # With pessimistic critics, a walker settles for standing still.
    "n_steps": 5,
    "pessimism": 0.0,
    # With less entropy, actions saturate at their bounds and waste effort.
    "target_entropy": -0.3,
    "final_entropy": 0.0,
}


def is_long_and_high_dimensional(spec: Spec, steps: int) -> bool:
    return steps >= 100_000 and spec.actions.continuous >= 3 and not spec.has_images


class Learner(NamedTuple):
    extractor: Trainable[FeatureExtractor]
    actor: Trainable[Net]
    critics: Trainable[Critics]
    targets: Critics
    log_alpha: Trainable[Array]
    """The log of the temperature over its initial value."""


def gaussian(actor: Net, features: Array) -> Gaussian:
    """The policy before tanh. Its log deviation stays between -6 and 1."""
    mean, spread = jnp.split(actor(features), 2, axis=-1)
    return Gaussian(mean, 7 * jax.nn.sigmoid(spread + 1.5) - 6)


@dataclass(frozen=True, kw_only=True)
class SAC(ReplayAgent):
    """Soft actor-critic: sample-efficient, with an update for every step."""

    accepts = CONTINUOUS_ACCEPTS
    capabilities = ReplayAgent.capabilities | Capability.HINDSIGHT | Capability.EXPENSIVE_UPDATES
    search: ClassVar[Search] = {
        "target_rate": Around(4),
        "temperature": Around(10),
        "target_entropy": (-2.0, -1.0, -0.5),
    }

    # With fewer, a walker tends to settle for the first gait that it finds.
    warmup_steps: int = changed(ReplayAgent, "warmup_steps", 5000)
    hidden: tuple[int, ...] = setting((128, 128), "Layer widths of actor and critics.", WIDTH)
    pessimism: float = setting(1.0, "1 uses the critics' minimum, and 0 their mean.", UNIT)
    target_rate: float = setting(0.01, "Polyak rate of the target critics (τ).", RATE)
    temperature: float = setting(0.01, "Initial entropy weight (α); 0 turns it off.", NON_NEGATIVE)
    target_entropy: float = setting(-1.0, "Target entropy, per action dimension.")
    final_entropy: float = setting(-4.0, "If annealing: the target entropy at the end.")

    @classmethod
    def refusal(cls, spec: Spec) -> str | None:
        return continuous_refusal(spec)

    @classmethod
    def default_steps(cls, spec: Spec) -> int:
        return 50_000

    @classmethod
    def defaults(cls, problem: Problem) -> dict[str, Any]:
        chosen = actor_critic_defaults(problem, super().defaults(problem))
        suits = is_long_and_high_dimensional(problem.spec, problem.steps) and not problem.goals
        return chosen | (HIGH_DIMENSIONAL_DEFAULTS if suits else {})

    def init_learner(self, spec: Spec, key: Array, new_net: Callable[..., Net] = MLP) -> Learner:
        actor_key, *critic_keys = jax.random.split(key, 3)
        extractor = self.new_extractor(spec, key, beside_actions=True)
        width, dimensions = extractor.width, spec.actions.continuous
        actor = new_net([width, *self.hidden, 2 * dimensions], actor_key, output_gain=0.01)
        sizes = [width + dimensions, *self.hidden, 1]
        first, second = (new_net(sizes, key, output_gain=0.1) for key in critic_keys)
        critics, log_alpha = (first, second), trainable(jnp.zeros(()))
        online = trainable(extractor), trainable(actor), trainable(critics)
        return Learner(*online, critics, log_alpha)

    def policy(self, state: ReplayState) -> ActorCriticPolicy:
        return ActorCriticPolicy.of(state)

    def adopt(self, state: ReplayState, policy: ActorCriticPolicy) -> ReplayState:
        return policy.put_into(state)

    def action(self, actor: Net, features: Array, key: Array | None = None) -> Array:
        """The deterministic action or, given a key, a sampled one."""
        distribution = gaussian(actor, features)
        return jnp.tanh(distribution.mean if key is None else distribution.sample(key))

    def draw(self, actor: Net, features: Array, key: Array) -> tuple[Array, Array]:
        """A reparameterised sample of the action, and its log-probability."""
        return gaussian(actor, features).squashed_sample(key)

    def act(
        self, policy: Tree, carry: Tree, obs: Obs, key: Array, clock: Clock, explore: bool
    ) -> tuple[Tree, Action, Tree]:
        values = self.action(policy.actor, policy.features(obs), key if explore else None)
        values = uniform_where(self.acts_at_random(clock), values, key) if explore else values
        return carry, as_continuous_action(values), ()

    def value(self, policy: ActorCriticPolicy, carry: Tree, obs: Obs) -> Array:
        action = self.action(policy.actor, features := policy.features(obs))
        return policy.scales.value(combined_q(policy.critics, features, action, self.pessimism))

    def soft_value(
        self, actor: Net, critics: Critics, features: Array, key: Array, alpha: ArrayLike
    ) -> tuple[Array, Array]:
        """Q(s, a) - α log π(a | s) for a sampled action, and the entropy estimate -log π."""
        action, log_prob = self.draw(actor, features, key)
        return combined_q(critics, features, action, self.pessimism) - alpha * log_prob, -log_prob

    def actor_loss(
        self, actor: Net, critics: Critics, features: Array, key: Array, alpha: ArrayLike
    ) -> tuple[Array, Array]:
        value, entropy = self.soft_value(actor, critics, features, key, alpha)
        return -value.mean(), entropy.mean()

    def alpha(self, log_alpha: Trainable[Array]) -> Array:
        return self.temperature * jnp.exp(log_alpha.net)

    def tuned(
        self, log_alpha: Trainable[Array], entropy: Array, dimensions: int, clock: Clock
    ) -> Trainable[Array]:
        """α falls while the entropy is above its target, and rises while it is below."""
        decay = self.anneal * (self.target_entropy - self.final_entropy) * clock.progress**2
        surplus = entropy - (self.target_entropy - decay) * dimensions
        log_alpha = log_alpha.descend(surplus, self.learning_rate)
        return log_alpha._replace(net=jnp.clip(log_alpha.net, -15, 15))

    def update(
        self, learner: Learner, scales: Scales, batch: Batch, key: Array, clock: Clock
    ) -> tuple[Learner, Metrics]:
        target_key, actor_key = jax.random.split(key)
        actor, alpha = learner.actor, self.alpha(learner.log_alpha)

        next_features = learner.extractor.net(scales.obs_normalizer, batch.next_obs)
        next_v, _ = self.soft_value(actor.net, learner.targets, next_features, target_key, alpha)
        new, features, metrics = update_critics(learner, scales, batch, next_v, self.rate(clock))

        # The actor uses the critics from before their step, so the two steps can run in parallel.
        gradients, entropy = jax.grad(self.actor_loss, has_aux=True)(
            actor.net, learner.critics.net, features, actor_key, alpha
        )
        actor = actor.descend(gradients, self.rate(clock))

        log_alpha = self.tuned(learner.log_alpha, entropy, batch.action.values.shape[-1], clock)
        targets = polyak_update(learner.targets, new.critics.net, self.target_rate)
        learner = new._replace(actor=actor, targets=targets, log_alpha=log_alpha)
        return learner, metrics | {"entropy": entropy, "temperature": alpha}
