"""The built-in algorithms. One that is registered here joins the conformance tests."""

from gumption.algorithms.actor_critic.sac import SAC
from gumption.algorithms.actor_critic.simba import SimBa
from gumption.algorithms.actor_critic.td3 import TD3
from gumption.algorithms.policy_gradient.a2c import A2C
from gumption.algorithms.policy_gradient.ppo import PPO
from gumption.algorithms.policy_gradient.reinforce import Reinforce
from gumption.algorithms.search.annealing import Annealing
from gumption.algorithms.search.cem import CrossEntropy
from gumption.algorithms.search.es import EvolutionStrategy
from gumption.algorithms.value_based.dqn import DQN
from gumption.algorithms.value_based.pqn import PQN
from gumption.core.protocols import Agent

ALGORITHMS: dict[str, type[Agent]] = {
    "ppo": PPO,
    "a2c": A2C,
    "reinforce": Reinforce,
    "dqn": DQN,
    "pqn": PQN,
    "sac": SAC,
    "td3": TD3,
    "simba": SimBa,
    "es": EvolutionStrategy,
    "cem": CrossEntropy,
    "annealing": Annealing,
}
