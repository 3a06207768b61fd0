"""What compiling costs a process, in time and in memory, and how that is kept low."""

import contextlib
import ctypes
import functools
import os
import platform

import jax
import numpy as np
import platformdirs
from jax.experimental.compilation_cache import compilation_cache
from jax.interpreters import mlir
from jaxtyping import Array

from gumption.core.gpu import may_have_gpu

CACHE_BYTES = 64 << 20
"""Several hundred programs. JAX looks at every one whenever it adds another."""


@functools.cache
def configure_jax() -> None:
    # Handing a small network's work to another thread takes longer than doing it.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    # Or a GPU's products keep three digits, and a policy would act otherwise on a CPU.
    if may_have_gpu() and jax.config.values["jax_default_matmul_precision"] is None:
        jax.config.update("jax_default_matmul_precision", "float32")
    _use_compilation_cache()


def allow_sharded_keys() -> None:
    """XLA 0.10 cannot partition the operation that Philox keys use, so it is spelled out."""
    mlir.register_lowering(jax.lax.mulhi_p, mlir.lower_fun(high_half, multiple_results=False))


def high_half(x: Array, y: Array) -> Array:
    """Of the product of two integers, in twice their width."""
    unsigned = np.dtype(f"u{x.dtype.itemsize}").type
    bits, a, b = unsigned(4 * x.dtype.itemsize), x.astype(unsigned), y.astype(unsigned)
    low = unsigned((1 << int(bits)) - 1)
    middle = (a >> bits) * (b & low) + ((a & low) * (b & low) >> bits)
    carried = (a & low) * (b >> bits) + (middle & low)
    high = (a >> bits) * (b >> bits) + (middle >> bits) + (carried >> bits)
    return (high - (x < 0) * b - (y < 0) * a).astype(x.dtype)


def release_freed_memory() -> None:
    """glibc keeps hundreds of megabytes that have been freed, unless it is asked."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _use_compilation_cache() -> None:
    """Keep every program, in JAX's own cache folder if one is set and in ours if not."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("gumption") / "compiled"
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            return  # without a home, every run compiles
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    compilation_cache.reset_cache()  # JAX looks at these settings only once
