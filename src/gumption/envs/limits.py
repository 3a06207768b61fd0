"""The most steps that an environment says an episode can have."""

from typing import Any

import gymnasium

from gumption.core.protocols import CompiledEnv
from gumption.envs.atari import Protocol


def declared_limit(env: Any) -> int | None:
    if isinstance(env, CompiledEnv):
        return env.max_episode_steps
    limits: list[int | None] = []
    while "own_limit" not in vars(env) and isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        elif isinstance(env, Protocol):
            limits.append(env.limit)
        env = env.env
    return min(filter(None, [*limits, vars(env).get("own_limit")]), default=None)
