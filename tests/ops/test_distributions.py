import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from gumption.ops.distributions import Choices, Gaussian


def test_choices_of_unequal_size_with_a_mask():
    logits, legal = jnp.log(jnp.array([1.0, 3, 2, 50, 2])), jnp.array([1, 1, 1, 0, 1], bool)
    choices = Choices.of(logits, (2, 3), legal)
    np.testing.assert_allclose(jnp.exp(choices.log_probs), [[0.25, 0.75, 0], [0.5, 0, 0.5]], 1e-6)
    assert choices.log_prob(jnp.array([1, 2])) == pytest.approx(np.log(0.375))
    assert choices.entropy() == pytest.approx(stats.entropy([1, 3]) + np.log(2))
    samples = jax.vmap(choices.sample)(jax.random.split(jax.random.key(0), 4000))
    assert samples[:, 0].mean() == pytest.approx(0.75, abs=0.03)
    assert set(samples[:, 1].tolist()) == {0, 2}


def test_gradients_stay_finite_when_few_of_many_are_legal():
    def objective(logits):
        choices = Choices.of(logits, (2000,), jnp.arange(2000) < 2)
        return choices.entropy() + choices.log_prob(jnp.array([1]))

    gradient = jax.grad(objective)(jnp.zeros(2000))
    np.testing.assert_allclose(gradient, [-0.5, 0.5] + [0] * 1998, atol=1e-6)


def test_gaussian_against_scipy():
    gaussian = Gaussian(jnp.array([1.0, -2]), jnp.log(jnp.array([0.5, 3])))
    reference = stats.norm([1, -2], [0.5, 3])
    assert gaussian.log_prob(jnp.array([0.0, 4])) == pytest.approx(reference.logpdf([0, 4]).sum())
    assert gaussian.entropy() == pytest.approx(reference.entropy().sum())


def test_the_squashed_density_allows_for_tanh():
    action, log_prob = Gaussian(jnp.array([0.3]), jnp.array([-0.5])).squashed_sample(
        jax.random.key(1)
    )
    expected = stats.norm(0.3, np.exp(-0.5)).logpdf(np.arctanh(action)) - np.log(1 - action**2)
    assert log_prob == pytest.approx(expected[0], abs=1e-4)
    assert np.isfinite(
        Gaussian(jnp.array([40.0]), jnp.zeros(1)).squashed_sample(jax.random.key(1))[1]
    )
