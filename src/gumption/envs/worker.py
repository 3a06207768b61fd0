"""A process that steps some lanes. It never imports JAX, and ends when its parent does.

It is started as a fresh interpreter on this module, not through `multiprocessing`, which would
run the user's script again in every worker.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle

from gumption.core.errors import GumptionError
from gumption.core.spec import Spec
from gumption.envs.lanes import LocalLanes


class Worker:
    """The parent's end. Every `send`, and the start itself, is answered by one `receive`."""

    def __init__(self, make: Callable[[], Any], spec: Spec, lanes: Sequence[int]) -> None:
        self.lanes = lanes
        recipe = cloudpickle.dumps((make, spec, lanes))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as worker; worker.serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the parent, which saves and then closes us
        )
        assert self._process.stdin is not None and self._process.stdout is not None
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self.send(recipe)

    def send(self, message: Any) -> None:
        with contextlib.suppress(BrokenPipeError):  # `receive` says what became of it
            self._requests.write(pickle.dumps(message))
            self._requests.flush()

    def receive(self) -> Any:
        try:
            reply = pickle.load(self._replies)
        except (EOFError, pickle.UnpicklingError):
            raise GumptionError(
                f"The worker for lanes {self.lanes[0]} to {self.lanes[-1]} (process "
                f"{self._process.pid}) died with exit status {self._process.wait()}. "
                "The environment probably crashed; --workers 0 runs it in the main process."
            ) from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()
        self._replies.close()
        try:
            self._process.wait(timeout=2)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def serve() -> None:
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
