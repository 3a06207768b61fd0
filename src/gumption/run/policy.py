"""A trained policy, as a user holds it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import jax
import numpy as np

from gumption.core.errors import InputError
from gumption.core.images import without_flicker
from gumption.core.observations import (
    empty_obs,
    first_not_finite,
    mask_field,
    read_mask,
    write_features,
)
from gumption.core.protocols import Agent
from gumption.core.records import Action, Obs, Tree
from gumption.core.spec import Spec
from gumption.run.decider import Decider


class NotOffered(InputError, AttributeError):
    """An AttributeError, so that `hasattr` tells whether a policy has values or probabilities."""


class Policy:
    """Takes observations as the environment gives them, and gives actions that it takes."""

    def __init__(self, agent: Agent, spec: Spec, weights: Tree, horizon: int) -> None:
        self.agent, self.spec, self.weights = agent, spec, jax.device_put(weights)
        self.horizon = horizon
        """Where its run cut an episode that did not end."""
        self.decider = Decider(agent, spec)
        self._decide = [self.decider.bind(self.weights, explore) for explore in (False, True)]
        self.reset(seed=0)

    def reset(self, seed: int | None = None) -> None:
        """Call at the start of an episode. A seed makes exploring actions repeatable."""
        self._carry = self.decider.initial_carry(1)
        self._calls = 0
        self._held: Any = None
        self._frame_before: Any = None
        if seed is not None:
            self._seed, self._decisions = seed % 2**32, 0

    def act(self, obs: Any, mask: Any = None, explore: bool = False) -> Any:
        """The best action or, with `explore`, one drawn as at the end of training."""
        if mask is None and self.spec.masked and not mask_field(self.spec):
            raise InputError(
                "This policy was trained with action masks, and knows nothing of illegal "
                "actions. Call act(obs, mask=...) with the environment's current mask."
            )
        if self.spec.atari is None or self.spec.atari.repeat == 1:
            return self._choose(obs, mask, explore)
        # This game shows every frame, and training decided on only one in a few.
        if self._calls % self.spec.atari.repeat == 0:
            fits = np.shape(obs) == np.shape(self._frame_before)
            seen = without_flicker(self._frame_before, obs) if fits else obs
            self._held = self._choose(seen, mask, explore)
        self._calls, self._frame_before = self._calls + 1, np.array(obs)
        return self._held

    def _choose(self, obs: Any, mask: Any, explore: bool) -> Any:
        batch = self._read(obs, mask)
        self._decisions += 1
        dice = np.array([[self._seed, self._decisions % 2**32 or 1]], np.uint32)
        self._carry, action = self._decide[bool(explore)](self._carry, batch, dice)
        return self.spec.actions.decode(Action(*map(np.asarray, action)))[0]

    @cached_property
    def value(self) -> Callable[..., float]:
        """`value(obs)`: the expected discounted return, in the environment's reward units."""
        query = self._query("value")
        return lambda obs, mask=None: float(query(obs, mask))

    @cached_property
    def q_values(self) -> Callable[..., np.ndarray]:
        """`q_values(obs)`: the value of each action, and minus infinity for illegal ones."""
        return self._query("q_values")

    @cached_property
    def probabilities(self) -> Callable[..., np.ndarray]:
        """`probabilities(obs)`: the chance of each option of each discrete choice, side by side."""
        if not self.spec.actions.options:
            raise NotOffered("Continuous actions have no probabilities.")
        return self._query("probabilities")

    def _query(self, name: str) -> Callable[..., np.ndarray]:
        if not hasattr(self.agent, name):
            raise NotOffered(f"This algorithm's policies have no {name}.")
        program = jax.jit(getattr(self.agent, name))

        def query(obs: Any, mask: Any = None) -> np.ndarray:
            return np.array(program(self.weights, self._carry, self._read(obs, mask)))[0]

        return query

    def _read(self, obs: Any, mask: Any) -> Obs:
        batch = empty_obs(self.spec, 1)
        write_features(self.spec, batch, 0, obs)
        if fault := first_not_finite(self.spec, batch):
            raise InputError(fault[1])
        if mask is None and self.spec.masked and (field := mask_field(self.spec)):
            mask = field.find(obs)
        return batch if mask is None else batch._replace(legal=read_mask(self.spec, mask)[None])
