"""What each algorithm is meant to do, stated in a table. This alone decides which tests it runs.

`test_capabilities.py` holds the product to it, so a lost capability fails and is never skipped.
"""

from typing import NamedTuple

# The words of a row:
ACTIONS = {"discrete", "continuous", "multi_discrete"}
INPUTS = {"masks", "real_observations", "images"}
OUTPUTS = {"value", "q_values", "probabilities", "export"}
SETTINGS = {"gamma", "temperature", "batch_size", "epochs", "replay_size", "encoder", "recurrent"}

ANY_ACTIONS = "discrete continuous multi_discrete"
NETWORK = "real_observations images encoder gamma export"
REPLAY = "batch_size replay_size"
POLICY_GRADIENT = f"{ANY_ACTIONS} masks {NETWORK} recurrent value probabilities"
VALUE_BASED = f"discrete masks {NETWORK} value q_values"
ACTOR_CRITIC = f"continuous {NETWORK} {REPLAY} value"
SEARCH = f"{ANY_ACTIONS} masks real_observations images export"
TABLE = "discrete masks gamma value q_values export"
PREDICTOR = "discrete masks gamma value probabilities export"
BANDIT = "discrete masks value q_values export"
LINEAR_BANDIT = f"{BANDIT} real_observations images"
MODEL = "continuous real_observations gamma"
IMITATOR = f"{ANY_ACTIONS} masks {NETWORK} {REPLAY} probabilities"


class Row(NamedTuple):
    words: str
    family: str | None = None
    """An algorithm of a named family runs only the tests that are marked `also` for it."""

    def has(self, *words):
        assert set(words) <= ACTIONS | INPUTS | OUTPUTS | SETTINGS, words
        return set(words) <= set(self.words.split())


ONLINE = {
    "ppo": Row(f"{POLICY_GRADIENT} batch_size epochs"),
    "a2c": Row(POLICY_GRADIENT),
    "reinforce": Row(POLICY_GRADIENT),
    "dqn": Row(f"{VALUE_BASED} {REPLAY}"),
    "pqn": Row(f"{VALUE_BASED} batch_size epochs recurrent"),
    "sac": Row(f"{ACTOR_CRITIC} temperature"),
    "td3": Row(ACTOR_CRITIC),
    "simba": Row(f"{ACTOR_CRITIC} temperature"),
    "xqc": Row(f"{ACTOR_CRITIC} temperature"),
    "pets": Row(f"{MODEL} {ANY_ACTIONS} {REPLAY} encoder", "models"),
    "mbpo": Row(f"{MODEL} {REPLAY} encoder temperature value export", "models"),
    "pilco": Row(f"{MODEL} export", "models"),
    "es": Row(SEARCH),
    "cem": Row(SEARCH),
    "annealing": Row(f"{SEARCH} temperature"),
    "q-learning": Row(TABLE, "tables"),
    "double-q-learning": Row(TABLE, "tables"),
    "dyna-q": Row(TABLE, "tables"),
    "sarsa": Row(TABLE, "tables"),
    "expected-sarsa": Row(TABLE, "tables"),
    "monte-carlo": Row(TABLE, "tables"),
    "off-policy-monte-carlo": Row(TABLE, "tables"),
    "td0": Row(PREDICTOR, "predictors"),
    "n-step-td": Row(PREDICTOR, "predictors"),
    "td-lambda": Row(PREDICTOR, "predictors"),
    "epsilon-greedy": Row(BANDIT, "bandits"),
    "ucb": Row(BANDIT, "bandits"),
    "thompson": Row(BANDIT, "bandits"),
    "linucb": Row(LINEAR_BANDIT, "bandits"),
    "linear-thompson": Row(LINEAR_BANDIT, "bandits"),
}
OFFLINE = {
    "bc": Row(IMITATOR),
    "dagger": Row(IMITATOR),
    "iql": Row(f"{IMITATOR} value"),
    "td3-bc": Row(ACTOR_CRITIC),
    "cql": Row(f"{VALUE_BASED} {REPLAY}"),
    "reward-model": Row(f"{VALUE_BASED} {REPLAY}"),
}
