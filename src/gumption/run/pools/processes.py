"""Jobs on local processes, each of which has cores and a device of its own."""

import select

import jax
import numpy as np

from gumption.core.processes import Child, usable_cores
from gumption.core.references import pack
from gumption.run.pools.base import SECONDS_BETWEEN_NEWS, Ending, Hear, Job, Lost, Pool, pass_on

SECONDS_TO_SAVE = 120


class Processes(Pool):
    """A process serves job after job, and so pays for its imports once."""

    def __init__(self, slots: int) -> None:
        super().__init__()
        self.slots, cores = slots, usable_cores()
        self.where = f"{slots} at a time, on {len(cores)} cores"
        if (devices := jax.local_device_count()) > 1:
            self.where += f" and {min(devices, slots)} devices"
        shares = np.array_split(cores, slots) if slots <= len(cores) else [np.array(cores)] * slots
        self._cores = [share.tolist() for share in shares]
        self._children: dict[int, Child] = {}
        self._jobs: dict[int, Job] = {}
        self.callback(self._close)

    def start(self, job: Job) -> None:
        slot = next(slot for slot in range(self.slots) if slot not in self._jobs)
        if slot not in self._children:
            self._children[slot] = Child(
                "gumption.run.pools.serving", slot, cores=self._cores[slot]
            )
        self._children[slot].send(pack(job))
        self._jobs[slot] = job

    def poll(self, hear: Hear) -> Ending | None:
        # A child waits for the answer to each message, so none can lie unseen in a buffer.
        slots = {self._children[slot]: slot for slot in self._jobs}
        for child in select.select(list(slots), [], [], SECONDS_BETWEEN_NEWS)[0]:
            slot = slots[child]
            try:
                message = child.receive()
            except EOFError:
                self._children.pop(slot).close()
                message = Lost(f"exit status {child.process.returncode}")
            if not isinstance(message, list):
                return self._jobs.pop(slot), message
            child.send(pass_on(self._jobs[slot], message, hear))
        return None

    def _close(self) -> None:
        for child in self._children.values():
            child.hang_up()
        for slot in self._jobs:
            self._children[slot].process.terminate()
        for slot, child in self._children.items():
            child.close(SECONDS_TO_SAVE if slot in self._jobs else 2)
