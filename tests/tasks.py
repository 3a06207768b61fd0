"""Tiny tasks with known answers, each written once and run on either collector."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

import gumption

TWO_CHOICES = spaces.Discrete(2)
ONE_LEVER = spaces.Box(-1, 1, (1,))


class Task:
    """The state is the time and a number drawn from 0 to 1 at each reset. `xp` is np or jnp."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = TWO_CHOICES
    limit = None

    def __init__(self, action_space=None):
        if action_space is not None:
            self.action_space = action_space

    def observe(self, xp, time, draw):
        return xp.stack([time * 1.0, draw]).astype(np.float32)

    def judge(self, xp, time, draw, action):
        """Reward, terminated and truncated for the action taken at `time`."""
        raise NotImplementedError

    def pushes(self, xp, action):
        """The action as a number from -1 to 1."""
        return 2.0 * action - 1 if self.action_space == TWO_CHOICES else xp.sum(action)

    def on(self, backend):
        adapter = {"python": AsGymnasium, "compiled": AsCompiled}[backend]
        return lambda: adapter(self)


class AsGymnasium(gymnasium.Env):
    def __init__(self, task):
        self.task = task
        self.observation_space, self.action_space = task.observation_space, task.action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.draw = np.int32(0), np.float32(self.np_random.random())
        return self.task.observe(np, self.time, self.draw), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward, terminated, truncated = self.task.judge(np, self.time, self.draw, action)
        self.time += 1
        truncated = truncated or self.time == self.task.limit
        return self.task.observe(np, self.time, self.draw), reward, terminated, truncated, {}


class AsCompiled(gumption.CompiledEnv):
    def __init__(self, task):
        self.task, self.max_episode_steps = task, task.limit
        self.observation_space, self.action_space = task.observation_space, task.action_space

    def reset(self, key):
        state = jnp.int32(0), jax.random.uniform(key)
        return state, self.task.observe(jnp, *state)

    def step(self, state, action, key):
        time, draw = state
        obs = self.task.observe(jnp, time + 1, draw)
        return (time + 1, draw), obs, *self.task.judge(jnp, time, draw, action)


class Coarse(Task):
    """Another task, with its time and its draw as whole numbers for a table."""

    observation_space = spaces.MultiDiscrete([10, 4])

    def __init__(self, task):
        self.task, self.action_space, self.limit = task, task.action_space, task.limit
        self.judge = task.judge

    @staticmethod
    def of(xp, obs):
        return xp.minimum(obs * np.array([1, 4]), np.array([9, 3])).astype(np.int32)

    def observe(self, xp, time, draw):
        return self.of(xp, self.task.observe(xp, time, draw))


class FollowTheCue(Task):
    """Push towards the side of a half that the draw is on. The best return is 3."""

    limit = 3

    def judge(self, xp, time, draw, action):
        return xp.sign(draw - 0.5) * self.pushes(xp, action), False, False


class SameForEver(Task):
    """One state that pays 1, seen for five steps at a time."""

    limit = 5

    def observe(self, xp, time, draw):
        return xp.ones(2, np.float32)

    def judge(self, xp, time, draw, action):
        return 1.0, False, False


class Endless(SameForEver):
    limit = None


class BothFlags(SameForEver):
    def judge(self, xp, time, draw, action):
        return 1.0, True, True


class LastStepPays(Task):
    LENGTH = 8

    def judge(self, xp, time, draw, action):
        last = time == self.LENGTH - 1
        return last * self.pushes(xp, action), last, False


class Spot(Task):
    """One step. Push towards the side of the image that the spot is on. Its row varies too."""

    def __init__(self, action_space=None, shape=(8, 8), dtype=np.uint8, paint=(0, 255), high=255):
        super().__init__(action_space)
        self.shape, self.dtype, self.paint = shape, dtype, paint
        self.observation_space = spaces.Box(0 if high < np.inf else -high, high, shape, dtype)
        self.axes = (1, 2) if len(shape) == 3 and shape[0] < 4 else (0, 1)

    def spot(self, xp, across, down):
        rows, columns = (np.indices(self.shape)[axis] * 8 // self.shape[axis] for axis in self.axes)
        return (columns == xp.floor(8 * across)) & (rows == xp.floor(8 * down))

    def observe(self, xp, time, draw):
        dtype = self.dtype if xp is np else jax.dtypes.canonicalize_dtype(self.dtype)
        return xp.where(self.spot(xp, draw, 8 * draw % 1), *self.paint[::-1]).astype(dtype)

    def judge(self, xp, time, draw, action):
        return xp.sign(draw - 0.5) * self.pushes(xp, action), True, False


class CameraAndJoint(Spot):
    """The joint says whether the camera is mirrored, so neither is of use alone."""

    def __init__(self, action_space=None, **looks):
        super().__init__(action_space, **looks)
        joint = spaces.Box(0, 5000, (1,))
        self.observation_space = spaces.Dict(camera=self.observation_space, joint=joint)

    def observe(self, xp, time, draw):
        joint = xp.reshape(3000 + 100 * (1024 * draw % 1 < 0.5), 1).astype(np.float32)
        return {"camera": super().observe(xp, time, draw), "joint": joint}

    def judge(self, xp, time, draw, action):
        mirror = xp.where(1024 * draw % 1 < 0.5, -1, 1)
        return mirror * super().judge(xp, time, draw, action)[0], True, False


class CueThenAsk(Task):
    """A cue on the first step is asked for on the last, 2 to 7 steps later.

    Until then only action 2 is legal, so that no cue can be passed on through an action.
    """

    observation_space = spaces.Dict(cue=spaces.Box(-1, 1, ()), action_mask=spaces.MultiBinary(3))
    action_space = spaces.Discrete(3)

    def asks(self, xp, time, draw):
        return time >= 2 + xp.floor(6 * (64 * draw % 1))

    def observe(self, xp, time, draw):
        asks, cue = self.asks(xp, time, draw), (time == 0) * xp.sign(draw - 0.5)
        mask = xp.stack([asks, asks, ~asks]).astype(np.int8)
        return {"cue": xp.asarray(cue, np.float32), "action_mask": mask}

    def judge(self, xp, time, draw, action):
        asks, answer = self.asks(xp, time, draw), xp.sign(draw - 0.5) * (2.0 * action - 1)
        return xp.where(asks == (action == 2), np.nan, asks * answer), asks, False


class TemptingButIllegal(Task):
    """Two steps. On the second, action 0 pays 1, and action 1 would pay 100 but is illegal."""

    observation_space = spaces.Dict(time=spaces.Discrete(3), action_mask=spaces.MultiBinary(2))

    def observe(self, xp, time, draw):
        return {"time": time, "action_mask": xp.stack([time < 2, time == 0]).astype(np.int8)}

    def judge(self, xp, time, draw, action):
        # A NaN stops the run, so an illegal action cannot go unseen.
        return xp.where(time == 1, xp.where(action == 0, 1.0, np.nan), 0.0), time == 1, False
