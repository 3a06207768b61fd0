"""SimBa (Lee et al., 2025, arXiv:2410.09754).

SAC with networks that are biased towards simple functions: standardised observations, a linear
path from input to output with residual blocks beside it, and layer normalisation throughout.
Such networks learn more from each step, and do not degrade as they are trained on.
"""

from dataclasses import dataclass
from typing import Any

from jaxtyping import Array, ArrayLike

from gumption.algorithms.actor_critic.base import Net
from gumption.algorithms.actor_critic.sac import SAC
from gumption.algorithms.scales import Scales
from gumption.core.errors import InputError
from gumption.core.settings import WIDTH, changed, setting
from gumption.core.spec import Problem
from gumption.nets.mlp import ResidualMLP


@dataclass(frozen=True, kw_only=True)
class SimBa(SAC):
    """SimBa: SAC with residual networks, for when steps are dearest."""

    hidden: tuple[int, ...] = setting((128, 256), "Width of the path, then of each block.", WIDTH)
    n_steps: int = changed(SAC, "n_steps", 1)
    train_every: float = changed(SAC, "train_every", 0.5)

    @classmethod
    def defaults(cls, problem: Problem) -> dict[str, Any]:
        chosen: dict[str, Any] = {"train_every": 1.0} if problem.timed or problem.goals else {}
        chosen |= super().defaults(problem)
        return chosen | ({"hidden": (64, 128), "gamma": 0.95} if problem.goals else {})

    def doubt(self, scales: Scales) -> ArrayLike:
        """Pessimism slows learning, and pays only where a mistake can end the episode."""
        return self.pessimism * scales.terminates

    def network(self, inputs: int, outputs: int, key: Array, gain: float) -> Net:
        if not self.hidden:
            raise InputError("simba needs at least one width in hidden, as in hidden=128,256.")
        return ResidualMLP([inputs, *self.hidden, outputs], key, output_gain=gain)
