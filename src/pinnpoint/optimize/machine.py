"""The hardware that training runs on: the CPU's cores, or a JAX device for the large products."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from pinnpoint.errors import ProblemError
from pinnpoint.optimize.blocks import Product

T = TypeVar("T")
_MOST_THREADS = 8  # each holds a Gram matrix, and the work between products is not parallel


def _own_product(matrix: np.ndarray) -> np.ndarray:
    return matrix @ matrix.T  # NumPy sees the transpose, and calls BLAS's symmetric kernel


@dataclass(frozen=True)
class Machine:
    product: Product = _own_product
    pool: ThreadPoolExecutor | None = None
    threads: int = 1

    def total(self, function: Callable[[T], np.ndarray], items: Sequence[T], large: bool) -> np.ndarray:
        """The sum of function(item), added in order, so that it is the same on any number of cores."""

        def quietly(item: T) -> np.ndarray:
            with np.errstate(all="ignore"):
                return function(item)

        result = None
        for start in range(0, len(items), 4 * self.threads):  # in rounds, to bound the memory held
            for part in (self.pool.map if self.pool and large else map)(
                quietly, items[start : start + 4 * self.threads]
            ):
                with np.errstate(all="ignore"):
                    result = part if result is None else np.add(result, part, out=result)
        assert result is not None
        return result


@contextlib.contextmanager
def open_machine(device: str = "cpu") -> Iterator[Machine]:
    """BLAS is held to one thread meanwhile: on matrices this small, whole blocks share out better."""
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the limit reaches it)
    from threadpoolctl import threadpool_limits

    # Freeing one large array teaches glibc to keep smaller ones on its heap. Otherwise each
    # temporary is mapped and faulted in afresh, which doubles the time of a pass.
    np.empty(31 << 20, dtype=np.uint8)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(cores, _MOST_THREADS)
    product = _own_product if device == "cpu" else _device_product(device)
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        yield Machine(product, pool if threads > 1 else None, threads)


def _device_product(name: str) -> Product:
    """`name` is a JAX platform with an optional index: "gpu", "cuda:1", or "cpu:0" for JAX's own CPU."""
    import jax

    platform, _, index = name.partition(":")
    try:
        device = jax.devices(platform)[int(index or 0)]
    except (RuntimeError, IndexError, ValueError):
        found = ", ".join(sorted({f"{device.platform}:{device.id}" for device in jax.devices()}))
        raise ProblemError(f'device: JAX finds no "{name}" here, only {found}. Use "cpu".') from None
    square = jax.jit(lambda matrix: matrix @ matrix.T)

    def product(matrix: np.ndarray) -> np.ndarray:
        padded = np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % 256)])  # few shapes, so few compilations
        with jax.enable_x64(True):
            return np.array(square(jax.device_put(padded, device)))

    return product
