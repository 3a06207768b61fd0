import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from gumption.ops.returns import lambda_returns, n_step_returns


def targets(rewards, next_values, terminated, truncated, gamma=0.5, lam=0.5):
    terminated, truncated = np.array(terminated, bool), np.array(truncated, bool)
    rewards, next_values = jnp.array(rewards, float), jnp.array(next_values, float)
    return lambda_returns(rewards, next_values, terminated, terminated | truncated, gamma, lam)


@pytest.mark.parametrize(
    ("terminated", "truncated", "expected"),
    [
        ([0, 0, 0], [0, 0, 0], [6.375, 11.5, 18]),
        ([0, 0, 0], [0, 1, 0], [6.5, 12, 18]),
        ([0, 1, 0], [0, 0, 0], [4, 2, 18]),
        ([0, 1, 0], [0, 1, 0], [4, 2, 18]),
    ],
    ids=["no end", "time limit", "true end", "both"],
)
def test_lambda_returns_by_hand(terminated, truncated, expected):
    assert targets([1, 2, 3], [10, 20, 30], terminated, truncated).tolist() == expected


six_numbers = hnp.arrays(np.float32, 6, elements=st.floats(-9, 9, width=32))


@given(six_numbers, six_numbers, st.integers(1, 5))
def test_a_later_episode_cannot_move_the_targets_of_one_cut_by_a_limit(rewards, values, length):
    truncated, never = np.arange(6) == length - 1, np.zeros(6)
    scale = np.where(np.arange(6) < length, 1, 1000)
    plain = targets(rewards, values, never, truncated, 0.9, 0.95)
    scaled = targets(rewards * scale, values * scale, never, truncated, 0.9, 0.95)
    assert plain[:length].tolist() == scaled[:length].tolist()


@pytest.mark.parametrize(("true_end", "expected"), [(False, 4.5), (True, 2)])
def test_three_step_return_that_meets_an_end(true_end, expected):
    second = jnp.array([False, True, False])
    reward, discount, last = n_step_returns(
        jnp.array([1.0, 2, 1000]), second & true_end, second, 0.5
    )
    assert (reward + discount * 10, last) == (expected, 1)
