"""Compiled twins of Gymnasium's classic control tasks."""

from gymnasium.envs.registration import EnvSpec

from gumption.core.protocols import CompiledEnv
from gumption.envs.twins.acrobot import Acrobot
from gumption.envs.twins.cartpole import CartPole
from gumption.envs.twins.mountain_car import MountainCar, MountainCarContinuous
from gumption.envs.twins.pendulum import Pendulum

# id: the twin, and the class in gymnasium.envs.classic_control that it mirrors
TWINS: dict[str, tuple[type[CompiledEnv], str]] = {
    "CartPole-v1": (CartPole, "cartpole:CartPoleEnv"),
    "Acrobot-v1": (Acrobot, "acrobot:AcrobotEnv"),
    "Pendulum-v1": (Pendulum, "pendulum:PendulumEnv"),
    "MountainCar-v0": (MountainCar, "mountain_car:MountainCarEnv"),
    "MountainCarContinuous-v0": (
        MountainCarContinuous,
        "continuous_mountain_car:Continuous_MountainCarEnv",
    ),
}


def twin_of(registered: EnvSpec) -> CompiledEnv | None:
    """The twin of an id, unless someone has registered something else under that id."""
    if registered.id not in TWINS or registered.kwargs or registered.additional_wrappers:
        return None
    twin, mirrored = TWINS[registered.id]
    same = registered.entry_point == f"gymnasium.envs.classic_control.{mirrored}"
    return twin() if same else None
