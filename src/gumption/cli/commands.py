"""Each command's options, and the public function that it calls."""

import ast
import json
from dataclasses import dataclass, field
from typing import Annotated, Any

import tyro
from tyro.conf import Positional, UseAppendAction, arg

import gumption
from gumption.core.errors import InputError

# Numbers are kept as text here, so that 2e5 works and Python callers get the same messages.
Number = Annotated[str | None, arg(metavar="N", help_behavior_hint="")]
Seconds = Annotated[str | None, arg(metavar="SECONDS", help_behavior_hint="")]
Pairs = Annotated[UseAppendAction[list[str]], arg(metavar="KEY=VALUE", help_behavior_hint="")]
Name = Annotated[str | None, arg(metavar="NAME", help_behavior_hint="")]
Env = Annotated[str | None, arg(metavar="ENV", help_behavior_hint="")]
Target = Annotated[str | None, arg(metavar="RETURN", help_behavior_hint="")]
RunPath = Annotated[Positional[str], arg(metavar="RUN")]


@dataclass(frozen=True, kw_only=True)
class Train:
    """Learn a policy by interacting with an environment."""

    env: Annotated[Positional[str], arg(metavar="ENV")]
    """A Gymnasium id, a task from `gumption list`, module:Id, or file.py:Name."""
    algo: Name = None
    """One from `gumption list`, or file.py:Name. Left out, it is chosen."""
    steps: Number = None
    """Environment steps in all, such as 2e5. Left out, a budget is chosen."""
    time: Seconds = None
    """A wall-clock budget, from start to exit. The method and its schedules fit it."""
    stop_at: Target = None
    """Stop once the mean of at least 20 fresh episodes reaches this."""
    from_: Annotated[str | None, arg(name="from", metavar="RUN", help_behavior_hint="")] = None
    """Start from this run's policy."""
    seed: Number = None
    """The same seed gives the same run. Default: 0."""
    out: Annotated[str | None, arg(metavar="DIR", help_behavior_hint="")] = None
    """The run folder. Default: a new one under runs/."""
    set: Pairs = field(default_factory=list)
    """A setting of the algorithm, such as gamma=0.995. Repeatable."""
    config: Annotated[str | None, arg(metavar="FILE.toml", help_behavior_hint="")] = None
    """Settings from a file. --set goes over them."""
    preset: Name = None
    """Published settings from `gumption list`. --config and --set go over them."""
    env_arg: Pairs = field(default_factory=list)
    """An argument for the environment. Repeatable."""
    max_episode_steps: Number = None
    """A time limit for episodes."""
    backend: Annotated[str, arg(metavar="auto|python|compiled")] = "auto"
    """Where the environment runs. auto is compiled if it can be."""
    workers: Number = None
    """Extra processes for environments. Left out, they start if steps are slow."""
    step_timeout: Seconds = None
    """The shortest wait after which an environment counts as hung; 0 is never. Default: 60."""
    eval_episodes: Number = None
    """Episodes for the final score; 0 evaluates nothing. Default: what the budget affords."""
    checkpoint_every: Seconds = None
    """Time between checkpoints. Default: 60."""
    json: bool = False
    """Print the result as one JSON object."""

    def __call__(self) -> Any:
        from gumption.api.algorithms import read_config

        options = _given(self, "set", "config")
        return gumption.train(
            **options, config=read_config(self.config) | _pairs("--set", self.set)
        )


@dataclass(frozen=True, kw_only=True)
class Resume:
    """Carry a run on to its budget, or further."""

    run: RunPath
    """The run folder."""
    steps: Number = None
    """A new total of environment steps."""
    time: Seconds = None
    """Go on for this much longer."""
    stop_at: Target = None
    """A new target for the mean return."""
    env: Env = None
    """The environment, if it has moved or the run could not store it."""
    env_arg: Pairs = field(default_factory=list)
    """An argument for the environment, if that is a function. Repeatable."""
    algo: Name = None
    """Your own algorithm again, as file.py:Name."""
    workers: Number = None
    """Extra processes for environments. Left out, they start if steps are slow."""
    step_timeout: Seconds = None
    """The shortest wait after which an environment counts as hung; 0 is never. Default: 60."""
    checkpoint_every: Seconds = None
    """Time between checkpoints. Default: as before."""
    json: bool = False
    """Print the result as one JSON object."""

    def __call__(self) -> Any:
        return gumption.resume(**_given(self))


