"""A simulator of your own, in its own units: gumption train examples/my_env.py:MyEnv"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces


class MyEnv(gymnasium.Env):
    """Hold a water tank at a set temperature, while a varying flow of cold water runs through.

    A step is a minute. The reward is 1 at the set point and falls to 0 five degrees from it.
    """

    def __init__(self, litres: float = 100.0, minutes: int = 120) -> None:
        self.litres, self.minutes = litres, minutes
        # Temperature and set point in kelvin, and flow in cubic metres a second.
        self.observation_space = spaces.Box(0.0, np.inf, shape=(3,), dtype=np.float64)
        # Heater power in watts.
        self.action_space = spaces.Box(0.0, 20_000.0, shape=(1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)  # seeds self.np_random, which makes runs repeatable
        self.minute = 0
        self.set_point = self.np_random.uniform(313.0, 333.0)
        self.temperature = self.set_point + self.np_random.uniform(-10.0, 10.0)
        self.flow = self.np_random.uniform(1e-5, 6e-5)
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        heating = float(action[0]) / 4186.0  # kelvin litres a second
        cooling = 1000.0 * self.flow * (self.temperature - 288.0)
        self.temperature += 60.0 * (heating - cooling) / self.litres
        self.flow = min(max(self.flow + self.np_random.normal(0.0, 4e-6), 1e-5), 6e-5)
        self.minute += 1
        reward = max(0.0, 1.0 - abs(self.temperature - self.set_point) / 5.0)
        # The tank goes on after we stop watching, so the end is a truncation, not a termination.
        return self._observe(), reward, False, self.minute >= self.minutes, {}

    def _observe(self) -> np.ndarray:
        return np.array([self.temperature, self.set_point, self.flow])
