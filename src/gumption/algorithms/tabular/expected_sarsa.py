"""Expected SARSA (van Seijen et al., 2009).

SARSA with the mean over next actions in place of the one that was drawn: the same values, with
less noise.
"""

from dataclasses import dataclass

from jaxtyping import Array

from gumption.algorithms.tabular.base import Policy, TableLearner
from gumption.core.records import Clock, Transition


@dataclass(frozen=True, kw_only=True)
class ExpectedSarsa(TableLearner):
    """Expected SARSA: SARSA with less noise."""

    def targets(self, policy: Policy, steps: Transition, key: Array, clock: Clock) -> Array:
        q = policy.values(steps.next_obs)
        return self.bootstrapped(steps, (self.chances(q, steps.next_obs.legal, clock) * q).sum(-1))
