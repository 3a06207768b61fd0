"""Gives any algorithm a reward other than the environment's, which the log still reports."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial

from jaxtyping import Array

from gumption.algorithms.replay_agent import ReplayAgent
from gumption.algorithms.wrappers.base import Enriched, Enriching
from gumption.core.records import Clock, Metrics, Rollout, Transition, Tree


@dataclass(frozen=True, kw_only=True)
class Rewarded(Enriched):
    """A replay agent's old steps are rewarded afresh each time that they are drawn."""

    @abstractmethod
    def reward(self, own: Tree, steps: Transition) -> Array: ...

    def observe(self, own: Tree, steps: Transition, key: Array, clock: Clock) -> Tree:
        return own

    def learn(
        self, state: Enriching, rollout: Rollout, key: Array, clock: Clock
    ) -> tuple[Enriching, Metrics]:
        reward_of, steps = partial(self.reward, state.own), rollout.steps
        learn, reward = self.inner.learn, reward_of(steps)
        if isinstance(self.inner, ReplayAgent):
            learn = partial(self.inner.learn, reward_of=reward_of)
        else:
            steps = steps._replace(reward=reward)
        inner, metrics = learn(state.inner, Rollout(steps, rollout.start_carry[1]), key, clock)
        own = self.observe(state.own, rollout.steps, key, clock)
        return Enriching(inner, own), metrics | {"own_reward": reward.mean()}
