"""Built-in algorithms to subclass or to hold, and the means to hold one."""

from gumption.algorithms.actor_critic.sac import SAC
from gumption.algorithms.actor_critic.td3 import TD3
from gumption.algorithms.composition import configured, delegated, settings_of
from gumption.algorithms.offline.bc import BC
from gumption.algorithms.policy_gradient.ppo import PPO, clipped_objective
from gumption.algorithms.value_based.dqn import DQN

__all__ = [
    "BC", "DQN", "PPO", "SAC", "TD3", "clipped_objective", "configured", "delegated", "settings_of",
]  # fmt: skip
