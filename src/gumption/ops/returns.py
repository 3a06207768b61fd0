"""Estimates of return. All bootstrap unless the task ended, and stop at any episode's end."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


def lambda_returns(
    rewards: Float[Array, "time *lanes"],
    next_values: Float[Array, "time *lanes"],
    terminated: Bool[Array, "time *lanes"],
    ended: Bool[Array, "time *lanes"],
    gamma: float,
    lam: float,
) -> Float[Array, "time *lanes"]:
    """TD(λ) targets. A time limit cuts the trace but still bootstraps: only our view ended."""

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
    """Sum each window up to its first cut.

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


def sums_so_far(
    earlier: Array, values: Array, first: Bool[Array, "time lane"], gamma: float = 1.0
) -> tuple[Array, Array]:
    """Each episode's running sum, with its past discounted: after the last step, and after each."""

    def add(total: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        total = step[0] + gamma * jnp.where(step[1], 0.0, total)
        return total, total

    return jax.lax.scan(add, earlier, (values, first))
