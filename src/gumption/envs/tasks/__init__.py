"""The built-in tasks that are Gymnasium environments."""

import gymnasium

TASKS = {
    "gumption/Maze-v0": ("maze:Maze", "Discrete(0 to 3)"),
    "gumption/Bandit-v0": ("bandits:Bernoulli", "Discrete"),
    "gumption/LinearBandit-v0": ("bandits:Linear", "Discrete"),
}


def register_tasks() -> None:
    for name, (entry_point, _) in TASKS.items():
        if name not in gymnasium.registry:
            gymnasium.register(name, f"{__name__}.{entry_point}")
