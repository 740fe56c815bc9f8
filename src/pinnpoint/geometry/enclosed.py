"""The solid inside a closed surface of triangles. Those triangles are its true boundary."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pinnpoint.errors import GeometryError
from pinnpoint.geometry import mesher
from pinnpoint.geometry.base import Ball, Corner, Geometry, HalfSpace, Mesh, Patch, Piece, Sampling, Surface
from pinnpoint.geometry.box import rounding
from pinnpoint.geometry.primitives import distance
from pinnpoint.geometry.sampling import gathered, rejection_sample
from pinnpoint.geometry.shape import check_regions
from pinnpoint.geometry.simplices import boundary_facets, check_size, compacted
from pinnpoint.geometry.skin import FLAT, Skin, skin, unit_normals
from pinnpoint.geometry.triangles import Triangles

# A point well inside is sought behind this many of the largest triangles.
SEEDS = 8
# Keeping every edge that bends by a degree makes the mesh end each flat face where a fillet begins.
# It costs about a millisecond a triangle, so finer surfaces keep only their sharp edges.
FOLLOWED_BEND = 1.0
SHARP_BEND = 25.0
MAX_FOLLOWED = 10_000


@dataclass(frozen=True, eq=False)
class Enclosed(Geometry):
    points: np.ndarray
    triangles: np.ndarray  # outward

    @cached_property
    def bounds(self) -> np.ndarray:  # type: ignore[override]
        return np.array([self.points.min(axis=0), self.points.max(axis=0)])

    @cached_property
    def _skin(self) -> Skin:
        return skin(self.points, self.triangles, np.zeros(len(self.triangles), dtype=int), {})

    @cached_property
    def _surface(self) -> Triangles:
        return self._part(self.triangles)

    def _part(self, triangles: np.ndarray) -> Triangles:
        return Triangles(self.points[triangles], float(np.linalg.norm(rounding(self.bounds))))

    @property
    def regions(self) -> tuple[str, ...]:
        return ()

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        normals, areas = unit_normals(self.points, self.triangles)
        centres = self._surface.corners.mean(axis=1)
        volume = float(areas @ np.sum(normals * (centres - centres[0]), axis=1)) / 3
        seeds = np.argsort(-areas, kind="stable")[:SEEDS]
        depths = volume / areas.sum() * 0.25 ** np.arange(6)
        candidates = (centres[seeds] - depths[:, None, None] * normals[seeds]).reshape(-1, 3)
        point = candidates[self._piece_of(candidates).argmax()]
        return (Piece(frozenset(), tuple(point.tolist()), volume),)

    @property
    def patches(self) -> tuple[Patch, ...]:
        return self._skin.patches

    @cached_property
    def corners(self) -> tuple[Corner, ...]:
        return self._skin.corners()

    def partition(self, regions: Collection[str], dividers: Sequence[HalfSpace | Ball] = ()) -> Geometry:
        check_regions(regions, ())
        flat = FLAT * np.ptp(self.points, axis=0).max()
        for divider in dividers:
            signed = distance(divider, self.points)
            if signed.max() > flat and (isinstance(divider, Ball) or signed.min() < -flat):
                raise GeometryError(
                    "a coefficient jumps inside a part given by an STL surface, which holds one material. "
                    "Use [shapes], or a mesh file with a region for each material."
                )
        return self

    def _piece_of(self, points: np.ndarray) -> np.ndarray:
        return self._surface.crossings(points) % 2 - 1

    def locate(self, points: np.ndarray) -> np.ndarray:
        found = np.full(len(points), -1)
        rows = np.flatnonzero(np.isfinite(points).all(axis=1))
        found[rows] = self._piece_of(points[rows])
        rows = rows[found[rows] < 0]
        found[rows[self._surface.touches(points[rows])]] = 0
        return found

    def sample(
        self, count: int, rng: np.random.Generator, sampling: Sampling = "sobol"
    ) -> tuple[np.ndarray, np.ndarray]:
        return rejection_sample(self, self._piece_of, count, rng, sampling)

    def sample_boundary(self, patches: Collection[int], count: int, rng: np.random.Generator) -> Surface:
        return self._skin.sample(patches, count, rng)

    def sample_joints(self, count: int, rng: np.random.Generator) -> Surface:
        return gathered([], 3)

    def snap(self, points: np.ndarray, patch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moved, normals = np.empty((2, *points.shape))
        for index in np.unique(patch):
            rows, triangles = patch == index, self.triangles[self._skin.patch == index]
            moved[rows], nearest = self._part(triangles).nearest(points[rows])
            normals[rows] = unit_normals(self.points, triangles[nearest])[0]
        return moved, normals

    @cached_property
    def _coarse_mesh(self) -> Mesh:
        return self._meshed(float(np.ptp(self.points, axis=0).max()) / mesher.COARSE_CELLS[3])

    def mesh(self, size: float | None = None) -> Mesh:
        if size is None:
            return self._coarse_mesh
        check_size(size, self.pieces[0].volume, 3)
        return self._meshed(size)

    def _run_netgen(self, size: float, bend: float) -> Any:
        """A mesh at unit size, which keeps the edges where the surface bends by more than `bend` degrees."""
        low, scale = self.bounds[0], float(np.ptp(self.points, axis=0).max())
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "surface.stl"
            path.write_text(_stl_text((self.points - low) / scale, self.triangles))

            def attempt(size: float) -> Any:
                from netgen.stl import STLGeometry

                return STLGeometry(str(path)).GenerateMesh(maxh=size, yangle=bend, contyangle=bend)

            return mesher.generate("the STL surface", attempt, size / scale, self.pieces[0].volume / scale**3)

    def _meshed(self, size: float) -> Mesh:
        low, scale = self.bounds[0], float(np.ptp(self.points, axis=0).max())
        made = None
        if len(self.triangles) <= MAX_FOLLOWED:
            with contextlib.suppress(GeometryError):
                made = self._run_netgen(size, FOLLOWED_BEND)
        if made is None:
            made = self._run_netgen(size, SHARP_BEND)
        points, cells, _ = mesher.volume_cells(made)
        points = low + scale * points
        facets, _ = boundary_facets(cells)
        patch = self._skin.patch[self._surface.nearest(points[facets].mean(axis=1))[1]]
        # Scaling has rounded the nodes, which must lie in their patches' planes exactly.
        for index, face in enumerate(self.patches):
            if face.plane:
                (axis, value), nodes = face.plane, np.unique(facets[patch == index])
                points[nodes[np.abs(points[nodes, axis] - value) < FLAT * scale], axis] = value
        return compacted(Mesh(points, cells, np.zeros(len(cells), dtype=int), facets, patch))


def _stl_text(points: np.ndarray, triangles: np.ndarray) -> str:
    """Text, since binary STL would round the scaled coordinates to single precision."""
    facet = "facet normal {} {} {}\nouter loop\n" + "vertex {} {} {}\n" * 3 + "endloop\nendfacet\n"
    rows = np.column_stack([unit_normals(points, triangles)[0], points[triangles].reshape(-1, 9)])
    return "solid part\n" + "".join(facet.format(*row) for row in rows.tolist()) + "endsolid part\n"
