"""Who enters a race, and who trains in each round. Nothing here trains."""

import gymnasium
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from gumption.experiments.choice.challengers import LATE_PAY, LONG_EPISODES, NO_REWARD, leading
from gumption.experiments.race import schedule
from gumption.experiments.race.schedule import Round, next_round
from gumption.training.evaluate.evaluator import Score
from gumption.training.race import Entrant, Race
from tests import helpers, tasks


def race(*scores, **more):
    """Each argument holds an entrant's scores. Progress is measured from 0."""
    entrants = [
        Entrant(algo="ppo", settings={}, reason="", steps=len(x), scores=x, training_returns=x)
        for x in scores
    ]
    return Race(entrants=entrants, **{"first_return": 0.0, "round_steps": 1} | more)


def score(*returns):
    return Score(0, list(returns), [1] * len(returns), 0, False)


@pytest.mark.parametrize(
    ("scores", "spare", "expected"),
    [
        ([[], [], []], 0, Round(True, [])),
        ([[50], [], []], 0, Round(True, [])),
        ([[50, 100], [], []], 0, Round(True, [])),
        ([[100, 102], [], [], []], 0, Round(False, [1, 2])),
        ([[100, 102], [90], [], []], 0, Round(False, [2, 3])),
        ([[50, 100, 150], [60], []], 0, Round(False, [1, 2])),
        ([[100, 102], [90], [80]], 0, None),
        ([[100, 102], [1], [1], [1], [1], []], 0, None),
        ([[], [], []], 1, Round(True, [1])),
        ([[50], [40], []], 1, Round(True, [2])),
        ([[50, 100], [60], []], 1, Round(True, [1])),
        ([[50, 100], [60, 60], [20], [30]], 1, Round(True, [3])),
        ([[50], [40], [], []], 8, Round(True, [2, 3, 1])),
        ([[50, 100], [40, 40]], 1, None),
        ([[100, 102], [90], [], [], []], 1, Round(False, [2, 3])),
        ([[100, 102], [90], []], 1, Round(True, [2])),
    ],
)
def test_the_next_round(scores, spare, expected):
    assert next_round(race(*scores), set(), room=5, spare_cores=spare) == expected


@given(
    st.lists(st.lists(st.floats(-1e6, 1e6), max_size=4), min_size=2, max_size=7),
    st.integers(0, 3),
    st.integers(0, 3),
)
def test_a_round_always_trains_someone_and_fits_the_budget_and_the_cores(scores, room, spare):
    plan = next_round(race(*scores).with_entrant(1, out="failed"), set(), room, spare)
    assert plan is None or (room > 0 and (plan.leader_trains or plan.challengers))
    challengers = plan.challengers if plan else []
    assert len(set(challengers) - {0, 1}) == len(challengers)
    assert not plan or len(challengers) + plan.leader_trains <= (spare + 1 if spare else room)


def test_a_rising_training_return_is_no_stall():
    flat = race([100, 100], [])
    assert schedule.has_stalled(flat, flat.entrants[0])
    rising = flat.with_entrant(0, training_returns=[60, 80])
    assert not schedule.has_stalled(rising, rising.entrants[0])


def test_progress_is_measured_against_the_cost_that_is_left():
    costs = race([-20, -10], first_return=-10_000.0)
    assert schedule.scale(costs) == 10 and not schedule.has_stalled(costs, costs.entrants[0])
    assert schedule.scale(race([1001, 1002], first_return=1000.0)) == 2


def test_a_challenger_waits_for_its_sign():
    waiting = race([100, 100], []).with_entrant(1, sign=NO_REWARD)
    assert next_round(waiting, {LONG_EPISODES}, 5, 0) is None
    assert next_round(waiting, {NO_REWARD}, 5, 0) == Round(False, [1])
    unpaid = {"lowest_reward": -1, "highest_reward": -1, "length": 200}
    assert schedule.signs_in([unpaid, unpaid]) == {NO_REWARD, LONG_EPISODES}
    assert schedule.signs_in([unpaid | {"length": 20}, unpaid | {"length": 30}]) == set()
    assert schedule.signs_in([]) == set()


def test_a_lead_must_stand_out_from_noise_and_be_worth_having():
    record, leading = race([100]), score(100, 50, 150, 100)
    assert schedule.beats(record, score(103, 52, 153, 104, -999), leading)
    assert not schedule.beats(record, score(160, 10, 160, 90), leading)
    assert not schedule.beats(record, score(100.5, 50.5, 150.5, 100.5), leading)


def test_untried_variants_inherit_what_the_new_leader_won_with():
    record = race([1], [2], [0], [], [], [])
    variants = [{"gamma": 0.999}, {"hidden": (9,)}, {"recurrent": True}, {"gamma": 0.9}, {}]
    for index, changes in enumerate(variants, 1):
        record = record.with_entrant(index, changes=changes, settings={"gamma": 0.99} | changes)
    after = schedule.with_new_leader(record, 1)
    assert [each.settings["gamma"] for each in after.entrants[2:]] == [0.99, 0.999, 0.9, 0.99]
    assert after.entrants[3].title == "ppo with gamma=0.999, recurrent=true"
    assert (after.leader, after.entrants[0].out) == (1, "lost the lead")


