"""Estimates of return. Sums stop at the end of an episode, and bootstrap unless it terminated."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float


def lambda_returns(
    rewards: Float[Array, "time *envs"],
    next_values: Float[Array, "time *envs"],
    terminated: Bool[Array, "time *envs"],
    ended: Bool[Array, "time *envs"],
    gamma: float,
    lam: float,
) -> Float[Array, "time *envs"]:
    """TD(λ) targets. Subtracting the values from them gives GAE's advantages.

    `ended` is terminated or truncated. A truncation cuts the trace but still bootstraps.
    """

    def step_back(later: Array, step: tuple[Array, ...]) -> tuple[Array, Array]:
        reward, next_value, is_terminal, is_end = step
        future = jnp.where(is_end, next_value, (1 - lam) * next_value + lam * later)
        target = reward + gamma * jnp.where(is_terminal, 0.0, future)
        return target, target

    steps = (rewards, next_values, terminated, ended)
    return jax.lax.scan(step_back, next_values[-1], steps, reverse=True)[1]


def n_step_returns(
    rewards: Float[Array, "*batch n"],
    terminated: Bool[Array, "*batch n"],
    cut: Bool[Array, "*batch n"],
    gamma: float,
) -> tuple[Array, Array, Array]:
    """The n-step return of each window, up to its first termination or `cut`.

    Gives the discounted reward, the discount for the value that follows it, and the position
    of the last step that was used.
    """
    n = rewards.shape[-1]
    position = jnp.arange(n)
    last = jnp.min(jnp.where(cut | terminated, position, n - 1), axis=-1, keepdims=True)
    discounts = jnp.asarray([gamma**k for k in range(n)])
    reward = jnp.sum(jnp.where(position <= last, discounts * rewards, 0.0), axis=-1)
    discount = jnp.sum(jnp.where((position == last) & ~terminated, gamma * discounts, 0.0), -1)
    return reward, discount, last[..., 0]


def running_returns(
    earlier: Array, values: Array, first: Bool[Array, "time env"], gamma: float = 1.0
) -> tuple[Array, Array]:
    """Each episode's running sum `value + gamma * sum`, continued from `earlier`.

    Gives the sums after the last step, and the sums after every step.
    """

    def add(total: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        total = step[0] + gamma * jnp.where(step[1], 0.0, total)
        return total, total

    return jax.lax.scan(add, earlier, (values, first))


def categorical_projection(
    values: Float[Array, "batch n"], probabilities: Float[Array, "batch n"], atoms: np.ndarray
) -> Float[Array, "batch atom"]:
    """A distribution of returns, moved onto evenly spaced atoms (Bellemare et al., 2017).

    Each value's probability is split between the two nearest atoms, which preserves the mean.
    A value beyond the last atom goes to that atom.
    """
    position = (jnp.clip(values, atoms[0], atoms[-1]) - atoms[0]) / (atoms[1] - atoms[0])
    below = jnp.minimum(position.astype(jnp.int32), len(atoms) - 2)
    upper_share, rows = position - below, jnp.arange(len(values))[:, None]
    lower = (
        jnp.zeros((len(values), len(atoms))).at[rows, below].add(probabilities * (1 - upper_share))
    )
    return lower.at[rows, below + 1].add(probabilities * upper_share)
