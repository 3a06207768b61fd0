"""XQC (Palenicek et al., 2025, arXiv:2509.25174).

SAC with a critic that is easier to optimise. It has batch normalisation, on present and next steps
together (as in CrossQ), and weights of unit length. It learns the distribution of returns, by a
cross-entropy loss (as in C51).
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from gumption.toolkit import Action, Clock, Metrics, Obs, Problem, Spec, Tree
from gumption.toolkit.actor_critic import ActorCriticPolicy, actor_critic_defaults
from gumption.toolkit.algorithms import SAC, configured, delegated, settings_of
from gumption.toolkit.nets import BatchNormMLP, FeatureExtractor, NormalizedMLP
from gumption.toolkit.ops import Trainable, categorical_projection, polyak_update, trainable
from gumption.toolkit.replay import Batch, ReplayAgent, ReplayState, Scales, ValueNormalizer
from gumption.toolkit.settings import UNIT, Range, changed, setting

SUPPORT = 5.5
"""The atoms reach this many units of normalised return on each side of zero."""
MOST_UPDATES, UPDATE_SECONDS, FEWEST_RENEWALS = 100_000, 2e-3, 100


class Learner(NamedTuple):
    extractor: Trainable[FeatureExtractor]
    actor: Trainable[NormalizedMLP]
    critics: Trainable[tuple[BatchNormMLP, ...]]
    targets: tuple[BatchNormMLP, ...]
    log_alpha: Trainable[Array]


@dataclass(frozen=True, kw_only=True)
@settings_of(SAC)
class XQC(ReplayAgent):
    """XQC: SAC with a normalised, distributional critic, which learns more from each update."""

    accepts, capabilities = SAC.accepts, SAC.capabilities
    refusal, default_steps = SAC.refusal, SAC.default_steps
    fixed_settings = (*SAC.fixed_settings, "atoms", "pessimism")

    atoms: int = setting(51, "The values that a return can take in the critic.", Range(2, 1001))
    pessimism: float = setting(0.0, "Above 0 there are two critics; 1 uses their minimum.", UNIT)
    hold_noise: bool = setting(False, "Draw action noise once per rollout, to build up momentum.")
    warmup_steps: int = changed(SAC, "warmup_steps", 2000)
    target_entropy: float = changed(SAC, "target_entropy", -0.5)
    final_entropy: float = changed(SAC, "final_entropy", -2.0)

    adopt = delegated("sac.adopt")

    @classmethod
    def defaults(cls, problem: Problem) -> dict[str, Any]:
        """Updates take about as long as the steps do or, without a clock, a few minutes in all."""
        every = problem.steps / MOST_UPDATES
        if problem.learning_seconds is not None:
            every = UPDATE_SECONDS / max(problem.learning_seconds, UPDATE_SECONDS / 8)
        every = 2.0 ** round(math.log2(min(max(every, 1), 64)))
        chosen = super().defaults(problem) | {
            "train_every": every,
            "num_envs": int(min(2 * every, 16)) if every > 1 or problem.timed else 1,
            "rollout_steps": 8 if every > 1 else 1,
            "target_rate": min(0.01 * every, 0.04),
            "learning_rate": 2e-3 if every > 2 else 1e-3,
        }
        is_high_dimensional = problem.spec.actions.continuous >= 3
        # Exploration biases an n-step return, which is worthwhile only where updates are scarce.
        if every == 1 or not is_high_dimensional:
            # Values spread one step per renewal of the target, so a short run renews it faster.
            rate = max(every / 80, FEWEST_RENEWALS * every / problem.steps)
            chosen |= {"n_steps": 1, "target_rate": min(rate, 0.1)}
        if not is_high_dimensional:  # for precise actions, even close to a bound
            chosen |= {"final_entropy": SAC.final_entropy}
        if is_high_dimensional and every <= 2 and not (problem.timed or problem.images):
            chosen |= {"hidden": (192, 192)}
        if problem.given.get("hold_noise"):
            chosen |= {"rollout_steps": 16, "target_entropy": 0.0}
        return actor_critic_defaults(problem, chosen)

    @cached_property
    def sac(self) -> SAC:
        return configured(SAC, self)

    @property
    def support(self) -> np.ndarray:
        return np.linspace(-SUPPORT, SUPPORT, self.atoms, dtype=np.float32)

    def init_learner(self, spec: Spec, key: Array) -> Learner:
        actor_key, *critic_keys = jax.random.split(key, 2 + (self.pessimism > 0))
        extractor = self.new_extractor(spec, key, beside_actions=True)
        width, dimensions, hidden = extractor.width, spec.actions.continuous, self.sac.hidden
        actor = NormalizedMLP([width, *hidden, 2 * dimensions], actor_key, output_gain=0.01)
        sizes = [width + dimensions, *hidden, self.atoms]
        critics = tuple(BatchNormMLP(sizes, key, output_gain=0.1) for key in critic_keys)
        online = trainable(extractor), trainable(actor), trainable(critics)
        return Learner(*online, critics, trainable(jnp.zeros(())))

    def scales(self, value_normalizer: ValueNormalizer) -> Scales:
        """Values run on past a time limit, so they may be far larger than any return so far."""
        scales, (reward, discount) = value_normalizer.scales, value_normalizer.early.mean
        usual = jnp.abs(scales.reward(reward, discount)) / jnp.maximum(1 - discount, 1e-4)
        return scales._replace(unit=scales.unit * jnp.maximum(1, 2 * usual / SUPPORT))

    def policy(self, state: ReplayState) -> ActorCriticPolicy:
        return ActorCriticPolicy.of(state)._replace(scales=self.scales(state.value_normalizer))

    def act(
        self, policy: Tree, carry: Tree, obs: Obs, key: Array, clock: Clock, explore: bool
    ) -> tuple[Tree, Action, Tree]:
        if explore and self.hold_noise:
            # The key is new at each step. A weight is fixed during a rollout, and differs by seed.
            salt = policy.actor.weights[0][0, 0].view(jnp.uint32) ^ clock.iteration
            key = jax.random.key(salt, impl=jax.random.key_impl(key))
        return self.sac.act(policy, carry, obs, key, clock, explore)

    def returns(self, logits: list[Array]) -> Array:
        """The probability of each atom. Of two critics, the one with the lower mean weighs more."""
        first, *others = map(jax.nn.softmax, logits)
        for second in others:
            lead = jnp.sign((second - first) @ self.support)[..., None]
            first = (first + second + self.pessimism * lead * (first - second)) / 2
        return first

    def q(self, critics: Tree, features: Array, action: Array) -> Array:
        inputs = jnp.concatenate([features, action], axis=-1)
        return self.returns([critic(inputs) for critic in critics]) @ self.support

    def value(self, policy: ActorCriticPolicy, carry: Tree, obs: Obs) -> Array:
        action = self.sac.action(policy.actor, features := policy.features(obs))
        return policy.scales.value(self.q(policy.critics, features, action))

    def actor_loss(
        self, actor: Tree, critics: Tree, features: Array, key: Array, alpha: ArrayLike
    ) -> tuple[Array, Array]:
        action, log_prob = self.sac.draw(actor, features, key)
        return jnp.mean(alpha * log_prob - self.q(critics, features, action)), -log_prob.mean()

    def update(
        self, learner: Learner, scales: Scales, batch: Batch, key: Array, clock: Clock
    ) -> tuple[Learner, Metrics]:
        (target_key, actor_key), size = jax.random.split(key), len(batch.reward)
        (extractor, actor, critics, *_), rate = learner, self.rate(clock)
        alpha = self.sac.alpha(learner.log_alpha)

        features, backpropagate = jax.vjp(
            lambda net: net(scales.obs_normalizer, batch.obs), extractor.net
        )
        next_features = extractor.net(scales.obs_normalizer, batch.next_obs)
        next_action, log_prob = self.sac.draw(actor.net, next_features, target_key)

        def joint(features: Array) -> Array:
            """One batch of both, since replayed actions and the policy's have other statistics."""
            return jnp.block([[features, batch.action.values], [next_features, next_action]])

        next_returns = self.returns([x.measure(joint(features))[0][size:] for x in learner.targets])
        reward = scales.reward(batch.reward, batch.discount) - batch.discount * alpha * log_prob
        shifted = reward[:, None] + batch.discount[:, None] * self.support
        targets = categorical_projection(shifted, next_returns, self.support)

        def critic_loss(nets: Tree, features: Array) -> tuple[Array, Tree]:
            logits, measured = zip(*(net.measure(joint(features)) for net in nets), strict=True)
            log_probs = sum(jax.nn.log_softmax(each[:size]) for each in logits)
            return -jnp.sum(targets * log_probs) / size, measured

        (loss, measured), (gradients, by_feature) = jax.value_and_grad(
            critic_loss, argnums=(0, 1), has_aux=True
        )(critics.net, features)
        extractor = extractor.descend(backpropagate(by_feature)[0], rate)
        critics = critics._replace(net=measured).descend(gradients, rate)
        critics = critics._replace(net=tuple(net.projected() for net in critics.net))

        # The actor learns from half of the batch, which costs as much as the paper's delay saves.
        gradients, entropy = jax.grad(self.actor_loss, has_aux=True)(
            actor.net, measured, features[: -(-size // 2)], actor_key, alpha
        )
        actor = actor.descend(gradients, rate)
        actor = actor._replace(net=actor.net.projected())

        log_alpha = self.sac.tuned(learner.log_alpha, entropy, next_action.shape[-1], clock)
        slow = polyak_update(learner.targets, critics.net, self.sac.target_rate)
        metrics = {"critic_loss": loss, "value": scales.value(jnp.mean(targets @ self.support))}
        metrics |= {"entropy": entropy, "temperature": alpha}
        return Learner(extractor, actor, critics, slow, log_alpha), metrics
