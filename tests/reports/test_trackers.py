from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import gumption
from tests import helpers
from tests.dial import Dial, Turner


def returns_in_events(run):
    events = EventAccumulator(str(Path(run, "tensorboard")), purge_orphaned_data=False).Reload()
    return [(event.step, pytest.approx(event.value)) for event in events.Scalars("return")]


def test_events_and_reports_hold_each_row_once_through_a_resume():
    stopped = helpers.train_until(10, Dial, algo=Turner, steps=200, tensorboard=True, seed=3)
    heard = []
    run = helpers.resume(stopped, algo=Turner, on_report=heard.append)
    rows = gumption.metrics(run)
    assert [(row["steps"], row["return"]) for row in rows] == returns_in_events(run)
    assert [report.row for report in heard if report.row] == rows[1:] and len(rows) == 20
    assert {report.seed for report in heard} == {3}


def test_events_come_only_on_request_which_may_be_afterwards():
    run = helpers.train(Dial, algo=Turner, steps=30)
    assert not (run.path / "tensorboard").exists()
    assert helpers.resume(run, tensorboard=True).steps == 30
    assert len(returns_in_events(run)) == 3
