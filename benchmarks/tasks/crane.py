"""Motion control with hidden speeds: only two position sensors are seen."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

MASS, ROPE, DT = 2000.0, 6.0, 0.2


class Crane(gymnasium.Env):
    """Bring a hanging load to its place, and to rest, with a force in newtons on the trolley."""

    # The trolley's distance from its place in millimetres, and the rope's angle in radians.
    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Box(-3000.0, 3000.0, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.place, self.angle = self.np_random.uniform(-8, 8), self.np_random.uniform(-0.1, 0.1)
        self.time, self.speed, self.spin = 0, 0.0, 0.0
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        push = float(action[0]) / MASS - 0.2 * self.speed
        wind = self.np_random.normal(0, 0.03)
        self.speed += DT * push
        self.spin += DT * (wind - 9.81 * math.sin(self.angle) - push * math.cos(self.angle)) / ROPE
        self.place += DT * self.speed
        self.angle += DT * self.spin
        self.time += 1
        load = self.place + ROPE * math.sin(self.angle)
        return self._observe(), math.exp(-abs(load)), False, self.time == 100, {}

    def _observe(self) -> np.ndarray:
        return np.float32([1000 * self.place, self.angle])


class reference:
    """Linear feedback on the positions and their differences."""

    gains, before = np.array([-0.889e-3, 8.56, -1.86e-3, -1.06]), None

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        rates = np.zeros(2) if self.before is None else (obs - self.before) / DT
        self.before = obs
        return np.float32([np.clip(MASS * self.gains @ [*obs, *rates], -3000, 3000)])
