"""What the wrappers share: all that they leave to the agent inside."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

from jaxtyping import Array

from gumption.core.protocols import Agent
from gumption.core.records import Action, Clock, Obs, Tree
from gumption.core.spec import Spec


@dataclass(frozen=True, kw_only=True)
class Wrapper(Agent):
    """Its carry is a pair: its own, and the inner agent's."""

    inner: Agent
    spec: Spec

    @classmethod
    def around(cls, inner: Agent, spec: Spec) -> Self:
        shared = {field.name: getattr(inner, field.name) for field in dataclasses.fields(Agent)}
        return cls(inner=inner, spec=spec, **shared)

    @staticmethod
    def shown(agent: Agent, spec: Spec) -> Spec:
        """The task as the inner agent sees it."""
        return spec

    @abstractmethod
    def own_carry(self, lanes: int) -> Tree: ...

    def show(self, carry: Tree, obs: Obs) -> Obs:
        return obs

    @cached_property
    def inner_spec(self) -> Spec:
        return self.shown(self, self.spec)

    def init(self, spec: Spec, key: Array) -> Tree:
        return self.inner.init(self.inner_spec, key)

    def policy(self, state: Tree) -> Tree:
        return self.inner.policy(state)

    def adopt(self, state: Tree, policy: Tree) -> Tree:
        return self.inner.adopt(state, policy)

    def initial_carry(self, spec: Spec, lanes: int) -> tuple[Tree, Tree]:
        return self.own_carry(lanes), self.inner.initial_carry(self.inner_spec, lanes)

    def __getattr__(self, name: str) -> Callable[[Tree, Tree, Obs], Any]:
        """Offers those of the optional methods that the inner agent has."""
        if name not in ("value", "q_values", "probabilities"):
            raise AttributeError(name)
        query = getattr(self.inner, name)
        return lambda policy, carry, obs: query(policy, carry[1], self.show(carry[0], obs))


@dataclass(frozen=True, kw_only=True)
class Forgetful(Wrapper):
    """Changes only what is learned from, so a policy needs none of it."""

    def own_carry(self, lanes: int) -> Tree:
        return ()

    def act(
        self, policy: Tree, carry: Tree, obs: Obs, key: Array, clock: Clock, explore: bool
    ) -> tuple[Tree, Action, Tree]:
        inner_carry, action, extras = self.inner.act(policy, carry[1], obs, key, clock, explore)
        return ((), inner_carry), action, extras


class Enriching(NamedTuple):
    inner: Tree
    own: Tree


@dataclass(frozen=True, kw_only=True)
class Enriched(Forgetful):
    """One that learns something of its own."""

    @abstractmethod
    def own_state(self, key: Array) -> Tree: ...

    def init(self, spec: Spec, key: Array) -> Enriching:
        return Enriching(self.inner.init(spec, key), self.own_state(key))

    def policy(self, state: Enriching) -> Tree:
        return self.inner.policy(state.inner)

    def adopt(self, state: Enriching, policy: Tree) -> Enriching:
        return state._replace(inner=self.inner.adopt(state.inner, policy))
