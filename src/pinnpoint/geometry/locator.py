"""Finding the cell of a mesh that holds a point."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from pinnpoint.geometry.base import Mesh
from pinnpoint.geometry.bins import Bins, best_of_each
from pinnpoint.geometry.box import rounding
from pinnpoint.geometry.simplices import boundary_facets

# A point outside the mesh is given the best of the cells behind this many nearby boundary facets.
NEIGHBOURS = 16
POINTS_AT_ONCE = 20_000


class Locator:
    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh
        corners = mesh.points[mesh.cells]
        self._origin = np.ascontiguousarray(corners[:, 0])
        self._inverse = np.linalg.inv(corners[:, 1:] - corners[:, :1])
        gradients = np.concatenate([-self._inverse.sum(axis=2, keepdims=True), self._inverse], axis=2)
        self._heights = 1 / np.linalg.norm(gradients, axis=1)
        slack = rounding(np.array([mesh.points.min(axis=0), mesh.points.max(axis=0)]))
        self._slack = float(np.linalg.norm(slack))
        self._bins = Bins(corners.min(axis=1) - slack, corners.max(axis=1) + slack)

    def holding(self, points: np.ndarray) -> np.ndarray:
        """The cell that holds each point within rounding, or -1."""
        found = np.full(len(points), -1)
        for point, cell in self._bins.pairs(points):
            depth = self._depth(points[point], cell)
            best = best_of_each(point, depth)
            best = best[depth[best] >= -self._slack]
            found[point[best]] = cell[best]
        return found

    def find(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's cell (n,) and barycentric coordinates (n, dimension + 1).

        A point outside gets the nearest cell, and coordinates that extrapolate from it.
        """
        cell = self.holding(points)
        outside = np.flatnonzero(cell < 0)
        for first in range(0, len(outside), POINTS_AT_ONCE):
            rows = outside[first : first + POINTS_AT_ONCE]
            cell[rows] = self._nearest(points[rows])
        return cell, self._barycentric(points, cell)

    def _barycentric(self, points: np.ndarray, cell: np.ndarray) -> np.ndarray:
        rest = np.einsum("ni,nij->nj", points - self._origin[cell], self._inverse[cell])
        return np.column_stack([1 - np.einsum("nj->n", rest), rest])

    def _depth(self, points: np.ndarray, cell: np.ndarray) -> np.ndarray:
        """The distance from the nearest plane of the cell's facets; negative outside."""
        return np.minimum.reduce(list((self._barycentric(points, cell) * self._heights[cell]).T))

    @cached_property
    def _rim(self) -> tuple[Any, np.ndarray]:
        from scipy.spatial import KDTree

        facets, cell = boundary_facets(self._mesh.cells)
        return KDTree(self._mesh.points[facets].mean(axis=1)), cell

    def _nearest(self, points: np.ndarray) -> np.ndarray:
        tree, behind = self._rim
        count = min(NEIGHBOURS, len(behind))
        cell = behind[tree.query(points, k=count)[1]].ravel()
        repeated = np.repeat(points, count, axis=0)
        depth = self._depth(repeated, cell).reshape(-1, count)
        return cell.reshape(-1, count)[np.arange(len(points)), depth.argmax(axis=1)]
