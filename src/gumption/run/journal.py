"""Each lane's open episode as a seed and the actions since.

A simulator's state cannot be saved, but it can be rebuilt by playing these again.
"""

import numpy as np

from gumption.core.protocols import PythonEnvs
from gumption.core.records import Action, Obs, Outcome
from gumption.core.signals import stop_if_signalled
from gumption.core.spec import Spec
from gumption.run.randomness import training_seed
from gumption.run.trees import Tensors

LONGEST_REPLAY = 100_000
"""Steps into an episode beyond which it is not recorded, so that memory stays flat."""


class Journal:
    def __init__(self, spec: Spec, seed: int, lanes: int) -> None:
        self._spec, self._seed = spec, seed
        self._episodes = np.zeros(lanes, np.int64)
        self._lengths = np.zeros(lanes, np.int64)
        self._returns = np.zeros(lanes)
        self._actions: list[Action] = []

    def next_seeds(self, lanes: list[int]) -> list[int]:
        return [training_seed(self._seed, lane, int(self._episodes[lane]) + 1) for lane in lanes]

    def begin(self, lanes: list[int]) -> None:
        for lane in lanes:
            self._episodes[lane] += 1
            self._lengths[lane] = self._returns[lane] = 0

    def add(self, action: Action, outcome: Outcome) -> None:
        self._actions.append(action)
        self._lengths += 1
        self._returns += outcome.reward
        if len(self._actions) % 1024 == 0:
            self._forget()

    def snapshot(self) -> Tensors:
        self._forget()
        layout, batch = self._spec.actions, (len(self._actions), len(self._lengths))
        choices = np.array([action.choices for action in self._actions], np.int32)
        values = np.array([action.values for action in self._actions], np.float32)
        return {
            "journal/episodes": self._episodes,
            "journal/lengths": self._lengths,
            "journal/returns": self._returns,
            "journal/choices": choices.reshape(*batch, len(layout.options)),
            "journal/values": values.reshape(*batch, layout.continuous),
        }

    def restore(self, tensors: Tensors) -> None:
        self._episodes, self._lengths, self._returns = (
            tensors[f"journal/{name}"].copy() for name in ("episodes", "lengths", "returns")
        )
        self._actions = list(map(Action, tensors["journal/choices"], tensors["journal/values"]))

    def replay(self, envs: PythonEnvs, lane: int, expected: Obs) -> bool:
        """Play a lane's episode again. Says whether that led to where it was."""
        length = int(self._lengths[lane])
        if length > len(self._actions):
            return False
        obs = envs.reset([lane], [training_seed(self._seed, lane, int(self._episodes[lane]))])
        total, row = 0.0, slice(lane, lane + 1)
        for choices, values in self._actions[len(self._actions) - length :]:
            stop_if_signalled()
            obs, reward, terminated, truncated = envs.step(
                [lane], Action(choices[row], values[row])
            )
            total += float(reward[0])
            if terminated[0] or truncated[0]:
                return False
        pairs = zip((*obs.features, obs.legal), (*expected.features, expected.legal), strict=True)
        same_view = all(now is None or np.array_equal(now, then[row]) for now, then in pairs)
        return same_view and total == self._returns[lane]

    def _forget(self) -> None:
        needed = self._lengths[self._lengths <= LONGEST_REPLAY].max(initial=0)
        del self._actions[: max(0, len(self._actions) - needed)]
