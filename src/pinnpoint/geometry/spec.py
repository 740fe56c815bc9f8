"""The `[shapes]` table, checked and turned into a geometry."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from pinnpoint.errors import GeometryError, suggest
from pinnpoint.geometry.base import Ball, Geometry
from pinnpoint.geometry.expression import parse
from pinnpoint.geometry.primitives import Block, Polygon, Primitive, Prism, cross, extent
from pinnpoint.geometry.recipe import SAME, Recipe
from pinnpoint.geometry.shape import Shape

# Work grows with the square of these. A part with more detail belongs in a mesh file.
MAX_SHAPES = 1000
MAX_VERTICES = 2000
# Volumes, and their squares, must stay well within float64.
LARGEST = 1e30
# A shape this much smaller than the domain, or than its distance from the origin, is lost in rounding.
SMALLEST_SHARE = 1e-6
SMALLEST_BESIDE_ORIGIN = 1e-9

KEYS = {"box": ("box",), "ball": ("ball", "radius", "z"), "polygon": ("polygon", "z")}


def shape_from_spec(expression: str, shapes: Mapping[str, Mapping[str, Any]]) -> Geometry:
    """The domain that `expression` builds from the named `shapes`."""
    if len(shapes) > MAX_SHAPES:
        raise GeometryError(f"shapes: there are {len(shapes)}; the limit is {MAX_SHAPES}. Use a mesh file.")
    primitives = {name: _primitive(name, entry) for name, entry in shapes.items()}
    recipe = Recipe(expression, parse(expression, list(primitives)), primitives)
    _check_together(recipe)
    shape = Shape(recipe)
    _ = shape.bounds  # an empty shape is reported now, not at its first use
    return shape


def _primitive(name: str, entry: Mapping[str, Any]) -> Primitive:
    place = f"shapes.{name}"
    if not name.isidentifier():
        raise GeometryError(f"{place}: a name is made of letters, digits and _, and starts with a letter.")
    kinds = [kind for kind in KEYS if kind in entry] if isinstance(entry, Mapping) else []
    if len(kinds) != 1:
        hint = "".join(suggest(str(key), KEYS) for key in entry) if isinstance(entry, Mapping) else ""
        raise GeometryError(
            f"{place}: give exactly one of box, ball and polygon, "
            f"as in {{ ball = [0, 0], radius = 1 }}.{'' if kinds else hint}"
        )
    (kind,) = kinds
    for key in entry:
        if key not in KEYS[kind]:
            raise GeometryError(
                f'{place}: a {kind} takes {", ".join(KEYS[kind])}, not "{key}".'
                f"{suggest(str(key), KEYS[kind])}"
            )
    if kind == "box":
        corners = _numbers(entry, "box", place, [(2, 2), (2, 3)], "two opposite corners, in 2-D or 3-D")
        if np.any(corners[0] == corners[1]):
            raise GeometryError(f"{place}: the box is flat; its corners must differ in every coordinate.")
        return Block(tuple(corners.min(axis=0).tolist()), tuple(corners.max(axis=0).tolist()))
    base = _ball(entry, place) if kind == "ball" else _polygon(entry, place)
    if "z" not in entry:
        return base
    low, high = sorted(_numbers(entry, "z", place, [(2,)], "[low, high]").tolist())
    if low == high:
        raise GeometryError(f"{place}.z: the two ends must differ.")
    return Prism(base, low, high)


def _numbers(
    entry: Mapping[str, Any], key: str, place: str, layouts: list[tuple[int, ...]], wanted: str
) -> np.ndarray:
    """`entry[key]` as floats in one of the array shapes `layouts`, where -1 is any length."""
    try:
        values = np.array(entry.get(key), dtype=object)
    except ValueError:
        values = np.array(None)
    fits = any(
        len(layout) == values.ndim and all(a in (b, -1) for a, b in zip(layout, values.shape, strict=True))
        for layout in layouts
    )
    if not fits or not all(isinstance(v, Real) and not isinstance(v, bool) for v in values.flat):
        raise GeometryError(f"{place}.{key}: expected {wanted}, in plain numbers.")
    if not all(abs(value) < LARGEST for value in values.flat):
        raise GeometryError(f"{place}.{key}: every number must be finite, and below {LARGEST:g} in size.")
    return values.astype(float)


def _ball(entry: Mapping[str, Any], place: str) -> Ball:
    if "z" in entry:
        centre = _numbers(entry, "ball", place, [(2,)], "the centre [x, y] of the cylinder")
    else:
        centre = _numbers(entry, "ball", place, [(2,), (3,)], "the centre, [x, y] or [x, y, z]")
    radius = float(_numbers(entry, "radius", place, [()], "the radius"))
    if radius <= 0:
        raise GeometryError(f"{place}.radius: it is {radius:g}, and must be positive.")
    return Ball(tuple(centre.tolist()), radius)


def _polygon(entry: Mapping[str, Any], place: str) -> Polygon:
    wanted = "a list of vertices [x, y] (in 3-D, add z = [low, high])"
    vertices = _numbers(entry, "polygon", place, [(-1, 2)], wanted)
    if len(vertices) > MAX_VERTICES:
        raise GeometryError(f"{place}: it has {len(vertices)} vertices; the limit is {MAX_VERTICES}.")
    size = float(np.ptp(vertices, axis=0).max()) if len(vertices) else 0.0
    vertices = vertices[np.linalg.norm(vertices - np.roll(vertices, -1, axis=0), axis=1) > SAME * size]
    if len(vertices) < 3:
        raise GeometryError(f"{place}: a polygon needs at least three different vertices.")
    unit = (vertices - vertices[0]) / size
    if np.linalg.svd(unit, compute_uv=False)[1] < SAME:
        raise GeometryError(f"{place}: the polygon has no area; its vertices lie on one line.")
    if (meeting := _crossing(unit)) is not None:
        first, second = (vertices[k].tolist() for k in meeting)
        raise GeometryError(
            f"{place}: the polygon crosses or touches itself, on the sides that start at {first} and "
            f"{second}. List the vertices in order around it."
        )
    anticlockwise = cross(unit, np.roll(unit, -1, axis=0)).sum() > 0
    return Polygon(tuple(map(tuple, vertices[:: 1 if anticlockwise else -1].tolist())))


def _crossing(start: np.ndarray) -> tuple[int, int] | None:
    """Two sides of a polygon of unit size that meet anywhere but at their common vertex."""
    count, side = len(start), np.roll(start, -1, axis=0) - start
    for k in range(count):
        offset = start - start[k]
        along = np.clip(offset @ side[k] / (side[k] @ side[k]), 0, 1)
        touches = np.linalg.norm(offset - along[:, None] * side[k], axis=1) < SAME
        touches[[k, (k + 1) % count]] = False
        height = cross(side[k], offset)
        height[np.abs(height) < SAME * np.linalg.norm(side[k])] = 0
        straddled = cross(side, offset) * cross(side, offset - side[k]) < 0
        bad = touches | ((height * np.roll(height, -1) < 0) & straddled)
        if bad.any():
            return k, int(bad.argmax())
    return None


def _check_together(recipe: Recipe) -> None:
    extents = {name: extent(shape) for name, shape in recipe.shapes.items()}
    by_dimension = {box.shape[1]: name for name, box in reversed(extents.items())}
    if len(by_dimension) > 1:
        raise GeometryError(
            f'shapes: "{by_dimension[2]}" is 2-D but "{by_dimension[3]}" is 3-D. '
            "Add z = [low, high] to a ball or a polygon to make a cylinder or a prism."
        )
    if np.any(recipe.hull[0] >= recipe.hull[1]):
        raise recipe.empty()
    for name, box in extents.items():
        thinnest = float((box[1] - box[0]).min())
        least = max(SMALLEST_SHARE * recipe.size, SMALLEST_BESIDE_ORIGIN * np.abs(box).max(), 1 / LARGEST)
        if thinnest < least:
            raise GeometryError(
                f"shapes.{name}: it is {thinnest:.3g} across, too small beside the domain's size and "
                f"distance from the origin; the limit here is {least:.3g}. Check the units."
            )
