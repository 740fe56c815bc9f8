"""A 3-D recipe as OpenCascade solids of unit size, through netgen."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnpoint.errors import GeometryError
from pinnpoint.geometry import mesher
from pinnpoint.geometry.base import Ball, HalfSpace
from pinnpoint.geometry.expression import fold
from pinnpoint.geometry.primitives import Block, Primitive, Prism, ring
from pinnpoint.geometry.recipe import Recipe, Signature
from pinnpoint.geometry.sampling import unit_points

# At unit size, a smaller volume is the debris of a Boolean operation.
NO_VOLUME = 1e-15
# Cells per radius of curvature: about fifteen around a circle.
CELLS_PER_RADIUS = 2.5
# A count of points checks each volume to a few percent. Chance never strays by this many deviations.
CHECK_POINTS = 2**14
CHECK_DEVIATIONS = 6


@dataclass(frozen=True, eq=False)
class Faceted:
    """A mesh of the solids, in the user's units."""

    points: np.ndarray
    cells: np.ndarray
    piece: np.ndarray  # (cells,)
    triangles: np.ndarray  # on the boundary and on the joints
    face: np.ndarray  # (triangles,): the OpenCascade face of each
    face_areas: np.ndarray  # exact
    signatures: list[Signature]
    volumes: list[float]  # exact, for each piece


def mesh_solids(recipe: Recipe, size: float | None) -> Faceted:
    subject, scale = f'domain.shape: "{recipe.text}"', recipe.size
    with mesher.quietly(subject):
        from netgen import occ

        parts = _parts(recipe)
        for index, part in enumerate(parts.values()):
            part.solids.name = str(index)
        volumes = [_volume(part) for part in parts.values()]
        _check_volumes(recipe, list(parts), volumes)
        solids = [solid for part in parts.values() for solid in part.solids]
        model = occ.OCCGeometry(occ.Glue(solids) if len(solids) > 1 else solids[0])
        made = mesher.generate(
            subject,
            lambda size: model.GenerateMesh(maxh=size, curvaturesafety=CELLS_PER_RADIUS),
            1 / mesher.COARSE_CELLS[3] if size is None else size / scale,
            sum(volumes),
        )
        points, cells, domain = mesher.volume_cells(made)
        piece = np.array([int(made.GetMaterial(index + 1)) for index in range(domain.max() + 1)])[domain]
        triangles, face = mesher.elements(made.Elements2D(), 3)
        areas = np.array([face.mass for face in model.faces]) * scale**2
    points = recipe.hull[0] + scale * points
    return Faceted(points, cells, piece, triangles, face, areas, list(parts), [v * scale**3 for v in volumes])


def _parts(recipe: Recipe) -> dict[Signature, Any]:
    from netgen import occ

    # Unlike `+`, Fuse keeps faces in one plane apart, so that each keeps its own name.
    def union(a: Any, b: Any) -> Any:
        return occ.Fuse([a, b]) if _volume(a) and _volume(b) else a if _volume(a) else b

    def common(a: Any, b: Any) -> Any:
        return a * b if _volume(a) and _volume(b) else b if _volume(a) else a

    def cut(a: Any, b: Any) -> Any:
        return a - b if _volume(a) and _volume(b) else a

    whole = fold(
        recipe.tree, lambda name: _solid(recipe.shapes[name], recipe), {"+": union, "&": common, "-": cut}
    )
    if not _volume(whole):
        return {}
    for name, shape in recipe.shapes.items():
        if name not in recipe.used and name not in recipe.regions:
            marker = _solid(shape, recipe)
            whole = union(whole - marker, whole * marker)
    parts: dict[Signature, Any] = {(): whole}
    for cutter in recipe.cutters:
        tool = _solid(cutter, recipe)
        parts = {
            (*signature, inside): half
            for signature, part in parts.items()
            for inside, half in ((True, part * tool), (False, part - tool))
            if _volume(half)
        }
    return parts


def _check_volumes(recipe: Recipe, signatures: list[Signature], volumes: list[float]) -> None:
    """Compare with a count of points: where surfaces only touch, OpenCascade may silently drop a part."""
    low, high = recipe.hull
    points = low + (high - low) * unit_points(CHECK_POINTS, 3, np.random.default_rng(0))
    piece, _ = recipe.piece_of(points, signatures)
    lost = np.count_nonzero(recipe.classify(points)[0] & (piece < 0))
    counted = np.bincount(piece[piece >= 0], minlength=len(volumes))
    expected = CHECK_POINTS * np.array(volumes) / np.prod((high - low) / recipe.size)
    if lost or np.any(np.abs(counted - expected) > CHECK_DEVIATIONS * np.sqrt(expected + 1)):
        raise GeometryError(
            f'domain.shape: "{recipe.text}" could not be built. Look for surfaces that only just touch, '
            "and let them overlap a little or leave a gap."
        )
    if not volumes:
        raise recipe.empty()


def _volume(shape: Any) -> float:
    volume = sum(solid.mass for solid in shape.solids)
    return volume if volume > NO_VOLUME else 0.0


def _solid(shape: Primitive | HalfSpace, recipe: Recipe) -> Any:
    from netgen import occ

    origin, scale = recipe.hull[0], recipe.size

    def place(*point: float) -> Any:
        return occ.Pnt(*((np.array(point) - origin) / scale).tolist())

    def prism(corners: list[Any], along: np.ndarray) -> Any:
        sides = [occ.Segment(a, b) for a, b in zip(corners, corners[1:] + corners[:1], strict=True)]
        return occ.Prism(occ.Face(occ.Wire(sides)), occ.Vec(*(along / scale).tolist()))

    if isinstance(shape, Block):
        return occ.Box(place(*shape.low), place(*shape.high))
    if isinstance(shape, Ball):
        return occ.Sphere(place(*shape.centre), shape.radius / scale)
    if isinstance(shape, HalfSpace):
        # A block that reaches well past the domain, since Boolean operations on half-spaces are fragile.
        length, middle = np.linalg.norm(shape.normal), recipe.hull.mean(axis=0)
        normal = np.array(shape.normal) / length
        height = np.clip(shape.offset / length - normal @ middle, -scale, scale)
        u, v = 2 * scale * np.linalg.svd(normal[None])[2][1:]
        square = middle + height * normal + np.array([u + v, v - u, -u - v, u - v])
        return prism([place(*corner) for corner in square], -3 * scale * normal)
    assert isinstance(shape, Prism)
    height = shape.high - shape.low
    if isinstance(shape.base, Ball):
        bottom = place(*shape.base.centre, shape.low)
        return occ.Cylinder(bottom, occ.Z, r=shape.base.radius / scale, h=height / scale)
    return prism([place(x, y, shape.low) for x, y in ring(shape.base)], np.array([0, 0, height]))
