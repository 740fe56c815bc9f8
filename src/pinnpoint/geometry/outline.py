"""The exact layout of a 2-D shape: its pieces, and the segments and arcs around them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pinnpoint.geometry import mesher
from pinnpoint.geometry.base import Corner, Mesh, Patch, Piece
from pinnpoint.geometry.corners import EXACT_TURN, plane_corners
from pinnpoint.geometry.curves import Curves, merged, outlines, split
from pinnpoint.geometry.primitives import cross
from pinnpoint.geometry.recipe import PROBE, Recipe, Signature
from pinnpoint.geometry.sampling import unit_points
from pinnpoint.geometry.simplices import boundary_facets, compacted, find_rows

# Cells per radius of curvature: about twenty around a circle.
CELLS_PER_RADIUS = 3.0
# A point well inside a piece is sought from this many of its curves.
SEED_CURVES = 32


@dataclass(frozen=True, eq=False)
class Outline:
    """The sheets of a 2-D shape are its patches, followed by its joints."""

    recipe: Recipe
    signatures: list[Signature]
    patches: tuple[Patch, ...]
    joints: list[tuple[int, int]]  # the pieces on the two sides, the lower first
    curves: Curves
    sheet: np.ndarray  # (curves,)
    sides: np.ndarray  # (curves, 2): the piece on the left, and the piece on the right or -1
    nodes: np.ndarray  # (nodes, 2)
    ends: np.ndarray  # (curves, 2): the nodes that each curve joins

    @property
    def bounds(self) -> np.ndarray:
        return np.array([self.nodes.min(axis=0), self.nodes.max(axis=0)])

    @property
    def areas(self) -> np.ndarray:
        return np.bincount(self.sheet, self.curves.length)

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        curves, origin = self.curves, self.nodes.mean(axis=0)
        bulge = curves.radius**2 * (curves.sweep - np.sin(curves.sweep))
        swept = (cross(curves.start - origin, curves.end - origin) + bulge) / 2
        middle, normal = curves.at(0.5)
        depths = self.recipe.size * 0.6 ** np.arange(1, 32)
        pieces = []
        for index, signature in enumerate(self.signatures):
            side = (self.sides == index) @ np.array([1, -1])
            seeds = np.argsort(-curves.length * np.abs(side), kind="stable")[:SEED_CURVES]
            candidates = middle[seeds] - depths[:, None, None] * (side[:, None] * normal)[seeds]
            pieces.append(self.recipe.piece(signature, candidates.reshape(-1, 2), float(side @ swept)))
        return tuple(pieces)

    @cached_property
    def corners(self) -> tuple[Corner, ...]:
        outer = self.sides[:, 1] < 0
        normals = self.curves[outer].at(0.0)[1], self.curves[outer].at(1.0)[1]
        return plane_corners(
            self.nodes, self.ends[outer], normals, self.sheet[outer], self.patches, EXACT_TURN
        )

    def sample(self, sheet: int, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        curves = self.curves[self.sheet == sheet]
        ends = np.cumsum(curves.length)
        along = unit_points(count, 1, rng)[:, 0] * ends[-1]
        chosen = np.searchsorted(ends, along)
        return curves[chosen].at(1 - (ends[chosen] - along) / curves.length[chosen])

    def snap(self, sheet: int, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.curves[self.sheet == sheet].nearest(points)

    def piece_beside(self, points: np.ndarray, slack: float) -> np.ndarray:
        """A piece whose outline passes within `slack` of each point, or -1."""
        found = np.full(len(points), -1)
        for piece in range(len(self.signatures)):
            feet, _ = self.curves[np.any(self.sides == piece, axis=1)].nearest(points)
            found[np.linalg.norm(feet - points, axis=1) <= slack] = piece
        return found

    def mesh(self, size: float | None) -> Mesh:
        low, scale = self.bounds[0], float(np.ptp(self.nodes, axis=0).max())
        made = mesher.generate(
            f'domain.shape: "{self.recipe.text}"',
            lambda size: self._splines(low, scale).GenerateMesh(maxh=size, curvaturesafety=CELLS_PER_RADIUS),
            1 / mesher.COARSE_CELLS[2] if size is None else size / scale,
            sum(piece.volume for piece in self.pieces) / scale**2,
        )
        points, cells, piece = mesher.volume_cells(made)
        segments, curve = mesher.elements(made.Elements1D(), 2)
        points = low + scale * points
        for nodes in segments.T:
            on = self.curves[curve]
            points[nodes] = on.at(on.project(points[nodes]))[0]
        # Scaling there and back has rounded the vertices, which conditions at points must find.
        for vertex in (on.start, on.end):
            for nodes in segments.T:
                there = np.linalg.norm(points[nodes] - vertex, axis=1) < PROBE * self.recipe.same
                points[nodes[there]] = vertex[there]
        facets, _ = boundary_facets(cells)
        return compacted(Mesh(points, cells, piece, facets, self.sheet[curve[find_rows(facets, segments)]]))

    def _splines(self, low: np.ndarray, scale: float) -> Any:
        from netgen.geom2d import SplineGeometry

        splines, curves = SplineGeometry(), self.curves
        numbers = [splines.AppendPoint(*node) for node in (self.nodes - low) / scale]
        # Along a thin curved wall, a chord may cut off a quarter of the wall's mean thickness at most.
        rims = [curves.length[np.any(self.sides == k, axis=1)].sum() for k in range(len(self.pieces))]
        walls = np.array(
            [*(2 * piece.volume / rim for piece, rim in zip(self.pieces, rims, strict=True)), np.inf]
        )
        longest = np.where(
            curves.radius > 0, np.sqrt(2 * curves.radius * walls[self.sides].min(axis=1)) / scale, 1
        )
        # An arc is a rational spline whose middle control point is where its end tangents meet.
        controls = curves.centre + (curves.at(0.5)[0] - curves.centre) / np.cos(curves.sweep / 2)[:, None]
        for index, ((start, end), (left, right)) in enumerate(
            zip(self.ends, self.sides.tolist(), strict=True)
        ):
            path = ["line", numbers[start], numbers[end]]
            if curves.radius[index]:
                path = ["spline3", path[1], splines.AppendPoint(*(controls[index] - low) / scale), path[2]]
            splines.Append(
                path, leftdomain=left + 1, rightdomain=right + 1, bc=index + 1, maxh=longest[index]
            )
        return splines


def outline(recipe: Recipe) -> Outline:
    """Cut every shape's outline by all the others, and keep the curves that separate something."""
    same = recipe.same
    curves = split(outlines([*recipe.shapes.values(), *recipe.dividers], recipe.hull), same)
    curves = curves[np.sort(merged(curves.at(0.5)[0], 4 * same)[0])]
    middle, normal = curves.at(0.5)
    step = PROBE * same * normal
    probes = np.stack([middle - step, middle + step], axis=1).reshape(-1, 2)
    inside, signature, _ = recipe.classify(probes)
    signatures = sorted(set(map(tuple, signature[inside].tolist())), reverse=True)
    if not signatures:
        raise recipe.empty()
    sides = recipe.piece_of(probes, signatures)[0].reshape(-1, 2)
    backwards = (sides[:, 0] < 0) | ((sides[:, 1] >= 0) & (sides[:, 1] < sides[:, 0]))
    separates = sides[:, 0] != sides[:, 1]
    curves = curves.reversed(backwards)[separates]
    sides = np.where(backwards[:, None], sides[:, ::-1], sides)[separates]

    middle, normal = curves.at(0.5)
    patch_of: dict[tuple[frozenset[str], tuple[int, float] | None, int], int] = {}
    joints = sorted({(left, right) for left, right in sides.tolist() if right >= 0})
    sheet = np.empty(len(curves), dtype=int)
    outer = np.flatnonzero(sides[:, 1] < 0)
    for index, names in zip(outer, recipe.names_at(middle[outer]), strict=True):
        axis = int(np.abs(normal[index]).argmax())
        flat = not curves.radius[index] and abs(curves.end[index, axis] - curves.start[index, axis]) <= same
        plane = (axis, float(curves.start[index, axis])) if flat else None
        sheet[index] = patch_of.setdefault((names, plane, int(sides[index, 0])), len(patch_of))
    for number, joint in enumerate(joints, len(patch_of)):
        sheet[np.all(sides == joint, axis=1)] = number
    lengths = np.bincount(sheet, curves.length)
    patches = tuple(Patch(*key, float(lengths[index])) for key, index in patch_of.items())

    tips = np.concatenate([curves.start, curves.end])
    first, node = merged(tips, 8 * same)
    return Outline(
        recipe, signatures, patches, joints, curves, sheet, sides, tips[first], node.reshape(2, -1).T
    )
