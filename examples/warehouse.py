"""Stock control, with discrete orders: gumption train examples/warehouse.py:Warehouse"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

PALLET = 50
DEMAND_BY_WEEKDAY = (90, 90, 100, 110, 160, 220, 70)


class Warehouse(gymnasium.Env):
    """Order pallets each day, to arrive three days later. Demand that is not met is lost.

    The reward is the day's profit in dollars.
    """

    observation_space = spaces.Dict(
        stock=spaces.Box(0, np.inf, ()),
        on_order=spaces.Box(0, np.inf, (3,)),
        weekday=spaces.Discrete(7),
    )
    action_space = spaces.Discrete(13)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.day, self.on_order = 0, [100, 100, 100]
        self.stock = int(self.np_random.integers(100, 400))
        return self._observe(), {}

    def step(self, action: int) -> tuple[dict, float, bool, bool, dict]:
        self.on_order.append(PALLET * int(action))
        self.stock = min(self.stock + self.on_order.pop(0), 2000)
        demand = round(DEMAND_BY_WEEKDAY[self.day % 7] * self.np_random.gamma(9.0, 1 / 9))
        sold = min(demand, self.stock)
        self.stock -= sold
        self.day += 1
        purchase = 18.0 * self.on_order[-1] + (250.0 if action else 0.0)
        profit = 30.0 * sold - purchase - 1.0 * self.stock
        return self._observe(), profit, False, self.day == 140, {"lost_sales": demand - sold}

    def _observe(self) -> dict:
        return {"stock": self.stock, "on_order": np.array(self.on_order), "weekday": self.day % 7}


def reference(obs: dict, cover: float = 1.27, reorder: float = 236, most: int = 4) -> int:
    """Order up to the demand of the next five days, if that is enough to be worth a delivery."""
    ahead = sum(DEMAND_BY_WEEKDAY[(obs["weekday"] + day) % 7] for day in range(5))
    short = cover * ahead - obs["stock"] - obs["on_order"].sum()
    return min(round(short / PALLET), most) if short > reorder else 0
