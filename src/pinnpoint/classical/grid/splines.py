"""B-splines along one axis, and their action on tensor grids."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

# Below this many entries a dense matrix is quicker to build and to apply than a sparse one.
_SMALL_MATRIX = 6000

Matrix = Any  # a NumPy array or a SciPy sparse array


@dataclass(frozen=True, eq=False)
class Nodes:
    """Positions along an axis. The cell settles which side of a cut each belongs to."""

    x: np.ndarray
    cell: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Basis:
    """The few functions that are not zero at each of n nodes."""

    index: np.ndarray  # (n, width)
    values: np.ndarray  # (n, width)
    size: int  # functions in all

    @functools.cached_property
    def matrix(self) -> Matrix:
        """(n, size): from coefficients to values."""
        return rowwise(self.index, self.values, self.size)

    @functools.cached_property
    def transposed(self) -> Matrix:
        return self.matrix.T

    def weighted(self, weights: np.ndarray) -> Basis:
        return Basis(self.index, self.values * weights[:, None], self.size)


def rowwise(index: np.ndarray, values: np.ndarray, size: int) -> Matrix:
    """The matrix with `values[i]` in the columns `index[i]` of row i."""
    count, width = index.shape
    if count * size <= _SMALL_MATRIX:
        flat = (index + size * np.arange(count)[:, None]).ravel()
        return np.bincount(flat, values.ravel(), count * size).reshape(count, size)
    starts = np.arange(0, count * width + 1, width)
    return sparse.csr_array((values.ravel(), index.ravel(), starts), shape=(count, size))


def along_axes(matrices: Sequence[Matrix], array: np.ndarray) -> np.ndarray:
    """The array with one matrix applied along each of its leading axes."""
    for axis, matrix in enumerate(matrices):
        moved = array.swapaxes(0, axis)
        product = matrix @ moved.reshape(len(moved), -1)
        array = product.reshape(-1, *moved.shape[1:]).swapaxes(0, axis)
    return array


@functools.cache
def gauss_rule(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on (0, 1)."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


@dataclass(frozen=True, eq=False)
class Axis:
    """Cells along one coordinate, in segments. Splines are smooth in a segment, and free to jump between."""

    edges: np.ndarray  # (cells + 1,)
    starts: np.ndarray  # (segments + 1,): the first cell of each segment, then the number of cells

    @functools.cached_property
    def widths(self) -> np.ndarray:
        return np.diff(self.edges)

    @functools.cached_property
    def segment(self) -> np.ndarray:
        """(cells,)"""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def size(self, degree: int) -> int:
        return len(self.widths) + degree * (len(self.starts) - 1)

    def gauss(self, count: int) -> Nodes:
        """`count` nodes in every cell, with weights that add up to one over the axis."""
        nodes, weights = gauss_rule(count)
        x = self.edges[:-1, None] + self.widths[:, None] * nodes
        shares = self.widths[:, None] * weights / self.widths.sum()
        return Nodes(x.ravel(), np.repeat(np.arange(len(self.widths)), count), shares.ravel())

    def located(self, x: np.ndarray, segment: np.ndarray | None = None) -> Nodes:
        cell = np.searchsorted(self.edges[1:-1], x)
        if segment is not None:
            cell = np.clip(cell, self.starts[segment], self.starts[segment + 1] - 1)
        return Nodes(x, cell, np.ones(len(x)))

    def basis(self, degree: int, nodes: Nodes, derivative: int = 0) -> Basis:
        """The B-splines, or a derivative of them, by the recurrence of Cox and de Boor."""
        segment = self.segment[nodes.cell]
        index = (nodes.cell + degree * segment)[:, None] + np.arange(degree + 1)
        near = nodes.cell + np.arange(1 - degree, degree + 1)[:, None]
        knots = self.edges[np.minimum(np.maximum(near, self.starts[segment]), self.starts[segment + 1])]
        values = np.full((1, len(nodes.x)), float(derivative <= degree))
        for k in range(1, degree + 1):
            left, right = knots[degree - k : degree], knots[degree : degree + k]
            share = values / (right - left)
            falling, rising = (-k, k) if k > degree - derivative else (right - nodes.x, nodes.x - left)
            values = np.zeros((k + 1, len(nodes.x)))
            values[:-1] = share * falling
            values[1:] += share * rising
        return Basis(index, values.T, self.size(degree))

    def joined(self, basis: Basis, degree: int, periodic: bool) -> Basis:
        """The continuous splines: the two that meet at each cut, or at the seam, become one."""
        index = basis.index - (basis.index[:, :1] >= self.starts[1:-1] + degree * self._cuts).sum(1)[:, None]
        size = basis.size - len(self._cuts) - periodic
        return Basis(index % size, basis.values, size)

    @property
    def _cuts(self) -> np.ndarray:
        return np.arange(1, len(self.starts) - 1)

    def centres(self, degree: int) -> np.ndarray:
        """Where each B-spline is, counted in cells."""
        counts = np.diff(self.starts) + degree
        shift = degree * np.repeat(np.arange(len(counts)), counts)
        return np.arange(self.size(degree)) - shift + (1 - degree) / 2
