"""A child process that talks in pickles, and ends when its parent does.

It is a fresh interpreter on one of our modules, not a `multiprocessing` child, which would run
the user's script again.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from typing import Any, BinaryIO

from gumption.core.errors import GumptionError


class Channel:
    def __init__(self, incoming: Any, outgoing: Any) -> None:
        self._incoming: BinaryIO = incoming
        self._outgoing: BinaryIO = outgoing

    def send(self, message: Any) -> None:
        with contextlib.suppress(BrokenPipeError):  # the next `receive` finds the other end gone
            self._outgoing.write(pickle.dumps(message))
            self._outgoing.flush()

    def receive(self) -> Any:
        """Raises EOFError if the other end has gone."""
        try:
            return pickle.load(self._incoming)
        except pickle.UnpicklingError:
            raise EOFError from None

    def fileno(self) -> int:
        return self._incoming.fileno()

    def hang_up(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._outgoing.close()
        self._incoming.close()


class Child(Channel):
    """Runs `serve(parent, *arguments)` in `module`."""

    def __init__(self, module: str, *arguments: object, cores: list[int] | None = None) -> None:
        code = f"import {module}; {module}.serve(*{(os.getpid(), *arguments)})"
        if cores and hasattr(os, "sched_setaffinity"):  # before any import starts its threads
            code = f"import os; os.sched_setaffinity(0, {cores}); {code}"
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", code],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is for the parent, which saves and then closes us
        )
        super().__init__(self.process.stdout, self.process.stdin)

    def close(self, patience: float = 2) -> None:
        self.hang_up()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout=patience)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)  # with whatever its environments started
        self.process.wait()


@contextlib.contextmanager
def channel_to(parent: int) -> Iterator[Channel]:
    """The child's end. It is left quietly once the parent closes its own."""
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    channel = Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    # An environment may print or read, and must not reach the pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    with contextlib.suppress(EOFError):
        yield channel
    channel.hang_up()


def portable(error: Exception) -> Exception:
    """The error as another process can raise it, with this side's traceback attached."""
    if isinstance(error, GumptionError):
        return error
    trace = "".join(traceback.format_exception(error))
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(repr(error))
    copy.add_note(f"\nIn a worker process:\n{trace}")
    return copy


def usable_cores() -> list[int]:
    pinnable = hasattr(os, "sched_getaffinity")
    return sorted(os.sched_getaffinity(0) if pinnable else range(os.cpu_count() or 1))


def _end_with(parent: int) -> None:
    """For when the parent is killed while a step hangs, and so its closed pipe goes unread."""
    while os.getppid() == parent:
        time.sleep(0.5)
    time.sleep(2)  # for an orderly close
    os.killpg(0, signal.SIGKILL)
