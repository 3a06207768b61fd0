"""Water treatment: a pump far larger than the job needs, and values from 1e-4 to 1e4."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

VOLUME, TARGET = 20_000.0, 8e-4


class Dosing(gymnasium.Env):
    """Dose chlorine, in kg an hour, to hold a basin at its target while the flow varies."""

    # Chlorine in kg/m³, flow in m³ an hour, and the share that decays in an hour.
    observation_space = spaces.Box(0, np.inf, (3,), np.float64)
    action_space = spaces.Box(0.0, 600.0, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.hour, self.chlorine = 0, self.np_random.uniform(2e-4, 12e-4)
        self.flow, self.decay = self.np_random.uniform(3000, 9000), self.np_random.uniform(0.1, 0.3)
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        kept = (1 - self.flow / VOLUME - self.decay) * self.np_random.normal(1, 0.05)
        self.chlorine = kept * self.chlorine + float(action[0]) / VOLUME
        self.flow = min(max(self.flow + self.np_random.normal(0, 500), 3000), 9000)
        self.hour += 1
        miss = abs(np.log((self.chlorine + 1e-5) / TARGET))
        return self._observe(), -0.001 * miss, False, self.hour == 96, {}

    def _observe(self) -> np.ndarray:
        return np.array([self.chlorine, self.flow, self.decay])


def reference(obs: np.ndarray) -> np.ndarray:
    """The dose that is expected to land on the target."""
    chlorine, flow, decay = obs
    return np.float32([max(0.0, VOLUME * (TARGET - (1 - flow / VOLUME - decay) * chlorine))])
