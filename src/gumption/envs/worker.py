"""A process that steps some lanes. It never imports JAX, and ends when its parent does.

It is started as a fresh interpreter on this module, not through `multiprocessing`, which would
run the user's script again in every worker.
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
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle

from gumption.core.errors import GumptionError
from gumption.core.spec import Spec
from gumption.envs.lanes import LocalLanes
from gumption.envs.watchdog import Hung


class Worker:
    """The parent's end. Every `send`, and the start itself, is answered by one `receive`."""

    def __init__(self, make: Callable[[], Any], spec: Spec, lanes: Sequence[int]) -> None:
        self.lanes = lanes
        recipe = cloudpickle.dumps((make, spec, lanes))
        self._process = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-c",
                f"import {__name__} as worker; worker.serve({os.getpid()})",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the parent, which saves and then closes us
        )
        assert self._process.stdin is not None and self._process.stdout is not None
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self.send(recipe)

    def __str__(self) -> str:
        lanes = f"lanes {self.lanes[0]} to {self.lanes[-1]}"
        return f"The worker for {lanes} (process {self._process.pid})"

    def send(self, message: Any) -> None:
        with contextlib.suppress(BrokenPipeError):  # `receive` says what became of it
            self._requests.write(pickle.dumps(message))
            self._requests.flush()

    def receive(self) -> Any:
        try:
            reply = pickle.load(self._replies)
        except Hung as hung:
            hung.culprit = str(self)
            raise
        except (EOFError, pickle.UnpicklingError):
            raise GumptionError(
                f"{self} died with exit status {self._process.wait()}. "
                "The environment probably crashed; --workers 0 runs it in the main process."
            ) from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()
        self._replies.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=2)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)  # with whatever its environments started
        self._process.wait()


def serve(parent: int) -> None:
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # The environment may print or read, and must not reach the pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    envs: LocalLanes | None = None
    with contextlib.suppress(EOFError, BrokenPipeError), replies:
        while True:
            message = pickle.load(requests)
            try:
                if envs is None:
                    envs, reply = _build(message), None
                else:
                    reply = getattr(envs, message[0])(*message[1:])
            except Exception as error:
                reply = _portable(error)
            replies.write(pickle.dumps(reply))
            replies.flush()
    if envs is not None:
        envs.close()


def _end_with(parent: int) -> None:
    """For when the parent is killed while a step hangs, and so its closed pipe goes unread."""
    while os.getppid() == parent:
        time.sleep(0.5)
    time.sleep(2)  # for an orderly close
    os.killpg(0, signal.SIGKILL)


def _build(recipe: bytes) -> LocalLanes:
    make, spec, lanes = pickle.loads(recipe)
    envs = LocalLanes(make, spec, len(lanes))
    for lane in lanes:
        envs.open(lane)
    return envs


def _portable(error: Exception) -> Exception:
    """The error as the parent can raise it, with this side's traceback attached."""
    if isinstance(error, GumptionError):
        return error
    trace = "".join(traceback.format_exception(error))
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(repr(error))
    copy.add_note(f"\nIn a worker process:\n{trace}")
    return copy
