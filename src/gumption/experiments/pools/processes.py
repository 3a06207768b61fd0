"""Jobs on local processes, each of which has cores and a device of its own."""

import queue
from typing import Any

import jax
import numpy as np

from gumption.core.system.processes import Child, HungUp
from gumption.core.system.resources import allowed_cores, core_count
from gumption.core.usercode.references import pack
from gumption.experiments.pools.base import (
    POLL_SECONDS,
    Job,
    JobListener,
    JobOutcome,
    Lost,
    Pool,
    deliver,
)

SECONDS_TO_SAVE = 120


class Processes(Pool):
    """A process serves job after job, and so pays for its imports once."""

    def __init__(
        self, slots: int, cores: list[int] | None = None, patience: float = SECONDS_TO_SAVE
    ) -> None:
        """When the pool closes, a running job has `patience` seconds to save itself."""
        super().__init__()
        self.slots, cores, self._patience = slots, cores or allowed_cores(), patience
        self.where = f"{slots} at a time, on {core_count()} cores"
        if (devices := jax.local_device_count()) > 1:
            self.where += f" and {min(devices, slots)} devices"
        shares = np.array_split(cores, slots) if slots <= len(cores) else [np.array(cores)] * slots
        self._cores = [share.tolist() for share in shares]
        self._children: dict[int, Child] = {}
        self._jobs: dict[int, Job] = {}
        self._messages = queue.SimpleQueue[tuple[int, Any]]()
        self.callback(self._close)

    @property
    def has_news(self) -> bool:
        return not self._messages.empty()

    def start(self, job: Job) -> None:
        slot = next(slot for slot in range(self.slots) if slot not in self._jobs)
        if slot not in self._children:
            self._children[slot] = Child(
                "gumption.experiments.pools.serving", slot, cores=self._cores[slot]
            )
            self._children[slot].listen(lambda message: self._messages.put((slot, message)))
        self._children[slot].send(pack(job))
        self._jobs[slot] = job

    def poll(self, listener: JobListener) -> JobOutcome | None:
        try:
            slot, message = self._messages.get(timeout=POLL_SECONDS)
        except queue.Empty:
            return None
        child = self._children[slot]
        if isinstance(message, list):
            child.send(deliver(self._jobs[slot], message, listener))
            return None
        if isinstance(message, HungUp):
            self._children.pop(slot).close()
            message = Lost(f"exit status {child.process.returncode}")
        return (self._jobs.pop(slot), message) if slot in self._jobs else None

    def _close(self) -> None:
        for slot, child in self._children.items():
            if slot in self._jobs:
                child.request_stop()
            else:
                child.hang_up()
        for slot, child in self._children.items():
            child.close(self._patience if slot in self._jobs else min(2, self._patience))
