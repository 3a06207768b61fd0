"""An opened environment: what it is like, and lanes of it for training and for evaluation."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from gumption.core.protocols import CompiledEnv, PythonEnvs
from gumption.core.spec import Spec, require_same_spaces
from gumption.envs.compiled import Batched, CompiledLanes
from gumption.envs.finite import ModelEnv, has_model, keeps_to_its_model, masks_of, model_of
from gumption.envs.lanes import LocalLanes, read_spec
from gumption.envs.limits import declared_limit
from gumption.envs.pool import LanePool, StepTimer
from gumption.envs.recipes import Recipe
from gumption.envs.twins import twin_of
from gumption.envs.twins.finite import Finite
from gumption.envs.vector import VectorEnvs, VectorLanes
from gumption.envs.watchdog import DEFAULT_SECONDS, Watchdog


class Simulator(contextlib.ExitStack):
    """Leaving it closes every environment that it built."""

    def __init__(
        self,
        recipe: Recipe,
        workers: int | None = None,
        single: bool = False,
        step_timeout: float | None = None,
    ) -> None:
        super().__init__()
        self.recipe, self._workers, self._step_timeout = recipe, workers, step_timeout
        self._timer = StepTimer()
        self._watchdog = Watchdog(DEFAULT_SECONDS if step_timeout is None else step_timeout)
        self._single: bool | None = recipe.is_instance or single or None
        self.why_single = "it was given ready-made"
        self._only_lane: PythonEnvs | None = None
        self._compiled: Batched | None = None
        self.has_known_model = False
        """Whether it is sure to follow a finite model."""
        self.vector: VectorEnvs | None = None
        self.limit: int | None = None
        first = self._watchdog.guard("__init__", 1, recipe)
        self.natively_compiled = isinstance(first, CompiledEnv)
        self._spares: list[Any] = [] if self.natively_compiled else [first]
        self.instance: Any = None if self.natively_compiled else first
        """The first that was built, which the first lane plays in."""
        single_spaces = "single_" * isinstance(first, VectorEnv)
        self.spaces = tuple(
            getattr(first, f"{single_spaces}{name}_space") for name in ("observation", "action")
        )
        self.callback(self._close_spares)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.spec = replace(self._open(first), tasks=recipe.shown_tasks, trial=recipe.trial)
            lensed = self.spec.observation.with_lenses(atari=self.spec.atari is not None)
            self.expect(replace(self.spec, observation=lensed))
            on_failure.pop_all()

    @property
    def has_twin(self) -> bool:
        return self.has_known_model or (self._compiled is not None and not self.natively_compiled)

    @property
    def compiled(self) -> Batched | None:
        """The environment itself if it is compiled, or else a twin of it if there can be one."""
        plain = not (self.vector or self.recipe.columns or self.recipe.is_family)
        if self._compiled is None and plain and has_model(env := self.instance):
            model = model_of(env)
            masks = masks_of(env, model) if self.spec.masked else None
            self._compiled = Batched(Finite(env, model, masks), self.limit)
        return self._compiled

    def expect(self, stored: Spec) -> None:
        """Read observations as a run did. Call it before asking for lanes."""
        if self.recipe.columns:  # a table has no masks, but its policy can keep to them
            stored = replace(stored, masked=self.spec.masked)
        require_same_spaces(stored, self.spec)
        self.spec = stored
        if self.vector:
            self.vector.spec = stored
        if self.natively_compiled and self.compiled:
            self.compiled.spec = stored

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
        if self.vector:
            return VectorLanes(self.vector, together=True)
        if self._only_lane is not None:
            return self._only_lane
        local = LocalLanes(self._take, self.spec, 1 if self._single else count)
        pool = LanePool(local, self.recipe, self.spec, self._timer, self._workers, self._watchdog)
        if not self.recipe.is_instance:  # the user's own instance stays open
            self.callback(pool.close)
        if self._single:
            self._only_lane = pool
            self._watchdog.seconds = self._step_timeout or 0  # a rig may be waiting for a person
        return pool

    def first_lane(self) -> PythonEnvs:
        """The instance that is already built, on loan until `lanes` are first used."""
        if self.natively_compiled or self.vector:
            return self.lanes(1)
        local = LocalLanes(lambda: self._spares[0], self.spec, 1)
        return LanePool(local, self.recipe, self.spec, StepTimer(), 0, self._watchdog)

    def guarded(self, kind: str, function: Callable[[], Any]) -> Any:
        """Any other call into the environment, which must not hang either."""
        return self._watchdog.guard(kind, 1, function)

    def _open(self, first: Any) -> Spec:
        if isinstance(first, CompiledEnv):
            given = None if self.recipe.trial else self.recipe.max_episode_steps
            self.limit = given or first.max_episode_steps
            self._compiled, self._single = Batched(first, self.limit), False
            return self._compiled.spec
        self.enter_context(self._watchdog.watching())
        if isinstance(first, VectorEnv):
            self.vector, self._single = VectorEnvs(first, self._watchdog), True
            self.limit = first.spec.max_episode_steps if isinstance(first.spec, EnvSpec) else None
            return self.vector.spec
        self.limit, target = declared_limit(first), self.recipe.target
        if self.recipe.columns or self.recipe.is_family:
            spec = self._watchdog.guard("reset", 1, read_spec, first)
            return replace(spec, columns=self.recipe.columns)
        if isinstance(target, EnvSpec) and not self.recipe.arguments and (twin := twin_of(target)):
            self._compiled = Batched(twin, self.limit)
        self.has_known_model = has_model(first) and keeps_to_its_model(first)
        spec = self._watchdog.guard("reset", 1, read_spec, first)
        labelled = isinstance(first.unwrapped, ModelEnv) and has_model(first)
        return replace(spec, labels=first.unwrapped.model.labels) if labelled else spec

    def _take(self) -> Any:
        return self._spares.pop(0) if self._spares else self.recipe()

    def _close_spares(self) -> None:
        while self._spares and not self.recipe.is_instance:
            self._spares.pop().close()
