"""Equations: returns, distributions, action selection, statistics and gradient descent."""

from gumption.algorithms.discrete import greedy_mask, linear_epsilon, masked_values
from gumption.memory.rollouts import rollout_minibatches, take
from gumption.ops.descent import OPTIMISERS, Trainable, polyak_update, trainable
from gumption.ops.distributions import (
    ActionDistribution,
    Gaussian,
    as_action,
    as_continuous_action,
    only_legal,
    pick,
    uniform_where,
)
from gumption.ops.preferences import agreement, preference_loss
from gumption.ops.returns import categorical_projection, lambda_returns, n_step_returns
from gumption.ops.statistics import Moments, explained_variance, standardise

__all__ = [
    "OPTIMISERS",
    "ActionDistribution",
    "Gaussian",
    "Moments",
    "Trainable",
    "agreement",
    "as_action",
    "as_continuous_action",
    "categorical_projection",
    "explained_variance",
    "greedy_mask",
    "lambda_returns",
    "linear_epsilon",
    "masked_values",
    "n_step_returns",
    "only_legal",
    "pick",
    "polyak_update",
    "preference_loss",
    "rollout_minibatches",
    "standardise",
    "take",
    "trainable",
    "uniform_where",
]  # fmt: skip
