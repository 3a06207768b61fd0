"""What an agent may know of a task before it has seen any of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gumption.core.actions import ActionCodec
from gumption.core.errors import InputError
from gumption.core.spaces import Space


@dataclass(frozen=True)
class Spec:
    observation: Space
    action: Space
    masked: bool = False

    @cached_property
    def actions(self) -> ActionCodec:
        return ActionCodec(self.action)

    def to_json(self) -> dict[str, Any]:
        return {
            "observation": self.observation.description,
            "origins": self.observation.origins,
            "action": self.action.description,
            "masked": self.masked,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Spec":
        return cls(
            Space("observation", stored["observation"], stored["origins"]),
            Space("action", stored["action"]),
            stored["masked"],
        )


@dataclass(frozen=True)
class Problem:
    """All that defaults may depend on. The environment's name is left out on purpose."""

    spec: Spec
    steps: int
    compiled: bool
    num_envs: int | None = None
    """The number of lanes, where the user or the simulator has fixed it."""
    pretrained: bool = False
    """Whether training starts from an earlier policy."""
    timed: bool = False
    """Whether the budget is time, so that every update costs steps."""

    def rollout_shape(self, lanes: int, steps: int, iterations: int) -> tuple[int, int]:
        """Lanes and steps in each: as asked, or fewer where the budget has too few iterations."""
        size = min(lanes * steps, max(32, self.steps // iterations))
        size = 1 << (size.bit_length() - 1)
        lanes = self.num_envs or max(1, min(lanes, size // max(8, steps // 8)))
        return lanes, max(8, size // lanes)


def require_same_spaces(stored: Spec, found: Spec) -> None:
    for then, now in ((stored.observation, found.observation), (stored.action, found.action)):
        if then != now:
            raise InputError(
                f"The environment's {now.name} space has changed: the run has {then}, and it is "
                f"now {now}. Use the environment as it was, or train again."
            )
    if stored.masked != found.masked:
        raise InputError(
            f"The environment {'now gives' if found.masked else 'no longer gives'} action masks. "
            "Use the environment as it was, or train again."
        )
