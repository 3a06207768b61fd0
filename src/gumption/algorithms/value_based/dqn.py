"""Deep Q-learning (Mnih et al., 2015), with three of its lasting improvements.

Learn the value of each action from replayed experience. Double Q-learning (arXiv:1509.06461)
lets one network choose the next action and another judge it. A dueling head
(arXiv:1511.06581) learns a state's value apart from each action's advantage. Returns over
several steps carry rewards back sooner.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from gumption.algorithms.replay_agent import ReplayAgent, ReplayState, Scales
from gumption.core.records import Action, Clock, Metrics, Obs, Tree
from gumption.core.settings import COUNT, LANES, RATE, UNIT, WIDTH, Range, setting
from gumption.core.spec import Spec
from gumption.memory.replay import Batch
from gumption.nets.mlp import MLP
from gumption.ops.descent import Trainable, move_towards, trainable
from gumption.ops.distributions import only_legal, pick


class Policy(NamedTuple):
    scales: Scales
    q: MLP


class Learner(NamedTuple):
    q: Trainable[MLP]
    target: MLP


def dueling_values(outputs: Array) -> Array:
    """Action values from a state's value, which comes first, and each action's advantage."""
    value, advantages = outputs[..., :1], outputs[..., 1:]
    return value + advantages - advantages.mean(-1, keepdims=True)


def next_value(choosing: Array, judging: Array, legal: Array | None) -> Array:
    """What one set of action values says of the best legal action of another."""
    return pick(judging, jnp.argmax(only_legal(choosing, legal), axis=-1))


@dataclass(frozen=True, kw_only=True)
class DQN(ReplayAgent):
    """Deep Q-learning, double, dueling and n-step: reuses every step many times."""

    accepts: ClassVar[str] = "one Discrete action, and masks"

    num_envs: int = setting(4, "Environments stepped side by side.", LANES)
    rollout_steps: int = setting(4, "Steps in each environment per iteration.", COUNT)
    train_every: float = setting(2.0, "Environment steps per update.", Range(0.001, 10_000))
    learning_rate: float = setting(1e-3, "Adam's step size.", RATE)
    anneal: bool = setting(True, "Lower the learning rate to zero over the budget.")
    hidden: tuple[int, ...] = setting((128, 128), "Layer widths.", WIDTH)
    double: bool = setting(True, "Choose the next action with the online network.")
    dueling: bool = setting(True, "Split action values into value and advantage.")
    target_rate: float = setting(0.01, "How far the target network moves per update.", RATE)
    final_epsilon: float = setting(0.03, "Share of random actions after exploring.", UNIT)
    explore_share: float = setting(0.2, "Share of the budget over which ε falls.", RATE)

    @classmethod
    def refusal(cls, spec: Spec) -> str | None:
        if len(spec.actions.options) != 1 or spec.actions.continuous:
            return "needs a single Discrete action"
        return None

    @classmethod
    def default_steps(cls, spec: Spec) -> int:
        return 200_000

    def init_learner(self, spec: Spec, width: int, key: Array) -> Learner:
        outputs = spec.actions.options[0] + self.dueling
        q = MLP([width, *self.hidden, outputs], key, output_gain=0.1)
        return Learner(trainable(q), target=q)

    def policy(self, state: ReplayState) -> Policy:
        return Policy(state.scales, state.learner.q.net)

    def action_values(self, q: MLP, inputs: Array) -> Array:
        return dueling_values(q(inputs)) if self.dueling else q(inputs)

    def epsilon(self, clock: Clock) -> Array:
        falling = 1 - (1 - self.final_epsilon) * clock.progress / self.explore_share
        epsilon = jnp.maximum(falling, self.final_epsilon)
        return jnp.where(clock.steps < self.warmup_steps, 1.0, epsilon)

    def act(
        self, policy: Policy, carry: Tree, obs: Obs, key: Array, clock: Clock, explore: bool
    ) -> tuple[Tree, Action, Tree]:
        scores = self.action_values(policy.q, policy.scales.encoder(obs))
        lanes, options = scores.shape
        if explore:
            noise = jax.random.uniform(key, (lanes, 1 + options))
            scores = jnp.where(noise[:, :1] < self.epsilon(clock), noise[:, 1:], scores)
        choice = jnp.argmax(only_legal(scores, obs.legal), axis=-1, keepdims=True)
        return carry, Action(choice, jnp.zeros((lanes, 0))), ()

    def q_values(self, policy: Policy, carry: Tree, obs: Obs) -> Array:
        encoder, reward_unit = policy.scales
        values = reward_unit * self.action_values(policy.q, encoder(obs))
        return values if obs.legal is None else jnp.where(obs.legal, values, -jnp.inf)

    def value(self, policy: Policy, carry: Tree, obs: Obs) -> Array:
        return self.q_values(policy, carry, obs).max(-1)

    def td_targets(self, learner: Learner, scales: Scales, batch: Batch) -> Array:
        inputs = scales.encoder(batch.next_obs)
        judging = self.action_values(learner.target, inputs)
        choosing = self.action_values(learner.q.net, inputs) if self.double else judging
        future = next_value(choosing, judging, batch.next_obs.legal)
        return batch.reward / scales.reward_unit + batch.discount * future

    def td_loss(self, q: MLP, inputs: Array, action: Action, targets: Array) -> Array:
        """Squared, since a robust loss would learn the median return and not the mean."""
        predicted = pick(self.action_values(q, inputs), action.choices[:, 0])
        return 0.5 * jnp.mean((predicted - targets) ** 2)

    def update(
        self, learner: Learner, scales: Scales, batch: Batch, key: Array, clock: Clock
    ) -> tuple[Learner, Metrics]:
        targets = self.td_targets(learner, scales, batch)
        loss, gradients = jax.value_and_grad(self.td_loss)(
            learner.q.net, scales.encoder(batch.obs), batch.action, targets
        )
        rate = self.learning_rate * (1 - clock.progress if self.anneal else 1)
        q = learner.q.descend(gradients, rate)
        metrics = {"critic_loss": loss, "value": scales.reward_unit * targets.mean()}
        return Learner(q, move_towards(learner.target, q.net, self.target_rate)), metrics
