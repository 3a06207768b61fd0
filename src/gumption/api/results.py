"""What `train` and `resume` give back."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from gumption.api.loading import load
from gumption.core.protocols import Agent
from gumption.report.summary import closing
from gumption.run.driver import Result
from gumption.run.folder import Record
from gumption.run.policy import Policy


@dataclass(frozen=True, kw_only=True)
class Run(Result):
    """A finished run. It can stand wherever its folder's path can, and prints as its summary."""

    path: Path
    seconds: float
    exact: bool | None = None
    resumed_from: int | None = None
    record: Record = field(repr=False)
    agent: Agent = field(repr=False)
    source: tuple[Any, dict[str, Any]] = field(repr=False)
    """The environment and its arguments as they were given, for `resume` and `eval`."""

    @cached_property
    def policy(self) -> Policy:
        return load(self.path, algo=type(self.agent))

    @property
    def algo(self) -> str:
        return self.record.algo

    @property
    def return_mean(self) -> float | None:
        return self.score.mean if self.score else None

    @property
    def return_interval(self) -> tuple[float, float] | None:
        return self.score.interval if self.score else None

    def to_json(self) -> dict[str, Any]:
        data = {
            "run": str(self.path),
            "env": self.record.env,
            "algo": self.algo,
            "backend": self.record.backend,
            "seed": self.record.seed,
            "steps": self.steps,
            "updates": self.updates,
            "eval_steps": self.eval_steps,
            "seconds": round(self.seconds, 2),
            "history": self.agent.history,
            "improving": self.improving,
            "policy_steps": self.policy_steps,
            "return_mean": self.return_mean,
            "return_interval": self.return_interval,
            "episodes": len(self.score.returns) if self.score else 0,
            "random_return_mean": self.random_score and self.random_score.mean,
        }
        if self.record.stop_at is not None:
            data["solved"] = self.solved
        if self.resumed_from is not None:
            data |= {"exact": self.exact, "resumed_from": self.resumed_from}
        return data

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return closing(self.record, self.path, self, self.seconds)


def supplied_again(run: Any, env: Any, env_args: Any, algo: Any) -> tuple[Any, Any, Any]:
    """A `Run` still holds the code that its folder cannot supply."""
    if not isinstance(run, Run):
        return env, env_args, algo
    if env is None:
        env, env_args = run.source[0], run.source[1] | dict(env_args or {})
    return env, env_args, algo or type(run.agent)
