import numpy as np
import pytest

from tests import tasks

THE_STATE = np.ones(2, np.float32)


def test_a_time_limit_is_not_an_end(valuer):
    run = valuer.train(tasks.SameForEver, **valuer.only_known(gamma=0.9, temperature=0))
    assert run.policy.value(THE_STATE) == pytest.approx(10, abs=0.3)


def test_both_flags_mean_no_bootstrap(valuer):
    run = valuer.train(tasks.BothFlags, **valuer.only_known(gamma=0.9, temperature=0))
    assert run.policy.value(THE_STATE) == pytest.approx(1, abs=0.05)


def test_the_last_step_of_a_rollout_is_learned_from(subject):
    run = subject.train(
        tasks.LastStepPays, rollout_steps=tasks.LastStepPays.LENGTH, eval_episodes=50
    )
    assert run.return_mean > 0.8


def test_an_endless_task_trains_and_is_scored_to_a_stated_horizon(subject):
    run = subject.train(tasks.Endless, eval_episodes=2)
    assert run.updates > 0
    assert run.score.returns == [run.horizon] * 2
    assert f"had not ended after {run.horizon:,} steps" in str(run)
