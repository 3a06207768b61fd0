"""Gives any algorithm a reward other than the environment's, which the log still reports."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from jaxtyping import Array

from gumption.algorithms.replay_agent import ReplayAgent
from gumption.algorithms.wrappers.base import Forgetful
from gumption.core.records import Clock, Metrics, Rollout, Transition, Tree
from gumption.core.spec import Spec


class Rewarding(NamedTuple):
    inner: Tree
    own: Tree


@dataclass(frozen=True, kw_only=True)
class Rewarded(Forgetful):
    """A replay agent's old steps are rewarded afresh each time that they are drawn."""

    @abstractmethod
    def own_state(self, key: Array) -> Tree: ...

    @abstractmethod
    def reward(self, own: Tree, steps: Transition) -> Array: ...

    def observe(self, own: Tree, steps: Transition, key: Array, clock: Clock) -> Tree:
        return own

    def init(self, spec: Spec, key: Array) -> Rewarding:
        return Rewarding(self.inner.init(spec, key), self.own_state(key))

    def policy(self, state: Rewarding) -> Tree:
        return self.inner.policy(state.inner)

    def adopt(self, state: Rewarding, policy: Tree) -> Rewarding:
        return state._replace(inner=self.inner.adopt(state.inner, policy))

    def learn(
        self, state: Rewarding, rollout: Rollout, key: Array, clock: Clock
    ) -> tuple[Rewarding, Metrics]:
        own = self.observe(state.own, rollout.steps, key, clock)
        steps = rollout.steps._replace(reward=self.reward(own, rollout.steps))
        learn = self.inner.learn
        if isinstance(self.inner, ReplayAgent):
            learn = partial(self.inner.learn, reward_of=partial(self.reward, own))
        inner, metrics = learn(state.inner, Rollout(steps, rollout.start_carry[1]), key, clock)
        return Rewarding(inner, own), metrics | {"own_reward": steps.reward.mean()}
