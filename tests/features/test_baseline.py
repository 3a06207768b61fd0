"""`train --baseline`: the rule is imitated, improved on, and compared with."""

import math
import shutil
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import gumption
from gumption.features.baseline.imitation import PRECISION, SMOOTHING, choice_loss, value_loss
from tests import helpers, tasks

SMALL = {"history": 0, "eval_episodes": 30}


class Lock(tasks.Task):
    """Pays 1 only if all of twelve actions follow a code, which random play hardly ever finds."""

    observation_space, limit = spaces.Box(-np.inf, np.inf, (2,)), 12

    def judge(self, xp, time, draw, action):
        is_right = self.pushes(xp, action) * (2.0 * (time // 3 % 2) - 1) > 0.4
        return 1.0 * (is_right & (time == 11)), ~is_right | (time == 11), False


def code(obs):
    return int(obs[0]) // 3 % 2


class CountsSteps:
    """The same code, from its own memory."""

    def __init__(self):
        self.time = -1

    def __call__(self, obs):
        self.time += 1
        return np.float32([0.9 * (2 * (self.time // 3 % 2) - 1)])


def timid(obs):
    """For `FollowTheCue`, where the best threshold is a half. Its return is 1.5."""
    return int(obs[1] > 0.75)


@pytest.fixture(scope="module")
def improved(tmp_path_factory):
    env, out = tasks.FollowTheCue().on("python"), tmp_path_factory.mktemp("cue") / "run"
    return helpers.train(
        env, baseline=timid, steps=12_000, out=out, **SMALL | {"eval_episodes": 100}
    )


def test_the_losses_on_worked_numbers():
    log_probs = jnp.log(jnp.array([[0.5, 0.25, 0.25, 0.9, 0.1]]))
    legal, taken = jnp.array([[True, True, False, True, True]]), jnp.array([[1, 0]])
    kept, spread = 1 - SMOOTHING / 2, SMOOTHING / 2
    expected = -kept * math.log(0.25 * 0.9) - spread * math.log(0.5 * 0.1)
    assert choice_loss(log_probs, taken, (3, 2), legal) == pytest.approx(expected)
    losses = value_loss(jnp.array([[1.04], [0.5], [-1.04]]), jnp.array([[1.0], [0.0], [-0.5]]))
    assert losses.tolist() == pytest.approx([0, 0.5 - PRECISION / 2, 0.54 - PRECISION / 2])


class ReadsTheClock:
    """A class that remembers nothing."""

    def __call__(self, obs):
        return np.float32([2 * code(obs) - 1])


@pytest.mark.parametrize(("rule", "history"), [(CountsSteps, 16), (ReadsTheClock, 0)])
def test_the_policy_gets_a_history_if_the_rule_uses_its_memory(rule, history):
    env = Lock(tasks.ONE_LEVER).on("python")
    with gumption.open_session(env, algo="ppo", baseline=rule, steps=3000) as session:
        session.advance(1)
        assert session.policy.agent.history == history


CASES = ["ppo-python", "ppo-compiled", "sac-python", "td3-compiled", "dqn-python", "pqn-compiled"]


@pytest.mark.parametrize("case", helpers.marked(CASES, pytest.mark.slow, but=CASES[:1]))
def test_a_rule_that_exploration_would_not_find_is_kept_to_the_end(case):
    algo, backend = case.split("-")
    is_discrete = algo.endswith("qn")
    env = Lock(tasks.TWO_CHOICES if is_discrete else tasks.ONE_LEVER).on(backend)
    rule, steps = code if is_discrete else CountsSteps, 6000 if is_discrete else 3000
    run = helpers.train(env, algo=algo, baseline=rule, steps=steps, **SMALL)
    assert run.return_mean == run.baseline_return == 1 and run.random_score.mean == 0
    assert str(run).startswith("Not better than the baseline: the difference is 0")
    assert steps <= run.steps < steps + run.agent.num_envs * run.agent.rollout_steps


def test_a_poor_rule_is_beaten_on_the_same_episodes(improved):
    env = tasks.FollowTheCue().on("python")()
    seeds = range(improved.score.seed, improved.score.seed + 100)
    theirs = [helpers.own_loop(env, timid, seed) for seed in seeds]
    assert improved.baseline_return == pytest.approx(np.mean(theirs))
    low, high = improved.to_json()["lead_interval"]
    assert (low + high) / 2 == pytest.approx(improved.return_mean - np.mean(theirs)) and low > 0.5
    assert str(improved).startswith("Better than the baseline: leads by 1.")


@pytest.mark.long
def test_the_result_stands_alone_and_leads_the_report(improved):
    assert gumption.load(improved.path).act([0, 0.65]) == 1
    helpers.assert_export_scores_the_same(improved, tasks.FollowTheCue().on("python")())
    page = gumption.report(improved, out="page.html")
    assert "Better than the baseline" in str(page).split("\n")[3]
    text = Path("page.html").read_text()
    assert text.index("Better than the baseline") < text.index('class="methods"')


@pytest.mark.long
def test_a_stop_during_imitation_resumes_bit_for_bit(improved):
    env, options = tasks.FollowTheCue().on("python"), SMALL | {"eval_episodes": 100}
    folder = helpers.train_until(1200, env, baseline=timid, steps=12_000, **options)
    assert helpers.resume(folder, env=env, baseline=timid).exact
    helpers.assert_same_run(folder, improved)


@pytest.mark.long
def test_a_run_that_is_the_baseline_is_kept_and_a_worse_result_is_said_first(improved):
    env = tasks.FollowTheCue().on("python")
    shutil.copytree(improved.path, "theirs")
    run = helpers.train(env, algo="cem", baseline="theirs", steps=16, **SMALL)
    assert str(run).startswith("Worse than the baseline") and run.lead_interval[1] < 0
    shutil.rmtree("theirs")
    assert helpers.resume(run, steps=32).baseline_return == run.baseline_return


@pytest.mark.long
def test_random_play_can_be_the_baseline_of_several_seeds():
    env = tasks.FollowTheCue().on("python")
    seeds = helpers.train(env, baseline="random", steps=3000, seeds=2, jobs=1, **SMALL)
    assert "than the baseline: leads by" in str(seeds).split("\n")[0]
    assert seeds.to_json()["lead"] == pytest.approx(np.mean([run.lead for run in seeds.runs]))
    assert helpers.resume(seeds.runs[0], steps=3200).lead > 1


def test_imitation_gives_way_to_another_start_and_needs_evaluation(improved):
    env = tasks.FollowTheCue().on("python")

    def planned(**options):
        return helpers.planned(env, baseline=timid, steps=5000, races=True, **options).config

    assert planned().features["baseline"]["examples"] == 500
    assert "examples" not in planned(from_=improved.path).features["baseline"]
    with pytest.raises(gumption.InputError, match="--baseline needs evaluation"):
        planned(eval_episodes=0)


def test_true_and_false_remain_a_setting_of_reinforce():
    run = helpers.train(
        tasks.FollowTheCue().on("python"), algo="reinforce", baseline=False, steps=8
    )
    assert run.config.settings["baseline"] is False and not run.config.features
