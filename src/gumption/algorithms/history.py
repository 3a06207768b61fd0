"""Shows any algorithm the latest actions, and the change in the observation that followed each.

Changes, and not the earlier observations themselves: they say the same, and once standardised
they are well-scaled speeds, where the observations would be near copies of the present one.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Bool, Float

from gumption.core.features import action_features, observation_features
from gumption.core.observations import empty_obs
from gumption.core.protocols import Agent
from gumption.core.records import Action, Clock, Metrics, Obs, Rollout, Tree
from gumption.core.spaces import Space
from gumption.core.spec import Spec


class Recent(NamedTuple):
    window: Float[Array, "*lanes history width"]
    """Newest first, and zero for steps before the episode began."""
    seen: Float[Array, "*lanes n"]
    done: Float[Array, "*lanes m"]
    begun: Bool[Array, "*lanes"]


def with_history(agent: Agent, spec: Spec) -> Agent:
    """The agent as the run loop should see it."""
    if not agent.history:
        return agent
    sizes = {"num_envs": agent.num_envs, "rollout_steps": agent.rollout_steps}
    return WithHistory(inner=agent, spec=spec, history=agent.history, **sizes)


@dataclass(frozen=True, kw_only=True)
class WithHistory(Agent):
    inner: Agent
    spec: Spec

    @cached_property
    def blank(self) -> Recent:
        layout = self.spec.actions
        action = Action(np.zeros(len(layout.options), np.int32), np.zeros(layout.continuous))
        seen = np.zeros_like(observation_features(self.spec, empty_obs(self.spec), np))
        done = np.zeros_like(action_features(self.spec, action, np))
        window = np.zeros((self.history, seen.size + done.size), np.float32)
        return Recent._make([window, seen, done, np.False_])

    @cached_property
    def inner_spec(self) -> Spec:
        past = Space.of("past", spaces.Box(-np.inf, np.inf, self.blank.window.shape))
        parts = [self.spec.observation.description, past.description]
        both = Space("observation", {"kind": "Tuple", "keys": [0, 1], "parts": parts})
        return dataclasses.replace(self.spec, observation=both)

    def init(self, spec: Spec, key: Array) -> Tree:
        return self.inner.init(self.inner_spec, key)

    def policy(self, state: Tree) -> Tree:
        return self.inner.policy(state)

    def adopt(self, state: Tree, policy: Tree) -> Tree:
        return self.inner.adopt(state, policy)

    def initial_carry(self, spec: Spec, lanes: int) -> tuple[Recent, Tree]:
        recent = jax.tree.map(lambda x: np.zeros((lanes, *x.shape), x.dtype), self.blank)
        return recent, self.inner.initial_carry(self.inner_spec, lanes)

    def act(
        self, policy: Tree, carry: Tree, obs: Obs, key: Array, clock: Clock, explore: bool
    ) -> tuple[Tree, Action, Tree]:
        window = self._window_at(carry[0], obs)
        inner_carry, action, extras = self.inner.act(
            policy, carry[1], _beside(obs, window), key, clock, explore
        )
        return (self._after(window, obs, action), inner_carry), action, (window, extras)

    def learn(
        self, state: Tree, rollout: Rollout, key: Array, clock: Clock
    ) -> tuple[Tree, Metrics]:
        steps = rollout.steps
        window, extras = steps.extras
        next_window = self._window_at(self._after(window, steps.obs, steps.action), steps.next_obs)
        steps = steps._replace(
            obs=_beside(steps.obs, window),
            next_obs=_beside(steps.next_obs, next_window),
            extras=extras,
        )
        return self.inner.learn(state, Rollout(steps, rollout.start_carry[1]), key, clock)

    def __getattr__(self, name: str) -> Callable[[Tree, Tree, Obs], Any]:
        """Offers those of the optional methods that the inner agent has."""
        if name not in ("value", "q_values", "probabilities"):
            raise AttributeError(name)
        query = getattr(self.inner, name)
        return lambda policy, carry, obs: query(
            policy, carry[1], _beside(obs, self._window_at(carry[0], obs))
        )

    def _after(self, window: Array, obs: Obs, action: Action) -> Recent:
        seen = observation_features(self.spec, obs, jnp)
        done = action_features(self.spec, action, jnp)
        return Recent(window, seen, done, jnp.ones(seen.shape[:-1], bool))

    def _window_at(self, recent: Recent, obs: Obs) -> Array:
        change = observation_features(self.spec, obs, jnp) - recent.seen
        newest = jnp.where(recent.begun[..., None], jnp.concatenate([change, recent.done], -1), 0)
        return jnp.concatenate([newest[..., None, :], recent.window[..., :-1, :]], axis=-2)


def _beside(obs: Obs, window: Array) -> Obs:
    return obs._replace(features=(*obs.features, window))
