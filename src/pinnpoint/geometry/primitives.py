"""The shapes that others are built from. Each gives a distance that is negative inside."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pinnpoint.geometry.base import Ball, HalfSpace


@dataclass(frozen=True)
class Block:
    low: tuple[float, ...]
    high: tuple[float, ...]


@dataclass(frozen=True)
class Polygon:
    vertices: tuple[tuple[float, ...], ...]  # anticlockwise, the first not repeated


@dataclass(frozen=True)
class Prism:
    """A polygon or a disc, extruded along z."""

    base: Polygon | Ball
    low: float
    high: float


Primitive = Block | Polygon | Ball | Prism


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def distance(shape: Primitive | HalfSpace, points: np.ndarray) -> np.ndarray:
    """Signed distance to the surface; outside an edge of a block or a prism, a lower bound."""
    match shape:
        case Block(low, high):
            gaps = [np.maximum(a - x, x - b) for a, b, x in zip(low, high, points.T, strict=True)]
            return np.maximum.reduce(gaps)
        case Ball(centre, radius):
            offset = points - centre
            return np.sqrt(np.einsum("ij,ij->i", offset, offset)) - radius
        case HalfSpace(normal, offset):
            return (points @ np.array(normal, dtype=float) - offset) / np.linalg.norm(normal)
        case Prism(base, low, high):
            caps = np.maximum(low - points[:, 2], points[:, 2] - high)
            return np.maximum(distance(base, points[:, :2]), caps)
        case Polygon():
            return _polygon_distance(ring(shape), points)


def _polygon_distance(vertices: np.ndarray, points: np.ndarray) -> np.ndarray:
    x, y = np.ascontiguousarray(points.T)
    squared, inside = np.full(len(x), np.inf), np.zeros(len(x), dtype=bool)
    for (x0, y0), (x1, y1) in zip(vertices, np.roll(vertices, -1, axis=0), strict=True):
        ex, ey, px, py = x1 - x0, y1 - y0, x - x0, y - y0
        along = np.clip((px * ex + py * ey) / (ex * ex + ey * ey), 0, 1)
        squared = np.minimum(squared, (px - along * ex) ** 2 + (py - along * ey) ** 2)
        inside ^= ((y0 > y) != (y1 > y)) & ((ex * py > ey * px) == (ey > 0))
    return np.where(inside, -1, 1) * np.sqrt(squared)


def ring(shape: Block | Polygon) -> np.ndarray:
    """The vertices of a flat shape, anticlockwise."""
    if isinstance(shape, Polygon):
        return np.array(shape.vertices)
    (x0, y0), (x1, y1) = shape.low, shape.high
    return np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]])


def extent(shape: Primitive) -> np.ndarray:
    """(2, dimension): the corners of the bounding box."""
    match shape:
        case Block(low, high):
            return np.array([low, high])
        case Ball(centre, radius):
            return np.array(centre) + np.array([[-radius], [radius]])
        case Prism(base, low, high):
            return np.column_stack([extent(base), [low, high]])
        case Polygon(vertices):
            return np.array([np.min(vertices, axis=0), np.max(vertices, axis=0)])
