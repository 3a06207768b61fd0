"""On a machine with a GPU, which work is better left on the CPU."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax

if TYPE_CHECKING:
    from gumption.run.folder import Record

LARGE = 256
"""Lanes, or units in a layer. With fewer, starting each operation on a GPU is most of its cost."""
ON_THE_CPU = (
    "So small a network learns sooner on the CPU; JAX_PLATFORMS=cuda,cpu puts it on the GPU."
)


def spare_cpu() -> Any:
    """None if JAX uses the CPU anyway, or if the user has said what it is to use."""
    if jax.config.values["jax_platforms"] or jax.default_backend() == "cpu":
        return None
    return jax.local_devices(backend="cpu")[0]


def is_small(record: "Record") -> bool:
    settings = record.settings
    if record.is_text or record.is_game or record.is_fit or record.spec.has_images:
        return False
    if record.devices * record.hosts > 1 or "model_hidden" in settings:
        return False
    return max(settings["num_envs"], *settings.get("hidden", ()), 1) < LARGE


@contextlib.contextmanager
def placed(record: "Record") -> Iterator[tuple["Record", list[str]]]:
    """Runs its block where the run belongs. Gives a record that says where, and any note."""
    if cpu := is_small(record) and spare_cpu():
        with jax.default_device(cpu):
            yield replace(record, processor="cpu"), [ON_THE_CPU]
    else:
        yield replace(record, processor=jax.default_backend()), []
