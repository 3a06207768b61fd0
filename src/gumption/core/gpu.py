"""What must be asked of a GPU before JAX first uses it. Whatever the user has set stands."""

import importlib.util
import os


def may_have_gpu() -> bool:
    return importlib.util.find_spec("jax_plugins") is not None


def prepare_gpu() -> None:
    if not may_have_gpu():
        return
    # Or seeds could not share a card.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # Or the order of sums varies, and no run could be repeated or resumed exactly.
    if "xla_gpu_deterministic_ops" not in (flags := os.environ.get("XLA_FLAGS", "")):
        os.environ["XLA_FLAGS"] = f"{flags} --xla_gpu_deterministic_ops=true".strip()
