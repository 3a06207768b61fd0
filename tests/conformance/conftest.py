"""Every registered algorithm runs every test here, on both collectors."""

import dataclasses

import pytest

from gumption.algorithms import ALGORITHMS
from gumption.core.spaces import Space
from gumption.core.spec import Spec
from tests import helpers, tasks


class Subject:
    def __init__(self, name, backend):
        self.name, self.backend, self.algorithm = name, backend, ALGORITHMS[name]
        fitting = (space for space in (tasks.TWO_CHOICES, tasks.ONE_LEVER) if self.takes(space))
        self.actions = next(fitting)
        self.steps = max(4000, self.algorithm.default_steps(self.spec(self.actions)) // 50)

    def spec(self, actions, masked=False):
        seen = Space.of("observation", tasks.Task.observation_space)
        return Spec(seen, Space.of("action", actions), masked)

    def takes(self, actions, masked=False):
        return self.algorithm.refusal(self.spec(actions, masked)) is None

    def only_known(self, **settings):
        known = {field.name for field in dataclasses.fields(self.algorithm)}
        return {key: value for key, value in settings.items() if key in known}

    def env(self, task):
        return task(self.actions).on(self.backend)

    def options(self, **options):
        return {"algo": self.name, "steps": self.steps} | options

    def train(self, task, **options):
        run = helpers.train(self.env(task), **self.options(**options))
        assert run.record.backend == self.backend
        return run


@pytest.fixture(
    params=[(name, backend) for name in ALGORITHMS for backend in ("python", "compiled")],
    ids="-".join,
)
def subject(request):
    return Subject(*request.param)


@pytest.fixture
def valuer(subject):
    if not hasattr(subject.algorithm, "value"):
        pytest.skip("learns no values")
    return subject
