"""Steer round a pillar to a goal behind it. Two scripted demonstrators take opposite sides."""

from typing import Any

import gymnasium
import numpy as np

PILLAR, RADIUS, GOAL, STRIDE = np.array([1.0, 0.0]), 0.5, np.array([2.0, 0.0]), 0.25


class Obstacle(gymnasium.Env):
    """The observation is the position, and the action a heading in radians."""

    observation_space = gymnasium.spaces.Box(-3, 3, (2,))
    action_space = gymnasium.spaces.Box(-1.5, 1.5, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.place, self.time = self.np_random.uniform(-0.05, 0.05, 2), 0
        return self.place.astype(np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.place = self.place + STRIDE * np.array([np.cos(action[0]), np.sin(action[0])])
        self.place += self.np_random.normal(0, 0.01, 2)
        self.time += 1
        hit = bool(np.linalg.norm(self.place - PILLAR) < RADIUS)
        arrived = bool(np.linalg.norm(self.place - GOAL) < 0.2)
        info = {"is_success": arrived}
        return self.place.astype(np.float32), float(arrived), hit or arrived, self.time >= 20, info


def _passing(side: int, place: np.ndarray) -> list[float]:
    across, up = (np.array([1.1, 0.8 * side]) if place[0] < 0.95 else GOAL) - place
    return [np.arctan2(up, across)]


def left(place: np.ndarray) -> list[float]:
    return _passing(1, place)


def right(place: np.ndarray) -> list[float]:
    return _passing(-1, place)
