"""Finds the user's own code from `file.py:Name`, and writes such a reference for it."""

import ast
import hashlib
import importlib.util
import inspect
import os
import pickle
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from gumption.core.errors import InputError, suggest

_imported: dict[str, tuple[Path, bytes]] = {}
"""By the name of its module."""
_sent: dict[Path, bytes] = {}
"""Files that came from another process."""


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


def source_of(path: Path) -> bytes:
    if path not in _sent and not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    return _sent[path] if path in _sent else path.read_bytes()


def digest(source: bytes) -> str:
    """Comments and layout do not change it."""
    return hashlib.sha256(ast.dump(ast.parse(source)).encode()).hexdigest()[:16]


def code_mark(thing: Any) -> str:
    """The digest of the file that defines a class or function, if one does."""
    try:
        return digest(source_of(Path(inspect.getfile(thing))))
    except (OSError, TypeError, ValueError, SyntaxError):
        return ""


def pack(thing: Any) -> bytes:
    """For `unpack` in another process, with the text of any file.py that it refers to.

    So a file that is missing there, or has been edited since, makes no difference.
    """
    import cloudpickle

    content = cloudpickle.dumps(thing)
    files = [
        (path, source, name.encode() in content)
        for name, (path, source) in _imported.items()
        if name.encode() in content or os.fsencode(path.name) in content
    ]
    return pickle.dumps((files, content))


def unpack(packed: bytes) -> Any:
    files, content = pickle.loads(packed)
    for path, source, is_needed in files:
        _sent[path] = source
        if is_needed:
            _import_file(path)
    return pickle.loads(content)


def _import_file(path: Path) -> ModuleType:
    source = source_of(path)
    # Named by path and content, so that a file edited since its last import is read again.
    name = f"_gumption_user_{hashlib.sha256(bytes(path) + source).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # so that it can import its neighbours
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(sys.modules[name]))
        except BaseException:
            del sys.modules[name]
            raise
    _imported.pop(name, None)  # so that the latest version of a file comes last
    _imported[name] = path, source
    return sys.modules[name]
