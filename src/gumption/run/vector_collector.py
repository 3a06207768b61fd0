"""The Python collector on a ready-made vector environment, which evaluation has to share."""

import jax
import numpy as np

from gumption.core.protocols import Agent
from gumption.envs.vector import VectorLanes
from gumption.run.placement import Placement
from gumption.run.python_collector import PythonCollector
from gumption.run.shelf import Shelf
from gumption.run.trees import Tensors


class VectorCollector(PythonCollector):
    def __init__(
        self,
        agent: Agent,
        lanes: VectorLanes,
        seed: int,
        iterations: int,
        placement: Placement = Placement(),
    ) -> None:
        super().__init__(agent, lanes, lanes.envs.spec, seed, iterations, placement)
        self._shared = lanes
        self._idle = np.zeros((agent.rollout_steps, agent.num_envs), bool)

    @property
    def between_episodes(self) -> bool:
        """Evaluating abandons the open episodes, so it waits until most have been whole."""
        return self._cursor == 0 and (
            self._shared.disturbed or self._shared.envs.episodes.min() > 1
        )

    def snapshot(self, shelf: Shelf) -> Tensors:
        return super().snapshot(shelf) | {"idle": self._idle}

    def restore(self, tensors: Tensors, shelf: Shelf) -> bool:
        self._idle[...] = tensors["idle"]
        super().restore(tensors, shelf)
        return self.steps == 0

    def _rebuild(self, lane: int) -> bool:
        return False  # one lane cannot be played again by itself

    def _step(self) -> None:
        if self._shared.disturbed:
            self._abandon(self._lanes)
        super()._step()
        self._idle[self._cursor - 1] = self._shared.envs.idle

    def _finish_iteration(self) -> None:
        """A step that only restarted a lane never happened, so a real one is drawn in its place.

        It stands alone, as neither part nor start of an episode. It is never the step just
        before, or ends would seem more likely than they are.
        """
        real = np.argwhere(~self._idle)
        rng = np.random.default_rng([self.seed, self.iteration])
        for time, lane in np.argwhere(self._idle):
            source = real[rng.integers(len(real))]
            while len(real) > 1 and source.tolist() == [time - 1, lane]:
                source = real[rng.integers(len(real))]
            for column in jax.tree.leaves(self._steps):
                column[time, lane] = column[*source]
        self._steps.first[self._idle], self._steps.truncated[self._idle] = False, True
        super()._finish_iteration()
