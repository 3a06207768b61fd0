"""Tiny tasks that come in families, have goals, or have costs."""

import gymnasium
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

import gumption


class Aim(gymnasium.Env):
    """Three steps, each paying for an action near an unseen target."""

    observation_space = spaces.Box(0, 3, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, target: float = 0.0, pay=1.0, steps=3):
        self.target, self.pay, self.steps = target, pay, steps

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        reward = self.pay * (1 - abs(float(action[0]) - self.target))
        return np.float32([self.time]), reward, self.time >= self.steps, False, {}


class CompiledAim(gumption.CompiledEnv):
    observation_space, action_space = Aim.observation_space, Aim.action_space

    def __init__(self, target: float = 0.0, pay=1.0, steps=3):
        self.target, self.pay, self.steps = target, pay, steps

    def reset(self, key):
        return 0.0, jnp.zeros(1)

    def step(self, time, action, key):
        reward = self.pay * (1 - jnp.abs(action[0] - self.target))
        return time + 1, time[None] + 1, reward, time + 1 >= self.steps, False


class Drawing(Aim):
    def draw_task(self, rng):
        self.target = rng.choice([-0.7, 0.7])


class Left(Aim):
    def __init__(self):
        super().__init__(-0.6, pay=1000.0)


class Right(Aim):
    observation_space = spaces.Box(-5, 5, (1,), np.float64)

    def __init__(self):
        super().__init__(0.6, pay=0.001)


class Greedy(Aim):
    """Ten steps that pay the action and cost its square. A limit of L allows √(10 L)."""

    action_space = spaces.Box(0, 1, (1,))

    def __init__(self, floor=0.0):
        super().__init__(steps=10)
        self.floor = floor

    def step(self, action):
        obs, _, over, *_ = super().step(action)
        return obs, float(action[0]), over, False, {"cost": self.floor + action[0] ** 2}


class CompiledGreedy(gumption.CompiledEnv):
    observation_space, action_space = Greedy.observation_space, Greedy.action_space

    def reset(self, key):
        return jnp.zeros(2), jnp.zeros(1)

    def step(self, state, action, key):
        state = jnp.stack([state[0] + 1, action[0]])
        return state, state[:1], action[0], state[0] >= 10, False

    def info(self, state):
        return {"cost": state[1] ** 2}


class Line(gymnasium.Env):
    """From 0 to a goal on the right. Below `cliff` it falls, and needs a reset."""

    observation_space = spaces.Dict(
        {key: spaces.Box(-2, 2, (1,)) for key in ("achieved_goal", "desired_goal")}
    )
    action_space = spaces.Box(-1, 1, (1,))
    resets = 0

    def __init__(self, stride=0.2, cliff=-9.0):
        self.stride, self.cliff = stride, cliff

    def compute_reward(self, achieved, desired, info):
        return float(abs(achieved[0] - desired[0]) < 0.15)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        Line.resets += 1
        self.place, self.goal = np.zeros(1, np.float32), np.ones(1, np.float32)
        return {"achieved_goal": self.place, "desired_goal": self.goal}, {}

    def step(self, action):
        self.place = np.clip(self.place + self.stride * action, -1.5, 1.5).astype(np.float32)
        reward = self.compute_reward(self.place, self.goal, {})
        obs = {"achieved_goal": self.place, "desired_goal": self.goal}
        return obs, reward, bool(reward or self.place[0] < self.cliff), False, {}
