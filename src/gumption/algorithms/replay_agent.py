"""What the replay methods share: store each rollout, then update on samples of the past."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from gumption.core.observations import empty_obs
from gumption.core.protocols import Agent
from gumption.core.records import Clock, Metrics, Rollout, Tree
from gumption.core.settings import COUNT, UNIT, Range, setting
from gumption.core.spec import Problem, Spec
from gumption.memory.replay import Batch, Replay, updates_due
from gumption.nets.encoder import Encoder
from gumption.ops.statistics import ReturnScale

DEFAULT_REPLAY_BYTES = 2 << 30


class Scales(NamedTuple):
    """The units that the networks work in."""

    encoder: Encoder
    reward_unit: Array


class ReplayState(NamedTuple):
    learner: Tree
    encoder: Encoder
    returns: ReturnScale
    replay: Replay

    @property
    def scales(self) -> Scales:
        return Scales(self.encoder, self.returns.unit)


@dataclass(frozen=True, kw_only=True)
class ReplayAgent(Agent):
    """A subclass gives `init_learner` and `update`, besides `policy` and `act`."""

    gamma: float = setting(0.99, "Discount per step.", UNIT)
    n_steps: int = setting(3, "Rewards summed before bootstrapping.", Range(1, 100))
    batch_size: int = setting(128, "Samples per update.", COUNT)
    train_every: float = setting(1.0, "Environment steps per update.", Range(0.001, 10_000))
    replay_size: int = setting(1_000_000, "Transitions remembered.", COUNT)
    warmup_steps: int = setting(1000, "Random steps before learning.", Range(0, COUNT.high))

    @classmethod
    def defaults(cls, problem: Problem) -> dict[str, Any]:
        obs_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves(empty_obs(problem.spec)))
        fitting = DEFAULT_REPLAY_BYTES // (2 * obs_bytes + 1)
        return {
            "replay_size": min(cls.replay_size, max(100_000, problem.steps), fitting),
            "warmup_steps": min(cls.warmup_steps, problem.steps // 10),
        }

    @abstractmethod
    def init_learner(self, spec: Spec, width: int, key: Array) -> Tree:
        """The networks and their optimisers, for encoded observations of this width."""

    @abstractmethod
    def update(
        self, learner: Tree, scales: Scales, batch: Batch, key: Array, clock: Clock
    ) -> tuple[Tree, Metrics]:
        """One gradient step on a batch of raw transitions."""

    def init(self, spec: Spec, key: Array) -> ReplayState:
        encoder = Encoder.of(spec.observation)
        return ReplayState(
            self.init_learner(spec, encoder.width, key),
            encoder,
            ReturnScale.empty(self.num_envs),
            Replay.empty(spec, self.replay_size, self.rollout_steps, self.num_envs),
        )

    def learn(
        self, state: ReplayState, rollout: Rollout, key: Array, clock: Clock
    ) -> tuple[ReplayState, Metrics]:
        steps = rollout.steps
        state = state._replace(
            encoder=state.encoder.observe(steps.obs),
            returns=state.returns.add(steps.reward, steps.first, self.gamma),
            replay=state.replay.add(steps),
        )
        scales = state.scales

        @jax.jit  # so that asking for its metrics' shapes does not trace it a second time
        def update(learner: Tree, index: Array) -> tuple[Tree, Metrics]:
            sample_key, update_key = jax.random.split(jax.random.fold_in(key, index))
            batch = state.replay.sample(sample_key, self.batch_size, self.n_steps, self.gamma)
            return self.update(learner, scales, batch, update_key, clock)

        def add_update(index: Array, so_far: tuple[Tree, Metrics]) -> tuple[Tree, Metrics]:
            learner, metrics = update(so_far[0], index)
            return learner, jax.tree.map(jnp.add, so_far[1], metrics)

        count = updates_due(clock, steps.reward.size, self.train_every, self.warmup_steps)
        zeros = jax.tree.map(jnp.zeros_like, update.eval_shape(state.learner, count)[1])
        learner, sums = jax.lax.fori_loop(0, count, add_update, (state.learner, zeros))
        metrics = {name: total / jnp.maximum(count, 1) for name, total in sums.items()}
        return state._replace(learner=learner), metrics | {"updates": count}
