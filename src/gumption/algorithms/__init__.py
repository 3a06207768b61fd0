"""The built-in algorithms. One that is registered here joins the conformance tests."""

from gumption.algorithms.actor_critic.sac import SAC
from gumption.algorithms.policy_gradient.ppo import PPO
from gumption.algorithms.value_based.dqn import DQN
from gumption.core.protocols import Agent

ALGORITHMS: dict[str, type[Agent]] = {"ppo": PPO, "dqn": DQN, "sac": SAC}
