"""Races from start to end, with a small field and a small budget."""

import json
import shutil
import signal
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import gumption
from gumption.experiments.choice import challengers
from gumption.experiments.choice.challengers import Challenger
from gumption.experiments.race import runner
from gumption.experiments.race.stint import StintJob
from gumption.training.store.folder import INCOMING, RunFolder
from tests import helpers, tasks

STEPS, WAIT = 40_000, 60
OPTIONS = {"algo": None, "steps": STEPS, "eval_episodes": None, "history": 0, "clip": 0.3}
FIELD = [
    Challenger("ppo", "it looks further ahead", {"gamma": 0.9999}, {"lam": 1.0, "num_envs": 2}),
    Challenger("ppo", "it is hasty", {"gamma": 0.9}),
]


class Harvest(gymnasium.Env):
    """Picking at once pays 1. Waiting pays 1.5, which is worth 0.83 under the usual discount."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.day = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.day += 1
        is_picked, is_ripe = bool(self.day == 1 and action == 0), self.day == WAIT
        seen = np.float32([self.day / WAIT])
        return seen, 1.0 * is_picked + 1.5 * is_ripe, is_picked or is_ripe, False, {}


@pytest.fixture(scope="module", autouse=True)
def _small_field():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(challengers, "FEWEST_STEPS", 1000)
        patch.setattr(challengers, "_portfolio", lambda *_: FIELD)
        yield


@pytest.fixture(scope="module")
def raced(tmp_path_factory):
    reports = []
    out = tmp_path_factory.mktemp("race") / "run"
    run = helpers.train(Harvest, **OPTIONS, workers=0, out=out, on_report=reports.append)
    return run, reports


def test_a_challenger_takes_over_from_a_leader_that_has_stalled(raced):
    run, _ = raced
    assert run.return_mean == pytest.approx(1.5) and run.config.settings["gamma"] == 0.9999
    assert gumption.load(run.path).act([0.0]) == 1
    first, winner, _ = run.candidates
    assert (first["score"], winner["score"]) == pytest.approx((1, 1.5))
    assert [each["chosen"] for each in run.candidates] == [False, True, False]
    assert "Chose   ppo with gamma=0.9999, since it took the lead" in str(run)
    assert f"--algo ppo --config {run.path}/settings.toml skips the search" in str(run)
    assert not [path for path in run.path.iterdir() if path.is_dir()]


def test_the_budget_the_log_and_the_reports_count_every_candidate(raced):
    run, reports = raced
    size = run.agent.num_envs * run.agent.rollout_steps
    assert sum(each["steps"] for each in run.candidates) == run.steps
    assert STEPS <= run.steps < STEPS + size and helpers.rows(run)[-1]["steps"] == run.steps
    steps = [each.steps for each in reports]
    assert steps == sorted(steps) and steps[-1] == reports[-1].budget == run.steps
    assert all(each["settings"]["clip"] == 0.3 for each in run.candidates)


def test_a_finished_race_resumes_with_its_winner_alone(raced):
    run, _ = raced
    shutil.copytree(run.path, "copy")
    with pytest.raises(gumption.InputError, match=f"already made {run.steps:,} steps"):
        helpers.resume("copy", env=Harvest, steps=STEPS - 1)
    longer = helpers.resume("copy", env=Harvest, steps=STEPS + 2000)
    assert longer.exact and STEPS + 2000 <= longer.steps < STEPS + 3000
    assert longer.candidates[0]["steps"] == run.candidates[0]["steps"]


@pytest.mark.long
def test_stops_and_other_processes_leave_the_result_the_same(raced):
    run, _ = raced
    stops = [4000, run.steps - run.candidates[1]["steps"] + 5000]  # before and after the takeover

    def stop(report):
        if stops and report.steps >= stops[0]:
            stops.pop(0)
            raise gumption.Stopped(signal.SIGTERM)

    with pytest.raises(gumption.Stopped) as stopped:
        helpers.train(Harvest, **OPTIONS, on_report=stop)
    with pytest.raises(gumption.Stopped):
        helpers.resume(stopped.value.run, env=Harvest, on_report=stop)
    again = helpers.resume(stopped.value.run, env=Harvest)
    assert again.exact and json.dumps(again.candidates) == json.dumps(run.candidates)
    helpers.assert_same_run(again, run)


@pytest.mark.long
def test_seeds_race_as_single_runs_do_and_are_one_method_in_a_report(raced):
    run, _ = raced
    seeds = helpers.train(Harvest, **OPTIONS, seeds=2, jobs=1, workers=0)
    helpers.assert_same_run(seeds.runs[0], run)
    assert helpers.resume(seeds, jobs=1).returns == seeds.returns
    (environment,) = gumption.report(seeds, out="page.html").to_json()["environments"]
    assert [each["returns"] for each in environment["methods"]] == [seeds.returns]


def test_a_refinement_starts_from_the_leaders_policy(monkeypatch):
    changes = {"hidden": (80, 80), "recurrent": True}
    idle = Challenger("ppo", "it is idle", changes, {"learning_rate": 1e-9}, refines=True)
    monkeypatch.setattr(challengers, "_portfolio", lambda *_: [idle])
    cue = tasks.FollowTheCue().on("python")
    run = helpers.train(cue, **OPTIONS | {"steps": 10_000}, workers=0)
    first, second = run.config.race.entrants
    assert second.head_start >= 2 and second.scores[0] == first.scores[-1] > run.random_score.mean
    assert "steps from the leader's policy" in str(run)


def test_a_takeover_that_was_killed_half_way_still_loads_and_is_finished_later(raced):
    run, _ = raced
    shutil.copytree(run.path, "run")
    shutil.copytree(run.path, Path("run", INCOMING))
    for name in ("policy.safetensors", "checkpoint.safetensors", "metrics.jsonl"):
        Path("run", name).unlink()
    assert gumption.load("run").act([0.0]) == 1
    assert helpers.resume("run", env=Harvest).return_mean == run.return_mean
    assert not Path("run", INCOMING).exists()
    helpers.assert_same_run("run", run)


@pytest.mark.long
def test_a_challenger_that_fails_is_named_and_costs_the_leader_nothing_more(monkeypatch):
    def fail(*_):
        raise RuntimeError("no licence\nis left")

    monkeypatch.setattr(StintJob, "__call__", fail)
    run = helpers.train(Harvest, **OPTIONS, workers=0)
    assert "ppo with gamma=0.9999 failed: no licence\n" in str(run)
    assert [each["steps"] for each in run.candidates] == [run.steps, 0, 0]
    assert RunFolder(run.path).read_config().race.is_over


@pytest.mark.long
def test_with_a_time_budget_a_challenger_trains_beside_the_leader(monkeypatch):
    monkeypatch.setattr(runner, "core_count", lambda: 2)
    monkeypatch.setattr(challengers, "TIME_ROUNDS", 1000)

    def stop_after_a_round(report):
        return gumption.STOP if RunFolder("run").read_config().race.steps else None

    options = OPTIONS | {"steps": None, "time": 1000, "out": "run"}
    run = helpers.train(Harvest, **options, on_report=stop_after_a_round)
    assert run.stopped and [each["settings"]["gamma"] for each in run.candidates] == [0.99, 0.9999]
    assert not list(Path("run").glob("challenger-*"))


@pytest.mark.long
def test_another_algorithm_that_loses_the_lead_trains_on_and_can_regain_it(monkeypatch):
    monkeypatch.setattr(runner, "core_count", lambda: 2)
    monkeypatch.setattr(challengers, "TIME_ROUNDS", 1000)
    monkeypatch.setattr(challengers, "_portfolio", lambda *_: [Challenger("a2c", "it is plain")])
    monkeypatch.setattr(runner.Racer, "_challenge", lambda _, race, standing: (race, True))
    seen = []

    def stop_once_it_is_back(report):
        race = RunFolder("run").read_config().race
        seen.append(race.leader)
        return gumption.STOP if 1 in seen and race.leader == 0 else None

    options = OPTIONS | {"steps": None, "time": 1000, "out": "run"}
    del options["clip"]
    run = helpers.train(Harvest, **options, on_report=stop_once_it_is_back)
    first = run.config.race.entrants[0]
    assert run.config.algo == "ppo" and len(first.scores) == 2 and not first.out
    steps = [row["steps"] for row in helpers.rows(run)]
    assert steps == sorted(steps) and sum(x["steps"] for x in run.candidates) == run.steps
