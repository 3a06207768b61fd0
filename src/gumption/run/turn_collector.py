"""The Python collector without resets. The agent and the log see each turn as an episode."""

from gumption.core.protocols import Agent
from gumption.core.spec import Spec
from gumption.envs.turns import InTurns
from gumption.run.placement import Placement
from gumption.run.python_collector import PythonCollector


class TurnCollector(PythonCollector):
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

    def _step(self) -> None:
        steps, row, place = self._steps, self._cursor, self._turns.desired
        turned_before = steps.truncated[row - 1].copy()
        super()._step()
        turned = self._turns.turned
        steps.first[row] |= turned_before
        steps.truncated[row] |= turned
        # The next goal is already showing, and this step was not aimed at it.
        steps.next_obs.features[place][row, turned] = steps.obs.features[place][row, turned]
