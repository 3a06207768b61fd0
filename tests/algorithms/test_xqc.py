"""XQC's networks, its distributional target and its defaults."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from gumption.algorithms.actor_critic.xqc import SUPPORT, XQC
from gumption.algorithms.scales import ValueNormalizer
from gumption.core.records import Clock
from gumption.core.spaces.observations import empty_obs
from gumption.core.spaces.space import Space
from gumption.core.spec import Spec
from gumption.experiments.choice.candidates import Probed
from gumption.experiments.choice.configure import configure
from gumption.modes.in_environment import algorithm_named
from gumption.nets.normalized import BatchNormMLP, NormalizedMLP
from gumption.nets.obs_normalizer import ObsNormalizer
from gumption.ops.returns import categorical_projection
from gumption.ops.statistics import Moments
from gumption.training.options import TrainOptions

ATOMS, KEY = np.float32([-1, 0, 1, 2]), jax.random.key(0)
SPEC = Spec(*(Space.of(name, spaces.Box(-1, 1, (3,))) for name in ("observation", "action")))
INPUTS = 2 + 3 * jax.random.normal(KEY, (32, 3))


def test_a_return_is_split_between_the_nearest_atoms():
    found = categorical_projection(jnp.array([[0.25, 2, -7]]), jnp.array([[0.4, 0.5, 0.1]]), ATOMS)
    np.testing.assert_allclose(found, [[0.1, 0.3, 0.1, 0.5]], atol=1e-6)


@given(st.lists(st.floats(-1, 2, width=32), min_size=3, max_size=3))
def test_the_projection_preserves_probability_and_the_mean(values):
    chances = np.float32([0.2, 0.3, 0.5])
    (found,) = categorical_projection(jnp.array([values]), chances[None], ATOMS)
    assert (found.sum(), found @ ATOMS) == pytest.approx((1, chances @ values), abs=1e-5)


def test_batch_normalisation_keeps_the_statistics_that_it_measured():
    outputs, measured = BatchNormMLP([3, 8, 8, 2], KEY).measure(INPUTS)
    np.testing.assert_allclose(measured(INPUTS[:1]), outputs[:1], atol=1e-5)
    first = measured.normalized(0, measured.linear(0, INPUTS))
    np.testing.assert_allclose([first.mean(0), first.std(0)], [[0] * 8, [1] * 8], atol=1e-4)


@pytest.mark.parametrize("kind", [NormalizedMLP, BatchNormMLP])
def test_projecting_the_weights_preserves_the_function(kind):
    def outputs(net):
        return net.measure(INPUTS)[0] if kind is BatchNormMLP else net(INPUTS)

    grown = jax.tree.map(lambda leaf: 3 * leaf, kind([3, 8, 8, 2], KEY))
    projected = grown.projected()
    np.testing.assert_allclose(outputs(projected), outputs(grown), atol=2e-3)
    assert [(x**2).sum() for x in projected.weights[:2]] == pytest.approx([8, 8], rel=1e-5)


def test_the_actor_sees_the_length_of_its_input():
    net = NormalizedMLP([3, 8, 2], KEY)
    assert np.abs(net(INPUTS / 10) - net(INPUTS)).max() > 0.1


def test_pessimism_moves_the_mix_of_two_critics_towards_the_lower():
    logits = [jnp.log(jnp.array([[0.1, 0.9]])), jnp.log(jnp.array([[0.5, 0.5]]))]
    for order in (logits, logits[::-1]):
        upper = [XQC(atoms=2, pessimism=x).returns(order)[0, 1] for x in (0, 0.5, 1)]
        assert upper == pytest.approx([0.7, 0.6, 0.5])


def test_the_atoms_reach_the_value_of_episodes_that_are_only_cut_short():
    """A reward of 2 is worth 200, though no episode has lasted long enough to earn over 5."""
    normalizer = ValueNormalizer.empty(ObsNormalizer.of(SPEC.observation), 1)
    early = Moments(jnp.ones(()), jnp.array([2, 0.99]), jnp.ones(2))
    scales = XQC().scales(normalizer._replace(early=early))
    assert scales.value(SUPPORT) == pytest.approx(400, rel=1e-3)


@pytest.mark.parametrize(
    ("steps", "time", "step_seconds", "every"),
    [
        *[(None, 60, 1e-5, 8), (None, 60, 5e-4, 4), (None, 60, 0.03, 1)],
        *[(1000, None, 1e-5, 1), (10**5, None, 1e-5, 1), (10**6, None, 0.03, 8)],
        *[(5000, 600, 1e-5, 1), (10**5, 10, 1e-5, 8)],
    ],
)
def test_updates_follow_the_cost_of_a_step_and_the_budget(steps, time, step_seconds, every):
    probed, options = Probed(SPEC, step_seconds=step_seconds), TrainOptions(steps=steps, time=time)
    choice, _ = configure(probed, options, (), algorithm_named("xqc"))
    assert choice.agent.train_every == every


@pytest.mark.parametrize("holds", [False, True])
def test_held_noise_changes_only_between_rollouts_and_seeds(holds):
    agent, obs = XQC(hold_noise=holds, warmup_steps=0, replay_size=8), empty_obs(SPEC, 2)

    def action(seed, iteration, step):
        policy = agent.policy(agent.init(SPEC, jax.random.key(seed)))
        clock = Clock(jnp.uint32(iteration), 0.0, 0.0)
        return agent.act(policy, None, obs, jax.random.key(step), clock, True)[1].values

    first = action(0, 0, 0)
    assert np.array_equal(first, action(0, 0, 1)) == holds
    assert np.abs(first[0] - first[1]).max() > 0.1
    assert all(np.abs(first - other).max() > 0.1 for other in (action(0, 1, 1), action(1, 0, 1)))
