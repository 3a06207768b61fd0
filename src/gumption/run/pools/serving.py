"""What one process of a local pool does."""

import contextlib
import os
from functools import partial
from typing import Any

from gumption.core.processes import channel_to
from gumption.core.references import unpack


def serve(parent: int, slot: int, cores: list[int]) -> None:
    # Before any thread starts. XLA sizes its pool by this, and small networks gain by a third.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)
    with channel_to(parent) as channel:
        import jax

        from gumption.run.compilation import configure_jax
        from gumption.run.pools.base import attempt_elsewhere

        def tell(news: list[Any]) -> bool:
            channel.send(news)
            with contextlib.suppress(EOFError):
                return bool(channel.receive())
            return False

        configure_jax()
        devices = jax.local_devices()
        with jax.default_device(devices[slot % len(devices)]):
            while True:
                channel.send(attempt_elsewhere(partial(unpack, channel.receive()), None, tell))
