"""Finds the user's own code from `file.py:Name`, and writes such a reference for it."""

import hashlib
import importlib.util
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from gumption.core.errors import InputError, suggest


def split_file_reference(reference: str) -> tuple[Path, str] | None:
    """The file and the name, or None if this is not a reference to a file."""
    if reference.endswith(".py"):
        raise InputError(f"Say which class or function to use, as in {reference}:Name.")
    file, _, name = reference.rpartition(":")
    return (Path(file).expanduser().resolve(), name) if file.endswith(".py") else None


def load_from_file(path: Path, name: str) -> Any:
    module = _import_file(path)
    if not hasattr(module, name):
        own = [
            key
            for key, value in vars(module).items()
            if getattr(value, "__module__", None) == module.__name__
        ]
        raise InputError(f"{path} defines no {name!r}. {suggest(name, own)}")
    return getattr(module, name)


def reference_to(thing: Any) -> str | None:
    """How another process can find a class or function, or None if it cannot.

    The running script does not count: importing it again would run it again.
    """
    if not (inspect.isclass(thing) or inspect.isfunction(thing)):
        return None
    module, name = sys.modules.get(thing.__module__), thing.__name__
    file = getattr(module, "__file__", None)
    if not file or thing.__module__ == "__main__" or getattr(module, name, None) is not thing:
        return None
    in_package = getattr(module, "__package__", None)
    return f"{thing.__module__ if in_package else Path(file).resolve()}:{name}"


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    # Named by path and content, so that a file edited since its last import is read again.
    digest = hashlib.sha256(bytes(path) + path.read_bytes()).hexdigest()[:12]
    name = f"_gumption_user_{digest}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # so that it can import its neighbours
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
