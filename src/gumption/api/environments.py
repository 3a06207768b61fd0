"""Opens the environment of a stored run, trusting the folder no further than data."""

import hashlib
import importlib.util
import inspect
import json
import uuid
import weakref
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import EnvSpec

from gumption.core.errors import InputError
from gumption.core.references import code_mark, digest, source_of, split_file_reference
from gumption.envs.recipes import MINATAR, Recipe, Several, find_recipe
from gumption.run.folder import SEARCH, SEEDS, Record, RunFolder

_marks: dict[int, str] = {}


def storable(recipe: Recipe) -> tuple[str | None, dict[str, Any]]:
    """The reference and arguments to record. Arguments that JSON would alter are not kept."""
    try:
        if json.loads(json.dumps(recipe.arguments, allow_nan=False)) == recipe.arguments:
            return recipe.reference, recipe.arguments
    except (TypeError, ValueError):
        pass
    return None, {}


def mark_of(recipe: Recipe) -> str:
    """What the name, the reference and the arguments leave unsaid of which environment this is."""
    if recipe.arguments and not storable(recipe)[1]:
        return uuid.uuid4().hex
    if isinstance(recipe.target, Several):
        return "+".join(map(mark_of, recipe.target.recipes))
    if (data := Path(recipe.reference or "")).is_absolute() and data.is_file():  # a table or a maze
        with data.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()[:16]
    if isinstance(recipe.target, EnvSpec) or recipe.reference in MINATAR:
        return ""
    if recipe.reference and (file := split_file_reference(recipe.reference)):
        return digest(source_of(file[0]))
    thing = recipe.target
    in_script = getattr(thing, "__module__", "") == "__main__" and inspect.isclass(thing)
    in_a_file = recipe.reference or (in_script and "." not in thing.__qualname__)
    if in_a_file and (mark := code_mark(thing)):
        return mark
    # An instance or a lambda is the same only as itself.
    if id(thing) not in _marks:
        try:
            weakref.finalize(thing, _marks.pop, id(thing))
        except TypeError:
            return uuid.uuid4().hex
        _marks[id(thing)] = uuid.uuid4().hex
    return _marks[id(thing)]


def new_recipe(
    env: Any, env_args: Mapping[str, Any] | None, limit: int | None, out: RunFolder | None
) -> Recipe:
    recipe = find_recipe(env, env_args, limit)
    if out and recipe.reference and source_inside(recipe.reference, out.path):
        raise InputError(
            f"{out.path} holds the environment's code, and a run folder holds only data. "
            "Give --out a folder of its own."
        )
    return recipe


def recipe_to_resume(
    record: Record, folder: Path, env: Any, env_args: Mapping[str, Any] | None
) -> Recipe | None:
    """A fit needs none, unless it is to be scored. A game is no environment."""
    needed = not record.is_game and (not record.is_fit or record.eval_episodes != 0)
    return stored_recipe(record, folder, env, env_args) if needed else None


def stored_recipe(
    record: Record,
    folder: Path | None,
    env: Any,
    env_args: Mapping[str, Any] | None,
    max_episode_steps: int | None = None,
) -> Recipe:
    """`env` takes the place of the stored environment, and `env_args` go over the stored ones."""
    given, limit = dict(env_args or {}), max_episode_steps or record.max_episode_steps
    if env is None and folder and (model := RunFolder(folder).read_model(record.spec.labels)):
        return find_recipe(model, given, limit)
    if env is None:
        if record.env_reference is None and record.is_fit and not record.env_mark:
            raise InputError(
                f"This run was fitted to {record.env}, and has no environment. Name one with "
                "--env, or judge it from a log with `gumption estimate`."
            )
        if record.env_reference is None:
            raise InputError(
                f"{record.env} was given from Python in a form that cannot be stored. Give it "
                "again: --env file.py:Name, or env=... in Python."
            )
        if folder and source_inside(record.env_reference, folder):
            raise InputError(
                f"This run names code inside its own folder ({record.env_reference}), which is "
                "never imported unasked. If you trust it, name it with --env."
            )
    try:
        recipe = find_recipe(record.env_reference if env is None else env, given, limit)
        among_its_own = set(recipe.name.split(" + ")) <= set(record.env.split(" + "))
        same_name = among_its_own and not recipe.is_instance
    except InputError as error:
        hint = " If the run's environment has moved, give it with --env." if env is None else ""
        raise InputError(f"{error}{hint}") from None
    if env is not None and not same_name:
        return recipe.seen_as(record.spec)
    missing = [key for key in record.env_args if key not in given]
    if missing and not recipe.takes_stored_arguments:
        raise InputError(
            f"{recipe.name} is a function, and a run folder may not choose a function's arguments. "
            "Give them again: "
            + " ".join(f"--env-arg {key}={record.env_args[key]!r}" for key in missing)
        )
    return replace(recipe, arguments=record.env_args | given).seen_as(record.spec)


def source_inside(reference: str, folder: Path) -> bool:
    """Whether importing this reference would run code from within the folder."""
    if "\n" in reference:
        return any(source_inside(line, folder) for line in reference.split("\n"))
    sources = []
    if Path(reference).is_absolute() and not split_file_reference(reference):
        return False  # a table or a drawing is data
    if file := split_file_reference(reference):
        sources = [file[0]]
    elif package := reference.rpartition(":")[0].partition(".")[0]:
        found = importlib.util.find_spec(package)
        places = [found.origin, *(found.submodule_search_locations or [])] if found else []
        sources = [Path(place).resolve() for place in places if place and Path(place).exists()]
    home = folder.resolve()
    while any((home.parent / name).exists() for name in (SEEDS, SEARCH)) and home != home.parent:
        home = home.parent  # a run came with all that is around it
    # A package can also hold the folder, and reach into it by a dotted name.
    module = Path(*reference.rpartition(":")[0].split(".")[1:]) if not file else Path()
    return any((source / module).is_relative_to(home) for source in sources)
