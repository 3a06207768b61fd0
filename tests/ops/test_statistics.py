import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gumption.ops.statistics import Moments, ReturnScale, standardise


@given(st.sampled_from([(0, 1), (1e6, 100), (1e-4, 1e-6), (-3, 1e5)]), st.integers(0, 99))
def test_moments_in_batches_match_numpy_in_any_units(units, seed):
    samples = np.random.default_rng(seed).normal(*units, size=(60, 2)).astype(np.float32)
    moments = Moments.empty(2)
    for batch in np.split(samples, [1, 21, 41]):
        moments = moments.add(jnp.asarray(batch))
    exact = samples.astype(np.float64)
    np.testing.assert_allclose(moments.mean, exact.mean(0), atol=0.01 * units[1])
    np.testing.assert_allclose(moments.std, exact.std(0), rtol=0.01)


@pytest.mark.parametrize("samples", [[0.0], [7.3], [0.1] * 9, [1e9] * 4])
def test_equal_samples_standardise_to_zero(samples):
    assert not standardise(jnp.array(samples)).any()


def test_a_short_memory_follows_a_change():
    moments = Moments.empty().add(jnp.zeros(1000)).add(jnp.ones(10), memory=10)
    assert (moments.mean, moments.variance) == (0.5, 0.25)


def test_return_scale_by_hand():
    first = jnp.array([[True], [False], [True]])
    scale = ReturnScale.empty(1).add(jnp.array([[2.0], [4], [-1]]), first, gamma=0.5)
    assert scale.unit == pytest.approx(np.std([2, 5, -1]))
    rare = jnp.zeros((1000, 1)).at[0].set(50)
    assert ReturnScale.empty(1).add(rare, jnp.ones((1000, 1), bool), 0.5).unit == 10
