"""SimBa (Lee et al., 2025, arXiv:2410.09754).

SAC with networks that are biased towards simple functions: standardised observations, a linear
path from input to output with residual blocks beside it, and layer normalisation throughout.
Such networks learn more from each step, and do not degrade as they are trained on.
"""

from dataclasses import dataclass

from jaxtyping import Array

from gumption.algorithms.actor_critic.base import Net
from gumption.algorithms.actor_critic.sac import SAC
from gumption.core.errors import InputError
from gumption.core.settings import WIDTH, setting
from gumption.nets.mlp import ResidualMLP


@dataclass(frozen=True, kw_only=True)
class SimBa(SAC):
    """SimBa: SAC with residual networks, for when steps are dearest."""

    hidden: tuple[int, ...] = setting((96, 256), "Width of the path, then of each block.", WIDTH)

    def network(self, inputs: int, outputs: int, key: Array, gain: float) -> Net:
        if not self.hidden:
            raise InputError("simba needs at least one width in hidden, as in hidden=96,256.")
        return ResidualMLP([inputs, *self.hidden, outputs], key, output_gain=gain)
