import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gumption
from gumption.core.regression import Fit, Sums
from tests import helpers


def samples(seed, count=60):
    rng = np.random.default_rng(seed)
    contexts, arms = rng.normal(size=(count, 2)), np.arange(count) % 2
    rewards = contexts @ [1.0, -2] * (1 - 2 * arms) + arms + rng.normal(0, 0.1, count)
    return np.column_stack([contexts, rewards]), 1.0 * (arms == np.arange(2)[:, None])


@given(st.integers(0, 999), st.integers(1, 59))
def test_sums_are_the_same_in_any_parts_and_a_row_can_be_taken_out(seed, split):
    rows, weights = samples(seed)
    sums = Sums.empty(2, 2, np).add(rows[:split], weights[:, :split], np)
    sums = sums.add(rows[split:], weights[:, split:], np).add(rows[:1], -weights[:, :1], np)
    own = rows[2::2]
    assert sums.pulls.tolist() == [29, 30] and sums.mean[0] == pytest.approx(own.mean(0))
    np.testing.assert_allclose(sums.products[0], 28 * np.cov(own.T), atol=1e-9)


def test_a_fit_is_least_squares_whatever_the_units():
    rows, weights = samples(0, 4000)
    at, units, origin = np.array([[1.0, 1, 0], [30, 0, 0]]), [1e-4, 1e3, 50], [0, 1e6, 100]

    def predict(rows, at):
        return Fit.of(Sums.empty(2, 2, np).add(rows, weights, np), 1.0, np).predict(at[:, :2], np)

    mean, deviation = predict(rows, at)
    assert mean[0] == pytest.approx([-1, 2], abs=0.02) and (deviation[1] > 10 * deviation[0]).all()
    scaled = predict(rows * units + origin, at * units + origin)
    np.testing.assert_allclose(scaled, [50 * mean + 100, 50 * deviation], rtol=1e-6)


@pytest.mark.parametrize(
    ("algo", "most"), [("epsilon-greedy", 500), ("ucb", 250), ("thompson", 120)]
)
def test_the_best_arm_is_found_with_little_regret(algo, most):
    """An even split would lose 3,000."""
    run = helpers.train("gumption/Bandit-v0", algo=algo)
    pulls = helpers.tensors(run, "last")["policy/arms/weights"]
    assert run.policy.act(0) == 3 and pulls.sum() == 20_000
    assert pulls @ (0.6 - np.array([0.3, 0.45, 0.5, 0.6, 0.4])) < most


@pytest.mark.parametrize("algo", ["linucb", "linear-thompson"])
def test_a_context_is_used(algo):
    run = helpers.train("gumption/LinearBandit-v0", algo=algo, steps=3000)
    assert gumption.eval(run, episodes=300).info["regret"]["mean"] < 0.02
