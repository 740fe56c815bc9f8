"""An axis-aligned box of any dimension, perhaps cut into cells by planes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnpoint.errors import GeometryError
from pinnpoint.geometry.base import Ball, Corner, Geometry, HalfSpace, Mesh, Patch, Piece, Sampling, Surface
from pinnpoint.geometry.sampling import share, unit_points
from pinnpoint.geometry.simplices import boundary_facets, check_size, oriented

MAX_DIMENSION = 10
# Every piece has coefficients and joints of its own; real problems have a handful.
MAX_PIECES = 4096
# Coordinates printed to six digits are off by up to this share of their magnitude.
PRINTED = 5e-6
# Far from the origin, six digits say little; never forgive more than this share of the extent.
MOST_FORGIVEN = 1e-4
# Cuts closer than this share of the side are one cut.
SAME_CUT = 1e-12
# Cells along the longest side of a coarse mesh, by dimension.
COARSE_CELLS = {1: 32, 2: 16, 3: 8}


def rounding(bounds: np.ndarray) -> np.ndarray:
    """Per axis, how far outside a point may lie and still count as on the boundary."""
    magnitude = np.abs(bounds).max(axis=0)
    forgiven = np.minimum(PRINTED * magnitude, MOST_FORGIVEN * (bounds[1] - bounds[0]))
    return np.maximum(forgiven, 4 * np.spacing(magnitude))


@dataclass(frozen=True, init=False)
class Box(Geometry):
    """The points between two corners. With no axes it is the space of an ODE: a single point."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    cuts: tuple[tuple[float, ...], ...]  # interior cut positions per axis, sorted

    def __init__(
        self,
        low: Sequence[float] | np.ndarray,
        high: Sequence[float] | np.ndarray,
        cuts: Sequence[Sequence[float]] = (),
    ) -> None:
        if len(low) != len(high):
            raise GeometryError(f"the corners of a box have {len(low)} and {len(high)} coordinates.")
        if len(low) > MAX_DIMENSION:
            raise GeometryError(f"a box has {len(low)} space coordinates; the limit is {MAX_DIMENSION}.")
        for start, end in zip(low, high, strict=True):
            if not (math.isfinite(float(end) - float(start)) and start < end):
                raise GeometryError(
                    f"a box has the side [{start}, {end}]; give finite ends, the lower first."
                )
        bounds = np.array([low, high], dtype=float).reshape(2, len(low))
        bounds.flags.writeable = False
        object.__setattr__(self, "bounds", bounds)
        object.__setattr__(self, "low", tuple(bounds[0].tolist()))
        object.__setattr__(self, "high", tuple(bounds[1].tolist()))
        object.__setattr__(self, "cuts", tuple(tuple(map(float, c)) for c in cuts or [()] * len(low)))

    @cached_property
    def _edges(self) -> list[np.ndarray]:
        return [np.array([a, *c, b]) for a, c, b in zip(self.low, self.cuts, self.high, strict=True)]

    @cached_property
    def _cells(self) -> np.ndarray:
        """(pieces, 2, dimension): the corners of each piece."""
        cells = list(itertools.product(*(itertools.pairwise(edges) for edges in self._edges)))
        return np.array(cells, dtype=float).reshape(len(cells), self.dimension, 2).transpose(0, 2, 1)

    @property
    def regions(self) -> tuple[str, ...]:
        return ()

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        return tuple(
            Piece(frozenset(), tuple(((low + high) / 2).tolist()), float(np.prod(high - low)))
            for low, high in self._cells
        )

    @cached_property
    def patches(self) -> tuple[Patch, ...]:
        return tuple(
            Patch(frozenset(), (axis, value), piece, self._face_area(piece, axis))
            for axis in range(self.dimension)
            for side, value in enumerate((self.low[axis], self.high[axis]))
            for piece in np.flatnonzero(self._cells[:, side, axis] == value).tolist()
        )

    @cached_property
    def corners(self) -> tuple[Corner, ...]:
        if self.dimension != 2:
            return ()
        found = []
        for sides in itertools.product((0, 1), repeat=2):
            point = tuple(self.bounds[sides, (0, 1)].tolist())
            piece = int(self._piece_of(np.array([point]))[0])
            first, second = (self._patch_of[(axis, point[axis]), piece] for axis in (0, 1))
            inward = tuple((1 - 2 * side) / math.sqrt(2) for side in sides)
            found.append(Corner(point, inward, math.pi / 2, (first, second)))
        return tuple(found)

    @cached_property
    def _patch_of(self) -> dict[tuple[tuple[int, float] | None, int], int]:
        return {(patch.plane, patch.piece): index for index, patch in enumerate(self.patches)}

    def partition(self, regions: Collection[str], dividers: Sequence[HalfSpace | Ball] = ()) -> Geometry:
        if regions:
            raise GeometryError(
                f'"{min(regions)}" is not a region: a domain given by ranges has none. '
                "Name regions under [shapes], or use where(...)."
            )
        cuts = [list(axis) for axis in self.cuts]
        for divider in dividers:
            if isinstance(divider, HalfSpace) and np.count_nonzero(divider.normal) <= 1:
                for axis in np.flatnonzero(divider.normal):
                    cuts[axis].append(divider.offset / divider.normal[axis])
            elif isinstance(divider, Ball) and self.dimension == 1:
                cuts[0] += [divider.centre[0] - divider.radius, divider.centre[0] + divider.radius]
            else:
                return self._as_shape(dividers)
        inner = [_interior(*axis) for axis in zip(cuts, self.low, self.high, strict=True)]
        if math.prod(len(axis) + 1 for axis in inner) > MAX_PIECES:
            raise GeometryError(f"the coefficients cut the domain into more than {MAX_PIECES} pieces.")
        return Box(self.low, self.high, inner)

    def _as_shape(self, dividers: Sequence[HalfSpace | Ball]) -> Geometry:
        from pinnpoint.geometry.shape import unnamed_box  # it imports this module

        if self.dimension > 3:
            raise GeometryError("beyond three space coordinates, coefficients can only jump along the axes.")
        axes = [tuple(axis) for axis in np.eye(self.dimension).tolist()]
        planes = [HalfSpace(axis, cut) for axis, cuts in zip(axes, self.cuts, strict=True) for cut in cuts]
        return unnamed_box(self.low, self.high).partition((), [*planes, *dividers])

    def locate(self, points: np.ndarray) -> np.ndarray:
        slack = rounding(self.bounds)
        inside = np.all((points >= self.bounds[0] - slack) & (points <= self.bounds[1] + slack), axis=1)
        return np.where(inside, self._piece_of(points), -1)

    def _piece_of(self, points: np.ndarray) -> np.ndarray:
        piece = np.zeros(len(points), dtype=int)
        for axis, cuts in enumerate(self.cuts):
            if cuts:
                piece = piece * (len(cuts) + 1) + np.searchsorted(cuts, points[:, axis], side="right")
        return piece

    def sample(
        self, count: int, rng: np.random.Generator, sampling: Sampling = "sobol"
    ) -> tuple[np.ndarray, np.ndarray]:
        low, high = self.bounds
        points = low + (high - low) * unit_points(count, self.dimension, rng, sampling)
        return points, self._piece_of(points)

    def sample_boundary(self, patches: Collection[int], count: int, rng: np.random.Generator) -> Surface:
        faces = []
        for index in sorted(patches):
            patch = self.patches[index]
            assert patch.plane is not None
            axis, value = patch.plane
            faces.append((patch.piece, axis, int(value == self.high[axis]), index))
        return self._sample_faces(faces, count, rng)

    def sample_joints(self, count: int, rng: np.random.Generator) -> Surface:
        faces = [
            (piece, axis, 1, piece + math.prod(len(cuts) + 1 for cuts in self.cuts[axis + 1 :]))
            for axis in range(self.dimension)
            for piece in np.flatnonzero(self._cells[:, 1, axis] < self.high[axis]).tolist()
        ]
        return self._sample_faces(faces, count, rng)

    def _face_area(self, piece: int, axis: int) -> float:
        low, high = self._cells[piece]
        return float(np.prod(np.delete(high - low, axis)))

    def _sample_faces(
        self, faces: list[tuple[int, int, int, int]], count: int, rng: np.random.Generator
    ) -> Surface:
        """Points on faces of pieces, each given as (piece, axis, side, label)."""
        areas = np.array([self._face_area(piece, axis) for piece, axis, _, _ in faces])
        counts = share(count, areas) if self.dimension > 1 else np.ones(len(faces), dtype=int)
        points = np.empty((counts.sum(), self.dimension))
        normals = np.zeros_like(points)
        for (piece, axis, side, _), end, number in zip(faces, np.cumsum(counts), counts, strict=True):
            low, high = self._cells[piece]
            rows = slice(end - number, end)
            unit = np.insert(unit_points(int(number), self.dimension - 1, rng), axis, 0, axis=1)
            points[rows] = low + (high - low) * unit
            points[rows, axis] = self._cells[piece, side, axis]
            normals[rows, axis] = 2 * side - 1
        labels = np.repeat(np.array(faces, dtype=int).reshape(-1, 4), counts, axis=0)
        return Surface(points, normals, labels[:, 0], labels[:, 3])

    def mesh(self, size: float | None = None) -> Mesh:
        if self.dimension not in COARSE_CELLS:
            raise GeometryError(f"a mesh needs 1, 2 or 3 space coordinates, not {self.dimension}.")
        sides = self.bounds[1] - self.bounds[0]
        size = sides.max() / COARSE_CELLS[self.dimension] if size is None else size
        check_size(size, float(np.prod(np.maximum(sides, size))), self.dimension)
        axes = [_subdivided(edges, size) for edges in self._edges]
        points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, self.dimension)
        cells = oriented(points, _kuhn_cells([len(axis) for axis in axes]))
        piece = self._piece_of(points[cells].mean(axis=1))
        facets, cell = boundary_facets(cells)
        patch = np.empty(len(facets), dtype=int)
        for index, face in enumerate(self.patches):
            assert face.plane is not None
            axis, value = face.plane
            patch[np.all(points[facets, axis] == value, axis=1) & (piece[cell] == face.piece)] = index
        return Mesh(points, cells, piece, facets, patch)


def _interior(cuts: list[float], low: float, high: float) -> list[float]:
    gap = SAME_CUT * (high - low)
    kept = [low]
    for cut in sorted(cuts):
        if kept[-1] + gap < cut < high - gap:
            kept.append(cut)
    return kept[1:]


def _subdivided(edges: np.ndarray, size: float) -> np.ndarray:
    # The factor keeps 1/0.05 at 20 intervals whichever way it rounds.
    counts = np.ceil(np.diff(edges) / size * (1 - 1e-9)).astype(int)
    runs = [np.linspace(a, b, n + 1)[1:] for a, b, n in zip(edges[:-1], edges[1:], counts, strict=True)]
    return np.concatenate([edges[:1], *runs])


def _kuhn_cells(shape: list[int]) -> np.ndarray:
    """Each cube of a grid of nodes as one simplex for every order of walking along its axes."""
    first = np.arange(math.prod(shape)).reshape(shape)[(slice(-1),) * len(shape)].ravel()
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    walks = np.array([np.cumsum([0, *order]) for order in itertools.permutations(strides)])
    return (first[:, None, None] + walks).reshape(-1, len(shape) + 1)