@dataclass(frozen=True, kw_only=True)
class Eval:
    """Score a policy in the real environment."""

    run: RunPath
    """The run folder. With --env, also `random` or file.py:name for a rule of your own."""
    baseline: Annotated[str | None, arg(metavar="POLICY", help_behavior_hint="")] = None
    """Compare on the same episodes with a run, `random`, or file.py:name."""
    trace: Annotated[str | None, arg(metavar="FILE.csv", help_behavior_hint="")] = None
    """Write every step to this file."""
    episodes: Number = None
    """How many to play. Default: 100."""
    seed: Number = None
    """Episode i is reset with this seed + i. Default: 0."""
    which: Annotated[str, arg(metavar="best|last")] = "best"
    """The policy that evaluated best, or the one that training ended with."""
    env: Env = None
    """Another environment with the same spaces."""
    env_arg: Pairs = field(default_factory=list)
    """An argument for the environment, to try changed conditions. Repeatable."""
    max_episode_steps: Number = None
    """A time limit for episodes."""
    algo: Name = None
    """Your own algorithm again, as file.py:Name."""
    workers: Number = None
    """Extra processes for environments. Left out, they start if steps are slow."""
    step_timeout: Seconds = None
    """The shortest wait after which an environment counts as hung; 0 is never. Default: 60."""
    json: bool = False
    """Print the result as one JSON object."""

    def __call__(self) -> Any:
        return gumption.eval(**_given(self))


@dataclass(frozen=True, kw_only=True)
class Check:
    """Say what is wrong or risky in an environment, and what `train` would choose."""

    env: Annotated[Positional[str], arg(metavar="ENV")]
    """A Gymnasium id, module:Id, or file.py:Name for your own class or function."""
    env_arg: Pairs = field(default_factory=list)
    """An argument for the environment. Repeatable."""
    max_episode_steps: Number = None
    """A time limit for episodes."""
    json: bool = False
    """Print the result as one JSON object."""

    def __call__(self) -> Any:
        return gumption.check(**_given(self))


@dataclass(frozen=True, kw_only=True)
class List:
    """Show the algorithms and built-in tasks, or one algorithm's settings."""

    algo: Annotated[Positional[str | None], arg(metavar="ALGO", help_behavior_hint="")] = None
    """The algorithm whose settings to show."""
    json: bool = False
    """Print the result as one JSON object."""

    def __call__(self) -> Any:
        return gumption.list(self.algo)


COMMANDS = {"train": Train, "resume": Resume, "eval": Eval, "check": Check, "list": List}


def parse(arguments: list[str]) -> Any:
    return tyro.extras.subcommand_cli_from_dict(
        dict(COMMANDS),
        prog="gumption",
        description="Deep reinforcement learning. Start with: gumption train CartPole-v1",
        args=arguments or ["--help"],
        config=(tyro.conf.FlagCreatePairsOff,),
    )


def _given(command: Any, *handled: str) -> dict[str, Any]:
    """The options that were given, as keywords for the public function."""
    skipped = ("json", "env_arg", *handled)
    given = {k: v for k, v in vars(command).items() if v is not None and k not in skipped}
    arguments = _pairs("--env-arg", command.env_arg)
    return given | {"env_args": {key: _literal(text) for key, text in arguments.items()}}


def _pairs(option: str, texts: list[str]) -> dict[str, str]:
    pairs = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not (key.strip() and equals):
            raise InputError(f"{option} takes KEY=VALUE, not {text!r}.")
        pairs[key.strip()] = value.strip()
    return pairs


def _literal(text: str) -> Any:
    """A number, true, false, none, a list or a dict. Anything else stays text."""
    words = {"true": True, "false": False, "none": None}
    if text.lower() in words:
        return words[text.lower()]
    try:
        return json.loads(json.dumps(ast.literal_eval(text)))
    except (ValueError, SyntaxError, TypeError):
        return text