def test_a_refinement_is_compared_with_the_leader_at_the_age_of_its_policy():
    record = race([50, 80, 100], [], [], uses_spare_cores=True)
    record = record.with_entrant(0, settings={"history": 4})
    record = record.with_entrant(1, refines=True, survey_due=1000).with_entrant(2, survey_due=1000)
    started = schedule.with_head_starts(record, [1, 2])
    facts = [(x.head_start, x.settings, x.survey_due) for x in started.entrants[1:]]
    assert facts == [(3, {"history": 4}, 0), (0, {}, 1000)]
    for last, chosen in ((95, 2), (105, 1)):
        after = started.with_entrant(1, scores=[last], training_returns=[last], steps=1)
        assert next_round(after, set(), 5, 1).challengers == [chosen]
    other = schedule.with_head_starts(record.with_entrant(0, algo="xqc"), [1])
    assert other.entrants[1].head_start == 0


def test_another_algorithm_trains_on_while_it_is_close_behind():
    for scores, algo, chosen in (([90], "xqc", 1), ([80], "xqc", 2), ([90], "ppo", 2)):
        record = race([100], scores, [], uses_spare_cores=True).with_entrant(1, algo=algo)
        assert next_round(record, set(), 5, 1).challengers == [chosen]
    flat = race([100], [90], [], uses_spare_cores=True).with_entrant(1, algo="xqc", late_gain=0.5)
    assert next_round(flat, set(), 5, 1).challengers == [2]
    after = schedule.with_new_leader(race([100], [110]), 1, stays=True)
    assert next_round(after, set(), 5, 1) == Round(True, [0])


def test_a_longer_horizon_that_wins_brings_policy_search_forward():
    record = race([1], [2], [], []).with_entrant(3, hint=LATE_PAY)
    record = record.with_entrant(0, settings={"gamma": 0.99})
    record = record.with_entrant(1, settings={"gamma": 0.999})
    assert schedule.signs_of(record) == {leading("ppo")}
    record = schedule.with_new_leader(record, 1)
    assert next_round(record, schedule.signs_of(record), 5, 1).challengers == [3]
    assert next_round(record, set(), 5, 1).challengers == [2]


def test_only_the_highest_reward_at_every_step_is_perfect():
    assert schedule.is_perfect(score(500, 500), [{"highest_reward": 1}], 500)
    assert not schedule.is_perfect(score(500, 499), [{"highest_reward": 1}], 500)
    assert not schedule.is_perfect(score(0, 0), [{"highest_reward": 0}], 500)


def titles(env=None, **options):
    planned = helpers.planned(env or "Pendulum-v1", races=True, **options).config.race
    return planned and [each.title for each in planned.entrants]


def test_challengers_are_unlike_and_suit_the_task():
    found = titles(steps=1e6)
    assert found[0] == "ppo" and len(set(found)) == len(found)
    assert {"ppo with gamma=0.999", "xqc", "ppo with recurrent=true", "cem"} <= set(found)
    assert found.index("ppo with initial_std=0.3") > found.index("ppo with recurrent=true")
    first = ["ppo", "ppo with curiosity=0.05", "xqc", "ppo with initial_std=0.3"]
    assert titles("Hopper-v5", steps=2e6)[:4] == first
    short = titles(tasks.FollowTheCue().on("python"), steps=1e6, limit=3)
    assert "dqn" in short and "xqc" not in short and not any("0.99" in each for each in short)


def test_a_given_algorithm_or_setting_is_obeyed():
    assert titles(steps=1e6, algo="ppo") is None
    settings = {"gamma": 0.95, "hidden": (32,)}
    planned = helpers.planned("Pendulum-v1", races=True, steps=1e6, settings=settings)
    entrants = planned.config.race.entrants
    assert len(entrants) > 2
    assert all(settings.items() <= each.settings.items() for each in entrants)


@pytest.mark.parametrize(
    "options",
    [{"steps": 5e4}, {"time": 20}, {"steps": 1e6, "eval_episodes": 0}, {"steps": 1e6, "seed": 1}],
)
def test_a_small_budget_or_a_rig_is_never_raced(options):
    env = gymnasium.make("Pendulum-v1") if "seed" in options else None
    assert len(titles(env, backend="python", **options)) == 1


def test_a_grid_is_also_read_as_a_table():
    class Jobs(tasks.Task):
        observation_space = spaces.Box(0, 1, (15, 7))

        def observe(self, xp, time, draw):
            return xp.full((15, 7), draw)

        judge = tasks.FollowTheCue.judge

    assert "ppo with encoder=flat" in titles(Jobs().on("python"), steps=1e6)
