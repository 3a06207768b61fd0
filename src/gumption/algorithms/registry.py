"""The built-in algorithms. One that is registered here joins the conformance tests."""

from gumption.algorithms.actor_critic.sac import SAC
from gumption.algorithms.actor_critic.simba import SimBa
from gumption.algorithms.actor_critic.td3 import TD3
from gumption.algorithms.actor_critic.xqc import XQC
from gumption.algorithms.bandits.epsilon_greedy import EpsilonGreedy
from gumption.algorithms.bandits.thompson import LinearThompson, Thompson
from gumption.algorithms.bandits.ucb import UCB, LinUCB
from gumption.algorithms.hierarchy.hac import HAC
from gumption.algorithms.language.base import Method
from gumption.algorithms.language.dpo import DPO
from gumption.algorithms.language.grpo import GRPO
from gumption.algorithms.language.ppo import TextPPO
from gumption.algorithms.language.reward import TextReward
from gumption.algorithms.language.sft import SFT
from gumption.algorithms.meta.maml import MAML
from gumption.algorithms.meta.rl2 import RL2
from gumption.algorithms.model_based.mbpo import MBPO
from gumption.algorithms.model_based.pets import PETS
from gumption.algorithms.model_based.pilco import PILCO
from gumption.algorithms.offline.bc import BC
from gumption.algorithms.offline.cql import CQL
from gumption.algorithms.offline.dagger import DAgger
from gumption.algorithms.offline.iql import IQL
from gumption.algorithms.offline.reward_model import RewardModel
from gumption.algorithms.offline.td3_bc import TD3BC
from gumption.algorithms.policy_gradient.a2c import A2C
from gumption.algorithms.policy_gradient.ppo import PPO
from gumption.algorithms.policy_gradient.reinforce import Reinforce
from gumption.algorithms.search.annealing import Annealing
from gumption.algorithms.search.cem import CrossEntropy
from gumption.algorithms.search.es import EvolutionStrategy
from gumption.algorithms.selfplay.alphazero import AlphaZero
from gumption.algorithms.tabular.double_q import DoubleQLearning
from gumption.algorithms.tabular.dyna_q import DynaQ
from gumption.algorithms.tabular.expected_sarsa import ExpectedSarsa
from gumption.algorithms.tabular.monte_carlo import MonteCarlo
from gumption.algorithms.tabular.off_policy_monte_carlo import OffPolicyMonteCarlo
from gumption.algorithms.tabular.prediction import TD0, NStepTD, TDLambda
from gumption.algorithms.tabular.q_learning import QLearning
from gumption.algorithms.tabular.sarsa import Sarsa
from gumption.algorithms.tabular.solved import Solved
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
    "xqc": XQC,
    "pets": PETS,
    "mbpo": MBPO,
    "pilco": PILCO,
    "es": EvolutionStrategy,
    "cem": CrossEntropy,
    "annealing": Annealing,
    "q-learning": QLearning,
    "double-q-learning": DoubleQLearning,
    "dyna-q": DynaQ,
    "sarsa": Sarsa,
    "expected-sarsa": ExpectedSarsa,
    "monte-carlo": MonteCarlo,
    "off-policy-monte-carlo": OffPolicyMonteCarlo,
    "td0": TD0,
    "n-step-td": NStepTD,
    "td-lambda": TDLambda,
    "epsilon-greedy": EpsilonGreedy,
    "ucb": UCB,
    "thompson": Thompson,
    "linucb": LinUCB,
    "linear-thompson": LinearThompson,
}
TAUGHT: dict[str, type[Agent]] = {
    "bc": BC,
    "dagger": DAgger,
    "iql": IQL,
    "td3-bc": TD3BC,
    "cql": CQL,
    "reward-model": RewardModel,
}
"""The algorithms that need a log or an expert."""
STRUCTURED: dict[str, type[Agent]] = {"rl2": RL2, "maml": MAML, "hac": HAC}
"""The algorithms that need tasks to draw, or goals."""
OFFERED = ALGORITHMS | STRUCTURED | TAUGHT | {"alphazero": AlphaZero}
BUILT_IN: dict[str, type[Agent]] = OFFERED | {"solved": Solved}
"""Includes the algorithms that a run may hold but `--algo` does not offer."""
METHODS: dict[str, type[Method]] = {
    f"lm-{method.command}": method for method in (SFT, TextReward, DPO, GRPO, TextPPO)
}
"""The post-training methods for language models."""
