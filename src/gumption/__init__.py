"""Deep reinforcement learning on JAX: one call from a simulator to a good policy."""

import importlib
from typing import TYPE_CHECKING, Any

from gumption.core.gpu import prepare_gpu
from gumption.envs.tasks import register_tasks

if TYPE_CHECKING:
    from gumption import lm as lm
    from gumption.api.checking import check as check
    from gumption.api.estimating import estimate as estimate
    from gumption.api.evaluating import eval as eval
    from gumption.api.exporting import export as export
    from gumption.api.fitting import fit as fit
    from gumption.api.listing import list as list
    from gumption.api.loading import load as load
    from gumption.api.playing import play as play
    from gumption.api.recording import Dataset as Dataset
    from gumption.api.recording import record as record
    from gumption.api.reporting import metrics as metrics
    from gumption.api.reporting import report as report
    from gumption.api.results import Run as Run
    from gumption.api.results import Seeds as Seeds
    from gumption.api.results import Solution as Solution
    from gumption.api.results import Tuning as Tuning
    from gumption.api.resuming import resume as resume
    from gumption.api.selfplaying import selfplay as selfplay
    from gumption.api.solving import solve as solve
    from gumption.api.training import train as train
    from gumption.api.tuning import tune as tune
    from gumption.api.watching import watch as watch
    from gumption.core.errors import GumptionError as GumptionError
    from gumption.core.errors import InputError as InputError
    from gumption.core.errors import Stopped as Stopped
    from gumption.core.game import Game as Game
    from gumption.core.game import square_symmetries as square_symmetries
    from gumption.core.model import Model as Model
    from gumption.core.protocols import Agent as Agent
    from gumption.core.protocols import CompiledEnv as CompiledEnv
    from gumption.envs.as_gymnasium import AsGymnasium as AsGymnasium
    from gumption.live.bandit import Bandit as Bandit
    from gumption.live.bandit import Decision as Decision
    from gumption.reports.estimate import Estimate as Estimate
    from gumption.reports.evaluation import Evaluation as Evaluation
    from gumption.run.framed_policies import AdaptingPolicy as AdaptingPolicy
    from gumption.run.framed_policies import MultiTaskPolicy as MultiTaskPolicy
    from gumption.run.game_policy import GamePolicy as GamePolicy
    from gumption.run.loop import Report as Report
    from gumption.run.policy import Policy as Policy

__version__ = "0.1.0"

prepare_gpu()
register_tasks()

# Imported on first use, so that `--help` and worker processes never wait for JAX.
_HOMES = {
    "train": "api.training",
    "resume": "api.resuming",
    "eval": "api.evaluating",
    "fit": "api.fitting",
    "record": "api.recording",
    "Dataset": "api.recording",
    "estimate": "api.estimating",
    "Estimate": "reports.estimate",
    "selfplay": "api.selfplaying",
    "play": "api.playing",
    "Game": "core.game",
    "square_symmetries": "core.game",
    "GamePolicy": "run.game_policy",
    "check": "api.checking",
    "list": "api.listing",
    "solve": "api.solving",
    "Solution": "api.results",
    "Model": "core.model",
    "Bandit": "live.bandit",
    "Decision": "live.bandit",
    "watch": "api.watching",
    "report": "api.reporting",
    "export": "api.exporting",
    "tune": "api.tuning",
    "load": "api.loading",
    "metrics": "api.reporting",
    "Run": "api.results",
    "Seeds": "api.results",
    "Tuning": "api.results",
    "Evaluation": "reports.evaluation",
    "Policy": "run.policy",
    "AdaptingPolicy": "run.framed_policies",
    "MultiTaskPolicy": "run.framed_policies",
    "Report": "run.loop",
    "Agent": "core.protocols",
    "CompiledEnv": "core.protocols",
    "AsGymnasium": "envs.as_gymnasium",
    "GumptionError": "core.errors",
    "InputError": "core.errors",
    "Stopped": "core.errors",
}
# A star import must not replace Python's own `eval` and `list`.
__all__ = [name for name in _HOMES if name not in ("eval", "list")]


def __getattr__(name: str) -> Any:
    if name == "lm":
        return importlib.import_module("gumption.lm")
    if name not in _HOMES:
        raise AttributeError(f"module 'gumption' has no attribute {name!r}")
    return getattr(importlib.import_module(f"gumption.{_HOMES[name]}"), name)


def __dir__() -> Any:
    return [*_HOMES, "lm", "__version__"]
