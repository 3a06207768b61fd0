"""An environment in JAX, for the fast path: gumption train examples/my_compiled_env.py:Dock"""

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

import gumption


class Dock(gumption.CompiledEnv):
    """Bring a drifting craft to rest at the origin. Time and distance both cost."""

    observation_space = spaces.Dict(
        position=spaces.Box(-np.inf, np.inf, (2,)), velocity=spaces.Box(-np.inf, np.inf, (2,))
    )
    action_space = spaces.Box(-0.5, 0.5, (2,))
    max_episode_steps = 100

    def reset(self, key: jax.Array) -> tuple[dict, dict]:
        position = jax.random.uniform(key, (2,), minval=-10.0, maxval=10.0)
        state = {"position": position, "velocity": jnp.zeros(2)}
        return state, state

    def step(self, state: dict, action: jax.Array, key: jax.Array) -> tuple:
        velocity = 0.9 * state["velocity"] + action + 0.02 * jax.random.normal(key, (2,))
        position = state["position"] + velocity
        distance = jnp.linalg.norm(position)
        docked = (distance < 1.0) & (jnp.linalg.norm(velocity) < 0.5)
        state = {"position": position, "velocity": velocity}
        return state, state, -1.0 - 0.1 * distance, docked, False
