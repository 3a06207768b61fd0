"""Ball-in-a-cup, in a plane: swing a ball on a string up, and catch it. Only a catch pays."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from gumption.envs.tasks.drawing import BLUE, GREY, ORANGE, Canvas

STRING, GRAVITY, REACH = 0.4, 9.81, 0.4
MOUTH, OUTSIDE = 0.03, 0.06
"""Half the width within which the ball's centre drops in, and within which it hits the cup."""
TOP_SPEED, LAG = 3.0, 0.08
SECONDS, SUBSTEPS = 0.05, 10


class BallInCup(gymnasium.Env[Any, Any]):
    """The action is the speed that the cup aims for. A ball that hits the cup ends the trial.

    It sees the cup's place and velocity, and the ball's relative to those.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012
    observation_space = spaces.Box(-np.inf, np.inf, (8,))
    action_space = spaces.Box(-1, 1, (2,))

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        # Points of the plane are complex numbers.
        self.cup, self.cup_speed, self.ball_speed = -0.2j, 0j, 0j
        self.ball = self.cup - 1j * STRING * complex(np.exp(1j * self.np_random.uniform(-0.2, 0.2)))
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        wanted, caught, hit = TOP_SPEED * complex(*np.clip(action, -1, 1)), False, False
        for _ in range(SUBSTEPS):
            was_above = (self.ball - self.cup).imag > 0
            self._move(wanted, SECONDS / SUBSTEPS)
            gap = self.ball - self.cup
            if hit := was_above != (gap.imag > 0) and abs(gap.real) < OUTSIDE:
                caught = was_above and abs(gap.real) < MOUTH
                break
        return self._observe(), float(caught), hit, False, {"is_success": caught}

    def render(self) -> Any:
        canvas = Canvas(-0.9, 0.9, -0.9, 0.9)
        rim = [self.cup + each for each in (-0.05, -0.035 - 0.07j, 0.035 - 0.07j, 0.05)]
        lines = [(self.cup, self.ball, 0.003, GREY), (self.ball, self.ball, 0.02, ORANGE)]
        lines += [(rim[at], rim[at + 1], 0.006, BLUE) for at in range(3)]
        for start, end, radius, colour in lines:
            canvas.line((start.real, start.imag), (end.real, end.imag), radius, colour)
        return canvas.picture

    def _move(self, wanted: complex, dt: float) -> None:
        # It slows before the edge of its reach, and so is never stopped dead.
        lowest, highest = ((sign * REACH * (1 + 1j) - self.cup) / (2 * LAG) for sign in (-1, 1))
        wanted = complex(
            min(max(wanted.real, lowest.real), highest.real),
            min(max(wanted.imag, lowest.imag), highest.imag),
        )
        self.cup_speed += dt * (wanted - self.cup_speed) / LAG
        self.cup += dt * self.cup_speed
        self.ball_speed -= 1j * dt * GRAVITY
        self.ball += dt * self.ball_speed
        if abs(gap := self.ball - self.cup) > STRING:  # a string only pulls, and does not spring
            outwards = gap / abs(gap)
            self.ball = self.cup + STRING * outwards
            self.ball_speed -= (
                max(0, ((self.ball_speed - self.cup_speed) / outwards).real) * outwards
            )

    def _observe(self) -> np.ndarray:
        parts = self.cup, self.cup_speed, self.ball - self.cup, self.ball_speed - self.cup_speed
        return np.array(parts, np.complex64).view(np.float32)
