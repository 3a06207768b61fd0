"""What an agent may know about a task before it has any experience."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from gymnasium import spaces

from gumption.core.errors import InputError
from gumption.core.game import Game
from gumption.core.mdp import Labels
from gumption.core.spaces.actions import ActionCodec
from gumption.core.spaces.columns import ColumnCodec, Columns
from gumption.core.spaces.images import ImageResize
from gumption.core.spaces.space import Space
from gumption.core.task_keys import Trial


class Atari(NamedTuple):
    fire: int | None
    """The action that presses only FIRE, if the game has one."""
    repeat: int
    """The frame skip that gumption applies. It is 1 if the game skips frames itself."""


@dataclass(frozen=True)
class Spec:
    """A task's spaces, and the facts that an agent needs to build its networks."""

    observation: Space
    """The observation space. Its `fields` describe the arrays in `Obs.features`."""
    action: Space
    """The action space. `actions` describes it in the agent's units."""
    masked: bool = False
    """Whether observations come with action masks."""
    atari: Atari | None = None
    """The controls of an Atari game, or None for any other task."""
    labels: Labels = field(default=Labels(), compare=False)
    """The user's names for the states and actions of a finite model."""
    columns: Columns | None = field(default=None, compare=False)
    """The column names and categories, if the task comes from a logged table."""
    game: Game | None = field(default=None, compare=False)
    """In self-play, the rules. They are not stored."""
    recorded: int = field(default=0, compare=False)
    """In self-play, the number of recorded positions to learn from. It is not stored."""
    tasks: tuple[str, ...] = ()
    """The names of the tasks that the observation identifies, if there are several."""
    trial: Trial | None = None
    """In meta-learning, how episodes are grouped into trials."""
    costed: bool = field(default=False, compare=False)
    """Whether steps come with costs. It is not stored, since acting needs none."""

    @classmethod
    def of(cls, observation: spaces.Space[Any], action: spaces.Space[Any]) -> "Spec":
        """The spec of a task with these Gymnasium spaces."""
        return cls(Space.of("observation", observation), Space.of("action", action))

    @cached_property
    def flat_obs(self) -> ColumnCodec:
        """Converts observations to and from flat columns."""
        columns = self.columns.observation if self.columns else None
        return ColumnCodec(self.observation, columns, self.labels.states)

    @cached_property
    def flat_action(self) -> ColumnCodec:
        """Converts actions to and from flat columns."""
        columns = self.columns.action if self.columns else None
        return ColumnCodec(self.action, columns, self.labels.actions)

    @cached_property
    def actions(self) -> ActionCodec:
        """The action space as discrete choices (`options`) and dimensions (`continuous`)."""
        return ActionCodec(self.action)

    @property
    def has_images(self) -> bool:
        """Whether any field of the observation is an image or a grid."""
        return any(each.image for each in self.observation.fields)

    @property
    def has_large_images(self) -> bool:
        """Whether any image is at least 36 pixels on each side."""
        return any(each.is_large_image for each in self.observation.fields)

    def to_json(self) -> dict[str, Any]:
        """The form in which a run stores the spec."""
        return {
            "observation": self.observation.description,
            "origins": self.observation.origins,
            "lenses": {name: resize._asdict() for name, resize in self.observation.resizes.items()},
            "action": self.action.description,
            "masked": self.masked,
            "atari": self.atari and self.atari._asdict(),
            "labels": [self.labels.states, self.labels.actions],
            "columns": self.columns and self.columns.to_json(),
            "tasks": self.tasks,
            "trial": self.trial,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Spec":
        """The inverse of `to_json`."""
        resizes = {
            name: ImageResize(tuple(resize["given"]), tuple(resize["seen"]), resize["atari"])
            for name, resize in stored.get("lenses", {}).items()
        }
        return cls(
            Space("observation", stored["observation"], stored["origins"], resizes),
            Space("action", stored["action"]),
            stored["masked"],
            Atari(**stored["atari"]) if stored.get("atari") else None,
            Labels(*stored.get("labels", ())),
            Columns.from_json(stored["columns"]) if stored.get("columns") else None,
            tasks=tuple(stored.get("tasks", ())),
            trial=Trial(*stored["trial"]) if stored.get("trial") else None,
        )


@dataclass(frozen=True)
class Problem:
    """Everything that an algorithm's defaults may depend on.

    The environment's name is left out on purpose, so that defaults cannot be tuned to a benchmark.
    """

    spec: Spec
    """The task's spaces."""
    steps: int
    """The budget, in environment steps."""
    compiled: bool
    """Whether the environment runs in compiled code, where steps are cheap."""
    num_envs: int | None = None
    """The number of environments, if the user or the simulator has fixed it."""
    limit: int | None = None
    """The time limit of an episode in steps, if there is one."""
    goals: bool = False
    """Whether transitions are replayed with relabelled goals (hindsight experience replay)."""
    pretrained: bool = False
    """Whether training starts from an earlier policy."""
    timed: bool = False
    """Whether the budget is wall-clock time, so that more updates mean fewer steps."""
    given: Mapping[str, Any] = field(default_factory=dict)
    """The settings that the user has chosen."""
    learning_seconds: float | None = None
    """Under a budget of time: how long learning may take for each step, if that is known."""

    @property
    def images(self) -> bool:
        """Whether a convolutional network will be used."""
        return self.given.get("encoder") != "flat" and self.spec.has_images

    @property
    def large_images(self) -> bool:
        """Whether the convolutional network is a large one, which makes updates expensive."""
        return self.images and self.spec.has_large_images

    @property
    def only_images(self) -> bool:
        """Whether the heads read only the convolutional network, and need no hidden layers."""
        alone = len(self.spec.observation.fields) == 1 and not self.given.get("history")
        return self.images and alone and not self.recurrent

    @property
    def recurrent(self) -> bool:
        """Whether the user asked for a recurrent network."""
        return bool(self.given.get("recurrent"))

    def rollout_shape(self, num_envs: int, steps: int, iterations: int) -> tuple[int, int]:
        """The number of environments, and the steps in each, for one rollout.

        The requested sizes are reduced if the budget would otherwise allow fewer than `iterations`
        iterations. A fixed `num_envs` is kept.
        """
        size = min(num_envs * steps, max(32, self.steps // iterations))
        size = 1 << (size.bit_length() - 1)
        shortest = 32 if self.recurrent else 8  # backpropagation through time ends at a rollout
        num_envs = self.num_envs or max(1, min(num_envs, size // max(shortest, steps // 8)))
        return num_envs, max(8, size // num_envs)


def require_same_spaces(stored: Spec, found: Spec) -> None:
    for then, now in ((stored.observation, found.observation), (stored.action, found.action)):
        if then.description != now.description:
            raise InputError(
                f"The environment's {now.name} space has changed: the run has {then}, and it is "
                f"now {now}. Use the environment as it was, or train again."
            )
    if stored.labels != found.labels:
        raise InputError(
            "The model's states or actions have other names, or another order, than in this run. "
            "Use the table as it was, or solve it again."
        )
    if stored.masked != found.masked:
        raise InputError(
            f"The environment {'now gives' if found.masked else 'no longer gives'} action masks. "
            "Use the environment as it was, or train again."
        )
