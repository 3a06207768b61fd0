"""How a run ends and where it starts: --time, --stop-at and --from, and what is chosen for them."""

import time

import numpy as np
import pytest
from gymnasium import spaces

import gumption
from gumption.core.spaces.space import Space
from gumption.core.spec import Spec
from gumption.experiments.choice.candidates import Probed, candidates
from gumption.training.options import TrainOptions
from tests import helpers, tasks
from tests.simulators import Walk, Wider
from tests.training.test_collectors import Keeper

MOTORS = spaces.Box(-1, 1, (4,))


def spec(actions):
    return Spec(Space.of("observation", tasks.ONE_LEVER), Space.of("action", actions))


@pytest.mark.parametrize(
    ("actions", "steps", "settings", "chosen"),
    [
        (tasks.ONE_LEVER, None, [], "ppo"),
        (tasks.ONE_LEVER, 10**6, [], "ppo"),
        (tasks.ONE_LEVER, 5000, [], "xqc"),
        (tasks.ONE_LEVER, 100_000, [], "xqc"),
        (tasks.ONE_LEVER, 5000, ["epochs"], "ppo"),
        (tasks.TWO_CHOICES, 5000, [], "dqn"),
        (tasks.TWO_CHOICES, 10**6, ["replay_size"], "dqn"),
        (spaces.MultiBinary(3), 5000, [], "ppo"),
        (MOTORS, 500_000, [], "xqc"),
        (MOTORS, 500_000, ["epochs"], "ppo"),
        (MOTORS, 2_000_000, [], "ppo"),
        (MOTORS, None, [], "ppo"),
        (spaces.Tuple([MOTORS, tasks.TWO_CHOICES]), 500_000, [], "ppo"),
    ],
)
def test_the_algorithm_follows_from_spaces_budget_and_settings(actions, steps, settings, chosen):
    asked = TrainOptions(steps=steps, settings=dict.fromkeys(settings, 1))
    assert candidates(Probed(spec(actions)), asked)[0].algo == chosen


class Clocked(Walk):
    """Each step moves a made-up clock, so that tests of time budgets need no real one."""

    now = 0.0

    def __init__(self, cost=0.01):
        super().__init__()
        self.cost = cost

    def step(self, action):
        Clocked.now += self.cost
        return super().step(action)


@pytest.fixture
def clock(monkeypatch):
    Clocked.now = 0.0
    monkeypatch.setattr(time, "perf_counter", lambda: Clocked.now)


class Timekeeper(Keeper):
    def learn(self, state, rollout, key, clock):
        return state, {"progress": clock.progress}


def test_a_time_budget_is_used_and_kept_and_schedules_fit_it(clock):
    options = {"algo": Timekeeper, "rollout_steps": 10, "eval_episodes": None, "workers": 0}
    run = helpers.train(Clocked, time=200, **options)
    assert 185 < Clocked.now < 200
    assert run.eval_steps < (run.steps + run.eval_steps) / 5
    assert len(run.score.returns) >= 20
    for row in helpers.rows(run)[1:]:
        assert row["progress"] == pytest.approx(row["steps"] / run.steps, abs=0.1)

    Clocked.now = 0.0
    further = helpers.resume(run, time=50, workers=0)
    assert 40 < Clocked.now < 50
    assert further.steps > run.steps + 3000


def test_a_stopped_timed_run_resumes_for_the_time_that_is_left(clock):
    options = {"algo": Timekeeper, "rollout_steps": 10, "workers": 0}
    helpers.resume(helpers.train_until(4000, Clocked, time=100, **options), algo=Timekeeper)
    assert 95 < Clocked.now < 100


def test_the_earlier_of_two_budgets_ends_the_run(clock):
    assert helpers.train(Clocked, algo=Timekeeper, time=1000, steps=300).steps == 300


def test_with_a_time_budget_a_slow_simulator_gets_a_frugal_method(clock):
    run = helpers.train(
        Clocked, algo=None, time=100, env_args={"cost": 0.5}, workers=0, eval_episodes=None
    )
    assert (run.algo, run.updates > 0) == ("dqn", True)
    assert Clocked.now < 100 and run.horizon > 5 and run.return_mean is not None


class Paused(Clocked):
    """Its third step loses 8 ms, as when a busy machine runs another process."""

    calls = 0

    def step(self, action):
        self.calls += 1
        Clocked.now += 0.008 * (self.calls == 3)
        return super().step(action)


@pytest.mark.parametrize(("cost", "races"), [(2e-4, True), (2e-3, False)])
def test_one_pause_does_not_make_a_quick_simulator_seem_slow(clock, cost, races):
    config = helpers.planned(Paused, {"cost": cost}, time=60, races=True).config
    assert (len(config.race.entrants) > 1) == races


@pytest.mark.long
def test_training_stops_at_a_target_and_keeps_the_policy_that_reached_it():
    options = {"stop_at": 475, "eval_episodes": None}
    run = helpers.train("CartPole-v1", **options)
    assert run.to_json()["solved"] is True
    assert run.policy_steps == run.steps < 200_000
    assert gumption.eval(run).return_mean >= 450
    assert helpers.resume(run).steps == run.steps
    resumed = helpers.resume(helpers.train_until(run.steps // 2, "CartPole-v1", **options))
    helpers.assert_same_run(resumed, run)
    assert helpers.resume(run, steps=run.steps + 5000).steps >= run.steps + 5000


def test_a_target_that_is_missed_is_said_to_be():
    run = helpers.train(Walk, steps=4000, stop_at=1e6, eval_episodes=None)
    assert (run.solved, run.steps >= 4000) == (False, True)
    assert "ended before it reached" in str(run)
    with pytest.raises(gumption.InputError, match="needs evaluation"):
        helpers.train(Walk, stop_at=1)


@pytest.mark.long
def test_starting_from_a_run_keeps_its_shape_and_leaves_it_alone():
    first = helpers.train(Walk, steps=4000, hidden=[8], history=2)
    before = helpers.contents(first)
    options = {"algo": None, "from_": first.path, "steps": 2000, "eval_episodes": 5}
    ruined = helpers.train(Walk, learning_rate=1, entropy_weight=1e3, **options)
    assert (ruined.algo, ruined.agent.hidden, ruined.agent.history) == ("ppo", (8,), 2)
    assert ruined.policy_steps == 0
    np.testing.assert_equal(helpers.tensors(ruined, "policy"), helpers.tensors(first, "policy"))
    assert helpers.contents(first) == before
    for env, change, message in [
        (Walk, {"hidden": 9}, "cannot change"),
        (Walk, {"algo": "dqn"}, "used ppo"),
        (Wider, {}, "action space has changed"),
    ]:
        with pytest.raises(gumption.InputError, match=message):
            helpers.train(env, **options | change)
