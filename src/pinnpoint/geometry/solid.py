"""The layout of a 3-D shape. OpenCascade finds its faces; points and normals come from the recipe."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnpoint.errors import GeometryError
from pinnpoint.geometry.base import Corner, Mesh, Patch, Piece
from pinnpoint.geometry.cad import Faceted, mesh_solids
from pinnpoint.geometry.carriers import Carrier, Plane, carriers
from pinnpoint.geometry.corners import EXACT_TURN, reentrant_edges, shared_edges
from pinnpoint.geometry.recipe import PROBE, Recipe, Signature
from pinnpoint.geometry.sampling import unit_points
from pinnpoint.geometry.simplices import (
    area_vectors,
    boundary_facets,
    cell_facets,
    compacted,
    find_rows,
    twins,
)

# OpenCascade places the nodes of curved intersections to about this share of the size.
ON_SURFACE = 1e-5
# The most candidates drawn for one face; a face too narrow for that gets its facets' points.
MAX_CANDIDATES = 400_000
# Projecting in turn onto the faces that meet at a node brings it onto their common edge.
PROJECTION_ROUNDS = 3


@dataclass(frozen=True)
class Sheet:
    """All that lies on one surface, between the same two pieces, with the same names."""

    across: int  # the piece on the far side, or -1 outside
    piece: int
    names: tuple[str, ...]
    carrier: Carrier
    sign: int  # +1 where the carrier's normal points out of `piece`

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        feet, normals = self.carrier.project(points)
        return feet, self.sign * normals + 0.0


@dataclass(frozen=True, eq=False)
class Solid:
    """The sheets of a 3-D shape are its patches, followed by the parts of its joints."""

    recipe: Recipe
    coarse: Faceted
    sheets: list[Sheet]
    sheet_of_face: np.ndarray

    @property
    def signatures(self) -> list[Signature]:
        return self.coarse.signatures

    @cached_property
    def areas(self) -> np.ndarray:
        kept = self.sheet_of_face >= 0
        return np.bincount(self.sheet_of_face[kept], self.coarse.face_areas[kept])

    @cached_property
    def patches(self) -> tuple[Patch, ...]:
        return tuple(
            Patch(frozenset(sheet.names), sheet.carrier.along_axes, sheet.piece, float(area))
            for sheet, area in zip(self.sheets, self.areas, strict=True)
            if sheet.across < 0
        )

    @property
    def joints(self) -> list[tuple[int, int]]:
        return [(sheet.piece, sheet.across) for sheet in self.sheets if sheet.across >= 0]

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        coarse = self.coarse
        centres = coarse.points[coarse.cells].mean(axis=1)
        return tuple(
            self.recipe.piece(signature, centres[coarse.piece == index], coarse.volumes[index])
            for index, signature in enumerate(self.signatures)
        )

    @cached_property
    def corners(self) -> tuple[Corner, ...]:
        mesh = self.mesh(None)
        edges, first, second = shared_edges(mesh.facets)
        patches = mesh.patch[np.column_stack([first, second])]
        middle = mesh.points[edges].mean(axis=1)
        normals, straight = np.empty((len(edges), 2, 3)), patches[:, 0] != patches[:, 1]
        for index, sheet in enumerate(self.sheets[: len(self.patches)]):
            rows, side = np.nonzero(patches == index)
            feet, normals[rows, side] = sheet.project(middle[rows])
            straight[rows] &= np.linalg.norm(feet - middle[rows], axis=1) < ON_SURFACE * self.recipe.size
        sides = normals[straight, 0], normals[straight, 1]
        return reentrant_edges(mesh.points, edges[straight], sides, patches[straight], EXACT_TURN)

    def sample(self, sheet: int, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Cover the sheet's carrier with points, and keep those that have the sheet's sides and names."""
        wanted, recipe, coarse = self.sheets[sheet], self.recipe, self.coarse
        corners = coarse.points[coarse.triangles[self.sheet_of_face[coarse.face] == sheet]]
        nodes = corners.reshape(-1, 3)
        covered = wanted.carrier.cover(nodes, np.zeros((0, 2)))[1]
        drawn = min(int(1.3 * count * covered / self.areas[sheet]) + 32, max(MAX_CANDIDATES, 4 * count))
        candidates = np.concatenate(
            [wanted.carrier.cover(nodes, unit_points(drawn, 2, rng))[0], corners.mean(1)]
        )
        points, normals = wanted.project(candidates)
        step = PROBE * recipe.same * normals
        keep = np.flatnonzero(
            (recipe.piece_of(points - step, self.signatures)[0] == wanted.piece)
            & (recipe.piece_of(points + step, self.signatures)[0] == wanted.across)
        )
        if wanted.across < 0:
            keep = keep[
                np.array([names == set(wanted.names) for names in recipe.names_at(points[keep])], bool)
            ]
        return points[keep[:count]], normals[keep[:count]]

    def snap(self, sheet: int, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.sheets[sheet].project(points)

    def mesh(self, size: float | None) -> Mesh:
        made = self.coarse if size is None else mesh_solids(self.recipe, size)
        sheet, points = self.sheet_of_face[made.face], made.points.copy()
        # Planes go last, so that nodes on them have their coordinate exactly.
        order = sorted(range(len(self.sheets)), key=lambda k: isinstance(self.sheets[k].carrier, Plane))
        nodes = {index: np.unique(made.triangles[sheet == index]) for index in order}
        for index in order * PROJECTION_ROUNDS:
            points[nodes[index]] = self.sheets[index].project(points[nodes[index]])[0]
        facets, _ = boundary_facets(made.cells)
        return compacted(
            Mesh(points, made.cells, made.piece, facets, sheet[find_rows(facets, made.triangles)])
        )


def solid(recipe: Recipe) -> Solid:
    coarse = mesh_solids(recipe, None)
    surfaces = [c for shape in (*recipe.shapes.values(), *recipe.dividers) for c in carriers(shape)]
    facets = cell_facets(coarse.cells)
    near = find_rows(coarse.triangles, facets)
    far = twins(facets)[near]
    sides = np.column_stack([coarse.piece[near // 4], np.where(far >= 0, coarse.piece[far // 4], -1)])
    vectors = area_vectors(coarse.points, facets[near])
    found: dict[int, Sheet] = {}
    for face in np.unique(coarse.face).tolist():
        rows = np.flatnonzero(coarse.face == face)
        largest = rows[np.linalg.norm(vectors[rows], axis=1).argmax()]
        (piece, across), outward = sides[largest].tolist(), vectors[largest]
        if piece == across:
            continue
        if 0 <= across < piece:
            piece, across, outward = across, piece, -outward
        centre = coarse.points[coarse.triangles[largest]].mean(axis=0, keepdims=True)
        carrier = _carrier(recipe, surfaces, coarse.points[np.unique(coarse.triangles[rows])], centre)
        foot, normal = carrier.project(centre)
        names = tuple(sorted(recipe.names_at(foot)[0])) if across < 0 else ()
        found[face] = Sheet(across, piece, names, carrier, 1 if normal[0] @ outward > 0 else -1)
    sheets = sorted(
        set(found.values()), key=lambda s: (s.across, s.piece, surfaces.index(s.carrier), s.names, s.sign)
    )
    faces = range(len(coarse.face_areas))
    return Solid(
        recipe, coarse, sheets, np.array([sheets.index(found[f]) if f in found else -1 for f in faces])
    )


def _carrier(recipe: Recipe, surfaces: list[Carrier], nodes: np.ndarray, centre: np.ndarray) -> Carrier:
    """The surface through all `nodes`. A disc's rim also fits a cylinder, so a facet's centre decides."""

    def gap(surface: Carrier, points: np.ndarray) -> float:
        return float(np.linalg.norm(surface.project(points)[0] - points, axis=1).max())

    fitting = [surface for surface in surfaces if gap(surface, nodes) < ON_SURFACE * recipe.size]
    if not fitting:
        raise GeometryError(
            f'domain.shape: the face of "{recipe.text}" near {centre[0].tolist()} could not be built. '
            "Look for parts that only just touch there."
        )
    return min(fitting, key=lambda surface: round(gap(surface, centre) / (PROBE * recipe.same)))
