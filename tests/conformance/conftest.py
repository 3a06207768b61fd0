"""Every registered algorithm runs every test here, on both collectors: `make conformance`.

Tables, bandits, predictors and models run only those that are marked `also` for them.
`make test` runs those marked `always`, on the collector and the algorithms that the mark names.
"""

import dataclasses

import numpy as np
import pytest

from gumption.algorithms import ALGORITHMS
from gumption.algorithms.model_based.base import Modeller
from gumption.algorithms.tabular.base import TableAgent
from gumption.core.spaces import Space
from gumption.core.spec import Spec
from tests import helpers, tasks


class Subject:
    def __init__(self, name, backend):
        self.name, self.backend, self.algorithm = name, backend, ALGORITHMS[name]
        fitting = (space for space in (tasks.TWO_CHOICES, tasks.ONE_LEVER) if self.takes(space))
        self.family = None
        if self.algorithm.predicts:
            self.family = "predictors"
        elif issubclass(self.algorithm, Modeller):
            self.family = "models"
        elif not self.algorithm.reads_history:
            self.family = "tables" if self.only_known(gamma=1) else "bandits"
        self.coarse = issubclass(self.algorithm, TableAgent)
        self.actions = next(fitting)
        usual = self.algorithm.default_steps(self.spec(self.actions))
        self.steps = min(max(2000, usual // 50), 50_000)
        if self.family == "models":
            self.steps = 100 if name == "pilco" else 400

    def spec(self, actions, masked=False):
        seen = Space.of(
            "observation", (tasks.Coarse if self.coarse else tasks.Task).observation_space
        )
        return Spec(seen, Space.of("action", actions), masked)

    def takes(self, actions, masked=False):
        return self.algorithm.refusal(self.spec(actions, masked)) is None

    def only_known(self, **settings):
        known = {field.name for field in dataclasses.fields(self.algorithm)}
        return {key: value for key, value in settings.items() if key in known}

    def fitted(self, task):
        """A task's class gets actions that suit the algorithm. An instance has its own."""
        task = task(self.actions) if isinstance(task, type) else task
        usual = task.observation_space == tasks.Task.observation_space
        return tasks.Coarse(task) if self.coarse and usual else task

    def see(self, obs):
        return tasks.Coarse.of(np, np.asarray(obs)).tolist() if self.coarse else obs

    def env(self, task):
        task = self.fitted(task)
        if not self.takes(task.action_space):
            pytest.skip("takes no such actions")
        return task.on(self.backend)

    def options(self, **options):
        return {"algo": self.name, "steps": self.steps} | options

    def train(self, task, **options):
        run = helpers.train(self.env(task), **self.options(**options))
        assert run.record.backend == self.backend
        return run

    def assert_exports(self, run, task):
        if not self.algorithm.plans:
            helpers.assert_export_scores_the_same(run, tasks.AsGymnasium(self.fitted(task)))


def pytest_generate_tests(metafunc):
    if "subject" not in metafunc.fixturenames:
        return
    marks = {mark.name: mark.args for mark in metafunc.definition.iter_markers()}
    backends = ["python"] if "python_only" in marks else ["python", "compiled"]
    quick_backend, *quick = marks.get("always", [None])
    subjects = [
        pytest.param(
            Subject(name, backend),
            id=f"{name}-{backend}",
            marks=[] if backend == quick_backend and name in quick else [pytest.mark.slow],
        )
        for name in ALGORITHMS
        for backend in backends
        if Subject(name, backend).family in (None, *marks.get("also", ()))
    ]
    metafunc.parametrize("subject", subjects)


@pytest.fixture
def valuer(subject):
    if not hasattr(subject.algorithm, "value"):
        pytest.skip("learns no values")
    return subject


@pytest.fixture
def seer(subject):
    if not subject.only_known(encoder="auto"):
        pytest.skip("has no encoder for images")
    return subject


@pytest.fixture
def rememberer(subject):
    if not subject.only_known(recurrent=True):
        pytest.skip("has no memory")
    return subject
