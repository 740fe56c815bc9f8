"""A domain given by a mesh. Its facets are its true boundary."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pinnpoint.errors import GeometryError
from pinnpoint.geometry.base import Ball, Corner, Geometry, HalfSpace, Mesh, Patch, Piece, Sampling, Surface
from pinnpoint.geometry.locator import Locator
from pinnpoint.geometry.primitives import distance
from pinnpoint.geometry.refinement import longest_edges, refine
from pinnpoint.geometry.sampling import simplex_points, unit_points
from pinnpoint.geometry.shape import check_regions
from pinnpoint.geometry.simplices import boundary_facets, check_size, find_rows, joint_facets, signed_volumes
from pinnpoint.geometry.skin import FLAT, Skin, groups, sample_facets, skin


@dataclass(frozen=True, eq=False)
class Meshed(Geometry):
    points: np.ndarray
    cells: np.ndarray  # conforming, positively oriented
    region_cells: Mapping[str, np.ndarray]  # the indices of each region's cells
    boundary_facets: Mapping[str, np.ndarray]  # the nodes of each named boundary's facets
    followed: tuple[str, ...] = ()  # the regions that the pieces follow
    dividers: tuple[HalfSpace | Ball, ...] = ()

    @cached_property
    def bounds(self) -> np.ndarray:  # type: ignore[override]
        return np.array([self.points.min(axis=0), self.points.max(axis=0)])

    @property
    def regions(self) -> tuple[str, ...]:
        return tuple(self.region_cells)

    @cached_property
    def _volumes(self) -> np.ndarray:
        return signed_volumes(self.points, self.cells)

    @cached_property
    def _piece(self) -> np.ndarray:
        cells = np.arange(len(self.cells))
        outside = [~np.isin(cells, self.region_cells[name]) for name in self.followed]
        return groups([np.zeros_like(cells), *outside, *map(self._beyond, self.dividers)])[1]

    def _beyond(self, divider: HalfSpace | Ball) -> np.ndarray:
        signed = distance(divider, self.points)[self.cells]
        flat = FLAT * np.ptp(self.points, axis=0).max()
        beyond = signed.max(axis=1) > flat
        straddling = beyond & (signed.min(axis=1) < -flat)
        if straddling.any():
            raise GeometryError(
                f"a coefficient jumps inside a cell of the mesh, "
                f"near {place(self.points[self.cells[straddling][0]])}. "
                "Give each material its own region in the mesh file, and a value for each region."
            )
        return beyond

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        pieces = []
        for index in range(self._piece.max() + 1):
            volumes = np.where(self._piece == index, self._volumes, 0)
            largest = volumes.argmax()
            regions = frozenset(name for name in self.followed if largest in self.region_cells[name])
            centre = self.points[self.cells[largest]].mean(axis=0)
            pieces.append(Piece(regions, tuple(centre.tolist()), float(volumes.sum())))
        return tuple(pieces)

    @cached_property
    def _skin(self) -> Skin:
        facets, cell = boundary_facets(self.cells)
        named = {name: find_rows(facets, rows) >= 0 for name, rows in self.boundary_facets.items()}
        return skin(self.points, facets, self._piece[cell], named)

    @property
    def patches(self) -> tuple[Patch, ...]:
        return self._skin.patches

    @cached_property
    def corners(self) -> tuple[Corner, ...]:
        return self._skin.corners()

    def partition(self, regions: Collection[str], dividers: Sequence[HalfSpace | Ball] = ()) -> Geometry:
        check_regions(regions, self.regions)
        followed = tuple(name for name in self.regions if name in regions or name in self.followed)
        real = [divider for divider in dividers if isinstance(divider, Ball) or any(divider.normal)]
        for divider in real:
            self._beyond(divider)
        return replace(self, followed=followed, dividers=(*self.dividers, *real))

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self.mesh())

    def locate(self, points: np.ndarray) -> np.ndarray:
        cell = self._locator.holding(points)
        return np.where(cell >= 0, self._piece[cell], -1)

    def sample(
        self, count: int, rng: np.random.Generator, sampling: Sampling = "sobol"
    ) -> tuple[np.ndarray, np.ndarray]:
        unit = unit_points(count, self.dimension, rng, sampling)
        corners, volumes, piece = self._along_curve
        points, cell = simplex_points(corners, volumes, unit)
        return points, piece[cell]

    @cached_property
    def _along_curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cells in Morton order, in which points spread evenly along the list are so in space too."""
        corners = self.points[self.cells]
        bits = 10
        grid = ((corners.mean(axis=1) - self.bounds[0]) / np.ptp(self.bounds, axis=0).max() * 2**bits).astype(
            int
        )
        code = np.zeros(len(corners), dtype=int)
        for bit in reversed(range(bits)):
            for column in grid.T:
                code = 2 * code + (column >> bit & 1)
        order = np.argsort(code, kind="stable")
        return corners[order], self._volumes[order], self._piece[order]

    def sample_boundary(self, patches: Collection[int], count: int, rng: np.random.Generator) -> Surface:
        return self._skin.sample(patches, count, rng)

    @cached_property
    def _joints(self) -> dict[tuple[int, int], np.ndarray]:
        facets, cell, across = joint_facets(self.mesh())
        sides = self._piece[np.column_stack([cell, across])]
        return {(a, b): facets[np.all(sides == (a, b), axis=1)] for a, b in np.unique(sides, axis=0).tolist()}

    def sample_joints(self, count: int, rng: np.random.Generator) -> Surface:
        return sample_facets(self.points, list(self._joints.values()), list(self._joints), count, rng)

    def mesh(self, size: float | None = None) -> Mesh:
        mesh = Mesh(self.points, self.cells, self._piece, self._skin.facets, self._skin.patch)
        if size is None:
            return mesh
        check_size(size, float(self._volumes.sum()), self.dimension)
        # A grid of this size has cells whose longest edge is the diagonal.
        while (coarse := longest_edges(mesh) > size * math.sqrt(self.dimension) * (1 + FLAT)).any():
            mesh = refine(self, mesh, None if coarse.all() else coarse)
        return mesh


def place(corners: np.ndarray) -> str:
    """The centre of some points, for a message."""
    return "(" + ", ".join(f"{value:.6g}" for value in corners.mean(axis=0)) + ")"
