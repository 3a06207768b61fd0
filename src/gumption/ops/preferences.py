"""The Bradley-Terry model: the chance of preferring one thing is the sigmoid of its lead."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike


def preference_loss(lead: Array, preferred: ArrayLike) -> Array:
    """Cross-entropy. `preferred` is 1 for the first, 0 for the second and a half for a tie."""
    return jax.nn.softplus(lead) - preferred * lead


def agreement(lead: Array, preferred: ArrayLike) -> Array:
    """1 where the lead points the right way, 0 where it does not, and a half for any tie."""
    return 0.5 + jnp.sign(lead) * (preferred - 0.5)
