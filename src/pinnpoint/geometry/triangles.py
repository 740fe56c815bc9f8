"""Exact questions about a closed surface of triangles: what is inside, and what is nearest."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from pinnpoint.geometry.bins import Bins, best_of_each
from pinnpoint.geometry.primitives import cross

# Rays run along this direction, so that they graze no face or edge of a part drawn along the axes.
RAY = np.array([0.0137, 0.0291, 1.0])


class Triangles:
    """Triangles given by their `corners` (n, 3, 3). A point within `slack` of one is on it."""

    def __init__(self, corners: np.ndarray, slack: float) -> None:
        self.corners, self._slack = corners, slack

    @cached_property
    def _from_above(self) -> tuple[np.ndarray, Bins]:
        shadows = _along_ray(self.corners)
        return shadows, Bins(shadows.min(axis=1) - self._slack, shadows.max(axis=1) + self._slack)

    @cached_property
    def _boxes(self) -> Bins:
        return Bins(self.corners.min(axis=1) - self._slack, self.corners.max(axis=1) + self._slack)

    def crossings(self, points: np.ndarray) -> np.ndarray:
        """How often a ray from each point crosses the surface; odd inside."""
        shadows, bins = self._from_above
        flat, counts = _along_ray(points), np.zeros(len(points), dtype=int)
        for point, triangle in bins.pairs(flat):
            # Two neighbours get opposite weights for their common edge, so a ray never slips between them.
            a, b, c = (shadows[triangle, k] - flat[point] for k in range(3))
            wa, wb, wc = cross(b, c), cross(c, a), cross(a, b)
            hit = np.flatnonzero(((wa >= 0) == (wb >= 0)) & ((wb >= 0) == (wc >= 0)))
            weights = np.column_stack([wa[hit], wb[hit], wc[hit]])
            heights = self.corners[triangle[hit], :, 2] - points[point[hit], 2:]
            above = np.sum(weights * heights, axis=1) * np.sign(weights.sum(axis=1)) > 0
            counts += np.bincount(point[hit[above]], minlength=len(points))
        return counts

    def touches(self, points: np.ndarray) -> np.ndarray:
        found = np.zeros(len(points), dtype=bool)
        for point, triangle in self._boxes.pairs(points):
            gap = np.linalg.norm(closest(points[point], self.corners[triangle]) - points[point], axis=1)
            found[point[gap <= self._slack]] = True
        return found

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.corners.mean(axis=1))

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest point of the surface, and its triangle. Meant for points near the surface."""
        triangle = self._tree.query(points)[1]
        feet = closest(points, self.corners[triangle])
        gap = np.linalg.norm(feet - points, axis=1)
        # Long triangles have far centres, so search boxes of growing reach until each answer is certain.
        waiting, reach = np.flatnonzero(gap > 0), self._slack
        while len(waiting):
            boxes = Bins(self.corners.min(axis=1) - reach, self.corners.max(axis=1) + reach)
            for row, candidate in boxes.pairs(points[waiting]):
                point = waiting[row]
                foot = closest(points[point], self.corners[candidate])
                apart = np.linalg.norm(foot - points[point], axis=1)
                best = best_of_each(point, -apart)
                best = best[apart[best] < gap[point[best]]]
                feet[point[best]], triangle[point[best]], gap[point[best]] = (
                    foot[best],
                    candidate[best],
                    apart[best],
                )
            waiting, reach = waiting[gap[waiting] > reach], 10 * reach
        return feet, triangle


def _along_ray(points: np.ndarray) -> np.ndarray:
    return points[..., :2] - points[..., 2:] * RAY[:2]


def closest(points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The point of each triangle that is nearest to its own point."""
    tiny = np.finfo(float).tiny
    sides, offsets = np.roll(corners, -1, axis=1) - corners, points[:, None] - corners
    along = np.einsum("nki,nki->nk", offsets, sides) / np.maximum(
        np.einsum("nki,nki->nk", sides, sides), tiny
    )
    away = offsets - np.clip(along, 0, 1)[..., None] * sides
    away = away[np.arange(len(points)), np.einsum("nki,nki->nk", away, away).argmin(axis=1)]
    normal = np.cross(sides[:, 0], sides[:, 1])
    normal /= np.maximum(np.linalg.norm(normal, axis=1, keepdims=True), tiny)
    over = np.all(np.einsum("nki,ni->nk", np.cross(sides, offsets), normal) > 0, axis=1)
    height = np.einsum("ni,ni->n", offsets[:, 0], normal)
    return points - np.where(over[:, None], height[:, None] * normal, away)
