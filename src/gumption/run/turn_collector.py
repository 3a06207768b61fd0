"""The Python collector without resets. The agent and the log see each turn as an episode."""

import numpy as np

from gumption.core.protocols import Agent
from gumption.core.spec import Spec
from gumption.envs.turns import InTurns
from gumption.run.placement import Placement
from gumption.run.python_collector import PythonCollector

RANDOM_ACTION_STEPS = 4


class TurnCollector(PythonCollector):
    off_policy = False
    """Whether the agent can learn from actions that it did not choose."""

    def __init__(
        self,
        agent: Agent,
        lanes: InTurns,
        spec: Spec,
        seed: int,
        iterations: int,
        placement: Placement,
    ) -> None:
        super().__init__(agent, lanes, spec, seed, iterations, placement)
        self._turns = lanes

    @property
    def resets(self) -> int:
        return self._journal.episodes

    def consult(self, fresh: list[int]) -> None:
        """A learner that keeps out of the way would stay there, with no reset to move it."""
        if self.off_policy and (stalled := self._turns.stalled).any():
            rng = np.random.default_rng(
                [self.seed, self.steps // (RANDOM_ACTION_STEPS * len(stalled))]
            )
            drawn = self.spec.actions.sample(rng, len(stalled), self._now.obs.legal)
            for part, random in zip(self._action, drawn, strict=True):
                part[stalled] = random[stalled]

    def _step(self) -> None:
        steps, row, place = self._steps, self._cursor, self._turns.desired
        turned_before = steps.truncated[row - 1].copy()
        super()._step()
        turned = self._turns.turned
        steps.first[row] |= turned_before
        steps.truncated[row] |= turned
        # The next goal is already showing, and this step was not aimed at it.
        steps.next_obs.features[place][row, turned] = steps.obs.features[place][row, turned]
