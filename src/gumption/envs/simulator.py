"""An opened environment: what it is like, and lanes of it for training and for evaluation."""

import contextlib
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from gumption.core.protocols import CompiledEnv, PythonEnvs
from gumption.envs.compiled import Batched, CompiledLanes
from gumption.envs.lanes import LocalLanes, read_spec
from gumption.envs.pool import LanePool, StepTimer
from gumption.envs.recipes import Recipe
from gumption.envs.twins import twin_of


class Simulator(contextlib.ExitStack):
    """Leaving it closes every environment that it built."""

    def __init__(self, recipe: Recipe, workers: int | None = None, single: bool = False) -> None:
        super().__init__()
        self.recipe = recipe
        self._workers = workers
        self._timer = StepTimer()
        self._single: bool | None = recipe.is_instance or single or None
        self.why_single = "it was given ready-made"
        self._only_lane: PythonEnvs | None = None
        first = recipe()
        self.natively_compiled = isinstance(first, CompiledEnv)
        self._spares: list[Any] = [] if self.natively_compiled else [first]
        self.callback(self._close_spares)
        self.compiled: Batched | None = None
        """The environment itself if it is compiled, or else its twin if it has one."""
        if self.natively_compiled:
            self.limit = recipe.max_episode_steps or first.max_episode_steps
            self.compiled = Batched(first, self.limit)
            self.spec, self._single = self.compiled.spec, False
            return
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.spec = read_spec(first)
            on_failure.pop_all()
        self.limit = _declared_limit(first)
        registered = isinstance(recipe.target, EnvSpec) and not recipe.arguments
        if registered and (twin := twin_of(recipe.target)):
            self.compiled = Batched(twin, self.limit)

    def is_single(self) -> bool:
        """Whether only one instance can exist. Finds out by trying to build a second."""
        if self._single is None:
            try:
                second = self.recipe()
            except Exception as error:  # a licence, a port or a rig says no in its own way
                self._single, self.why_single = True, f"building a second raised {error!r:.100}"
            else:
                self._single = second.unwrapped is self._spares[0].unwrapped
                self._spares += [] if self._single else [second]
        return self._single

    def lanes(self, count: int) -> PythonEnvs:
        """New lanes of the real environment. A single instance is one lane, which all share."""
        if self.natively_compiled:
            assert self.compiled is not None
            return CompiledLanes(self.compiled, count)
        if self._only_lane is not None:
            return self._only_lane
        local = LocalLanes(self._take, self.spec, 1 if self._single else count)
        pool = LanePool(local, self.recipe, self.spec, self._timer, self._workers)
        if not self.recipe.is_instance:  # the user's own instance stays open
            self.callback(pool.close)
        if self._single:
            self._only_lane = pool
        return pool

    def first_lane(self) -> PythonEnvs:
        """The instance that is already built, on loan until `lanes` are first used."""
        if self.natively_compiled:
            return self.lanes(1)
        return LocalLanes(lambda: self._spares[0], self.spec, 1)

    def _take(self) -> Any:
        return self._spares.pop(0) if self._spares else self.recipe()

    def _close_spares(self) -> None:
        while self._spares and not self.recipe.is_instance:
            self._spares.pop().close()


def _declared_limit(env: Any) -> int | None:
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min(limits, default=None)
