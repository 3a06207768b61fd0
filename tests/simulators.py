"""Gymnasium environments with one quirk each. Tests also name them as file.py:Name."""

import os
import random
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Walk(gymnasium.Env):
    """Keep a noisy walker near zero. Episodes differ in length."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, pay=1.0, pause=0.0):
        self.pay, self.pause = pay, pause

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.left = self.np_random.normal(), self.np_random.integers(5, 30)
        return np.array([self.place], np.float32), {}

    def step(self, action):
        if self.pause:
            time.sleep(self.pause)
        self.place += action - 0.5 + self.noise()
        self.left -= 1
        obs = np.array([self.place], np.float32)
        return obs, self.pay * (1 - abs(self.place)), False, self.left == 0, {}

    def noise(self):
        return self.np_random.normal(0, 0.1)


def make_walk(pay=1.0):
    return Walk(pay)


class Unseeded(Walk):
    def noise(self):
        return np.random.default_rng().normal(0, 0.1)


class Chatty(Walk):
    def reset(self, **options):
        print("from Python")
        os.write(1, b"from C\n")
        return super().reset(**options)


class Signs(Walk):
    """Leaves a file for each process that steps it, saying whether JAX is loaded there."""

    def __init__(self, folder, pause=0.0):
        super().__init__(pause=pause)
        self.folder = Path(folder)

    def step(self, action):
        (self.folder / str(os.getpid())).write_text(str("jax" in sys.modules))
        return super().step(action)


class Breaks(Walk):
    """Works for `after` steps, and then misbehaves while the file `broken` exists."""

    def __init__(self, how="raise", after=40, where="anywhere"):
        super().__init__()
        self.how, self.after, self.where = how, after, where

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self.after -= 1
        here = self.where == "anywhere" or "jax" not in sys.modules
        if self.after >= 0 or not here or not Path("broken").exists():
            return obs, reward, *rest
        if self.how == "raise":
            raise ZeroDivisionError("the pump ran dry")
        if self.how == "die":
            os._exit(7)
        if self.how == "hang":
            Path("hanging").touch()
            time.sleep(600)
        return (obs * np.nan, reward, *rest) if self.how == "obs" else (obs, np.inf, *rest)


class Licensed(Walk):
    in_use = False

    def __init__(self):
        if Licensed.in_use:
            raise RuntimeError("no licence left")
        Licensed.in_use = True
        super().__init__()

    def close(self):
        Licensed.in_use = False


class OldApi(Walk):
    def step(self, action):
        obs, reward, _, done, info = super().step(action)
        return obs, reward, done, info


class Wordy(Walk):
    observation_space = spaces.Dict(note=spaces.Text(5))


class Wider(Walk):
    action_space = spaces.Discrete(3)


class Careless(Walk):
    """Draws from the global generators, as many simulators do."""

    def noise(self):
        return np.random.normal(0, 0.1) + random.gauss(0, 0.1)
