import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import gumption
from gumption.algorithms.actor_critic import sac
from gumption.algorithms.policy_gradient.ppo import clipped_objective
from gumption.algorithms.value_based.dqn import DQN, dueling_values, next_value
from gumption.core.records import Clock
from gumption.nets.mlp import MLP
from tests import helpers, tasks


def constant(inputs, *outputs):
    return MLP([inputs, len(outputs)], jax.random.key(0)).rescaled(0.0, jnp.array(outputs))


def test_ppo_clips_gains_but_not_losses():
    ratio, advantage = jnp.array([1.5, 1.5, 0.5, 0.5, 1.1]), jnp.array([2.0, -2, 2, -2, 2])
    assert clipped_objective(ratio, advantage, 0.2).tolist() == pytest.approx(
        [2.4, -3, 1, -1.6, 2.2]
    )


def test_dueling_head():
    assert dueling_values(jnp.array([10.0, 1, 2, 6])).tolist() == [8, 9, 13]


def test_double_q_lets_one_network_choose_and_the_other_judge():
    choosing, judging = jnp.array([1.0, 5, 9]), jnp.array([70.0, 20, 30])
    assert next_value(choosing, judging, None) == 30
    assert next_value(choosing, judging, jnp.array([True, True, False])) == 20


def test_epsilon_falls_in_a_line_after_the_warm_up():
    agent = DQN(final_epsilon=0.1, explore_share=0.5, warmup_steps=10)
    clock = Clock(0, jnp.array([9, 250, 500, 900]), jnp.array([0.009, 0.25, 0.5, 0.9]))
    assert agent.epsilon(clock).tolist() == pytest.approx([1, 0.55, 0.1, 0.1])


def test_sac_takes_the_lower_critic_and_adds_priced_entropy():
    actor, critics, inputs = (
        constant(1, 0.2, -1.0),
        (constant(2, 7.0), constant(2, 4.0)),
        jnp.ones((1, 1)),
    )
    _, log_prob = sac.gaussian(actor, inputs).squashed_sample(jax.random.key(0))
    value, entropy = sac.soft_value(actor, critics, inputs, 0.5, jax.random.key(0))
    np.testing.assert_allclose([value, entropy], [4 - 0.5 * log_prob, -log_prob], rtol=1e-6)
    assert sac.critic_loss(critics, inputs, inputs, jnp.array([5.0])) == (2**2 + 1**2) / 2


def test_sac_steers_its_entropy_to_the_target():
    env = tasks.FollowTheCue(tasks.ONE_LEVER).on("compiled")
    run = helpers.train(env, algo="sac", steps=8000, target_entropy=-0.3, hidden=[32])
    assert helpers.rows(run)[-1]["entropy"] == pytest.approx(-0.3, abs=0.1)


def test_ppo_stays_finite_with_minibatches_of_one_and_equal_advantages():
    run = helpers.train(tasks.BothFlags().on("compiled"), steps=20, num_envs=1, rollout_steps=1)
    assert all(np.isfinite(leaf).all() for leaf in helpers.tensors(run).values())


class Mixed(tasks.Task):
    action_space = spaces.Dict(
        gear=spaces.Discrete(3, start=5),
        more=spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 4], start=[1, -2])]),
        valves=spaces.Box(np.float32([10, -0.01]), np.float32([20, 0.03])),
    )

    def judge(self, xp, time, draw, action):
        switches, dials = action["more"]
        right = (action["gear"] == 7) * 1.0 + switches[0] - switches[1] + (dials[1] == -1)
        off = (action["valves"] - np.float32([12, 0.02])) / np.float32([10, 0.04])
        return right - 3 * xp.abs(off).sum(), True, False


@pytest.mark.parametrize("backend", ["python", "compiled"])
def test_ppo_learns_nested_mixed_actions_in_their_own_units(backend):
    run = helpers.train(Mixed().on(backend), steps=30_000)
    action = gumption.load(run).act([0, 0.5])
    assert Mixed.action_space.contains(action)
    assert (action["gear"], action["more"][0].tolist(), action["more"][1][1]) == (7, [1, 0], -1)
    assert (np.abs(action["valves"] - [12, 0.02]) < [0.5, 0.002]).all()
    assert run.policy.probabilities([0, 0.5]).sum() == pytest.approx(5, abs=1e-4)
