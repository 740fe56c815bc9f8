"""The Radau IIA rule: a polynomial in time through a step's start and its stages."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre


@dataclass(frozen=True, eq=False)
class Radau:
    """L-stable, and of order 2 * stages - 1. Times are shares of the step."""

    nodes: np.ndarray  # (stages,); the last is 1

    @property
    def stages(self) -> int:
        return len(self.nodes)

    @functools.cached_property
    def _lagrange(self) -> np.ndarray:
        return np.linalg.inv(legendre.legvander(2 * np.append(0, self.nodes) - 1, self.stages))

    def interpolation(self, shares: np.ndarray, derivative: int = 0) -> np.ndarray:
        """(n, stages + 1): from the values at the start and the stages to those at the shares."""
        series = legendre.legder(self._lagrange, derivative, scl=2) if derivative else self._lagrange
        return legendre.legvander(2 * shares - 1, len(series) - 1) @ series

    @functools.cached_property
    def slopes(self) -> np.ndarray:
        """(stages, stages): from the changes since the start to the derivatives at the stages."""
        return self.interpolation(self.nodes, 1)[:, 1:]

    @functools.cached_property
    def backward(self) -> np.ndarray:
        """(stages,): from the stages alone to the start. Missing the true start measures the step's error."""
        powers = np.vander(self.nodes, increasing=True)
        return np.linalg.inv(powers)[0]

    @functools.cached_property
    def modes(self) -> list[tuple[complex, np.ndarray, np.ndarray]]:
        """Rates, left and right vectors that decouple the stages. One of a conjugate pair stands for both."""
        rates, right = np.linalg.eig(self.slopes)
        triples = zip(rates, np.linalg.inv(right), right.T, strict=True)
        return [(r, a, 2 * b) if r.imag else (r.real, a.real, b.real) for r, a, b in triples if r.imag >= 0]


@functools.cache
def radau(stages: int) -> Radau:
    series = np.zeros(stages + 1)
    series[-2:] = -1, 1
    return Radau(np.append((np.sort(legendre.legroots(series).real)[:-1] + 1) / 2, 1.0))
