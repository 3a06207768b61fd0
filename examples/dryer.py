"""A delayed actuator and hidden state: gumption train examples/dryer.py:Dryer"""

from collections import deque
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

DELAY, LAG, PERCENT_PER_PASCAL, USUAL_STEAM = 6, 0.35, 2.5e-5, 3e5


class Dryer(gymnasium.Env):
    """Dry paper to a target moisture with steam. Only a noisy gauge at the far end is seen.

    The steam acts six steps late, and the wetness of the incoming pulp drifts unseen.
    """

    # Measured and target moisture, in percent.
    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    # Steam pressure in pascals.
    action_space = spaces.Box(1e5, 6e5, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.time, self.pipe = 0, deque([USUAL_STEAM] * DELAY)
        self.wetness, self.target = self.np_random.uniform(13, 17), self.np_random.uniform(6, 9)
        self.moisture = self.wetness - PERCENT_PER_PASCAL * USUAL_STEAM
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.pipe.append(float(action[0]))
        settling_at = self.wetness - PERCENT_PER_PASCAL * self.pipe.popleft()
        self.moisture += LAG * (settling_at - self.moisture)
        self.wetness += 0.002 * (15 - self.wetness) + self.np_random.normal(0, 0.06)
        error = abs(self.moisture - self.target)
        self.time += 1
        if self.time % 50 == 0:
            self.target = self.np_random.uniform(6, 9)
        # Paper within half a percent of the target sells at nearly full price.
        return self._observe(), 40 / (1 + (error / 0.5) ** 2), False, self.time == 200, {}

    def _observe(self) -> np.ndarray:
        return np.float32([self.moisture + self.np_random.normal(0, 0.05), self.target])


class reference:
    """A Smith predictor that knows the model. A rule that is a class is made anew each episode."""

    def __init__(self, trust: float = 0.9, haste: float = 0.98) -> None:
        self.trust, self.haste = trust, haste
        self.pipe, self.wetness = deque([USUAL_STEAM] * DELAY), None
        self.dried = self.will_dry = PERCENT_PER_PASCAL * USUAL_STEAM

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        seen = obs[0] + self.dried
        self.wetness = seen if self.wetness is None else self.wetness
        self.wetness += self.trust * (seen - self.wetness)
        wanted = self.will_dry + self.haste / LAG * (self.wetness - obs[1] - self.will_dry)
        steam = min(max(wanted / PERCENT_PER_PASCAL, 1e5), 6e5)
        self.pipe.append(steam)
        self.dried += LAG * (PERCENT_PER_PASCAL * self.pipe.popleft() - self.dried)
        self.will_dry += LAG * (PERCENT_PER_PASCAL * steam - self.will_dry)
        return np.float32([steam])
