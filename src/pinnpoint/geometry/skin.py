"""A boundary made of flat facets: its patches, its corners, and points on it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pinnpoint.geometry.base import Corner, Patch, Surface
from pinnpoint.geometry.corners import FACETED_TURN, plane_corners, reentrant_edges, shared_edges
from pinnpoint.geometry.sampling import gathered, share, simplex_points, unit_points
from pinnpoint.geometry.simplices import area_vectors

# A facet lies in a plane when its nodes are within this share of the domain's size of it
# (files hold seven digits or so), and its normal is within about a twentieth of a degree of the axis.
FLAT = 1e-6
ALIGNED = 1 - 5e-7


@dataclass(frozen=True, eq=False)
class Skin:
    points: np.ndarray
    facets: np.ndarray  # outward
    patch: np.ndarray  # (facets,)
    patches: tuple[Patch, ...]

    def sample(self, patches: Collection[int], count: int, rng: np.random.Generator) -> Surface:
        labels = [(self.patches[index].piece, index) for index in sorted(patches)]
        return sample_facets(
            self.points, [self.facets[self.patch == k] for _, k in labels], labels, count, rng
        )

    def corners(self) -> tuple[Corner, ...]:
        normals, _ = unit_normals(self.points, self.facets)
        if self.points.shape[1] == 2:
            return plane_corners(
                self.points, self.facets, (normals, normals), self.patch, self.patches, FACETED_TURN
            )
        edges, first, second = shared_edges(self.facets)
        patches = self.patch[np.column_stack([first, second])]
        return reentrant_edges(self.points, edges, (normals[first], normals[second]), patches, FACETED_TURN)


def unit_normals(points: np.ndarray, facets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The normal and the area of each facet."""
    vectors = area_vectors(points, facets)
    areas = np.linalg.norm(vectors, axis=1)
    return vectors / np.maximum(areas, np.finfo(float).tiny)[:, None], areas


def skin(points: np.ndarray, facets: np.ndarray, piece: np.ndarray, named: Mapping[str, np.ndarray]) -> Skin:
    """Facets grouped by piece, by plane, and by which masks of `named` hold them."""
    normals, areas = unit_normals(points, facets)
    flat = FLAT * np.ptp(points, axis=0).max()
    plane = np.zeros(len(facets), dtype=int)
    planes: list[tuple[int, float] | None] = [None]
    for axis in range(points.shape[1]):
        heights = points[facets, axis]
        rows = np.flatnonzero((np.ptp(heights, axis=1) <= flat) & (np.abs(normals[:, axis]) > ALIGNED))
        rows = rows[np.argsort(heights[rows, 0], kind="stable")]
        for level in (
            np.split(rows, np.flatnonzero(np.diff(heights[rows, 0]) > flat) + 1) if len(rows) else ()
        ):
            plane[level] = len(planes)
            planes.append((axis, float(np.median(heights[level])) + 0.0))
    first, patch = groups([plane, piece, *named.values()])
    patches = tuple(
        Patch(
            frozenset(name for name in named if named[name][row]), planes[plane[row]], int(piece[row]), area
        )
        for row, area in zip(first, np.bincount(patch, areas).tolist(), strict=True)
    )
    return Skin(points, facets, patch, patches)


def groups(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each distinct combination of small non-negative integers, and each row's group."""
    group = np.zeros(len(columns[0]), dtype=int)
    for column in columns:
        _, first, group = np.unique(group * (int(column.max()) + 1) + column, True, True)
    return first, group


def sample_facets(
    points: np.ndarray,
    parts: Sequence[np.ndarray],
    labels: Sequence[tuple[int, int]],
    count: int,
    rng: np.random.Generator,
) -> Surface:
    """About `count` points over several sets of facets, each labelled (piece, across)."""
    measured = [unit_normals(points, facets) for facets in parts]
    counts = share(count, np.array([areas.sum() for _, areas in measured])).tolist()
    sampled = []
    for facets, (normals, areas), label, number in zip(parts, measured, labels, counts, strict=True):
        drawn, facet = simplex_points(points[facets], areas, unit_points(number, points.shape[1] - 1, rng))
        sampled.append((drawn, normals[facet], *label))
    return gathered(sampled, points.shape[1])
