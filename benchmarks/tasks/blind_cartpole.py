"""CartPole with its two velocities hidden."""

from typing import Any

import gymnasium
from gymnasium import spaces


def blind_cartpole() -> gymnasium.Env[Any, Any]:
    env = gymnasium.make("CartPole-v1", disable_env_checker=True)
    box: Any = env.observation_space
    positions = spaces.Box(box.low[::2], box.high[::2])
    return gymnasium.wrappers.TransformObservation(env, lambda obs: obs[::2], positions)
