"""The unbounded planes, spheres and cylinders on which the faces of a 3-D shape lie."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pinnpoint.geometry.base import Ball, HalfSpace
from pinnpoint.geometry.primitives import Block, Primitive, Prism, ring

# A face may bulge beyond its coarse facets' nodes by this share of its extent.
BULGE = 0.1


@dataclass(frozen=True)
class Plane:
    normal: tuple[float, ...]  # unit length
    offset: float

    @property
    def along_axes(self) -> tuple[int, float] | None:
        axis = int(np.abs(self.normal).argmax())
        return (axis, self.offset / self.normal[axis] + 0.0) if np.count_nonzero(self.normal) == 1 else None

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest points on the surface, and its normals there."""
        normal = np.array(self.normal)
        feet = points - np.outer(points @ normal - self.offset, normal)
        if self.along_axes:
            feet[:, self.along_axes[0]] = self.along_axes[1]
        return feet, np.tile(normal, (len(points), 1))

    def cover(self, nodes: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, float]:
        """Unit-square points spread uniformly over a part that covers `nodes`, and that part's area."""
        basis = np.linalg.svd(np.array([self.normal]))[2][1:]
        low, span = _padded((nodes - nodes[0]) @ basis.T)
        return self.project(nodes[0] + (low + span * unit) @ basis)[0], float(span.prod())


@dataclass(frozen=True)
class Round:
    """A sphere; with a centre of two coordinates, a cylinder along z."""

    centre: tuple[float, ...]
    radius: float
    along_axes = None

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        axes = len(self.centre)
        feet, normals = points.copy(), np.zeros_like(points)
        offset = points[:, :axes] - self.centre
        offset[~offset.any(axis=1), 0] = 1
        normals[:, :axes] = offset / np.linalg.norm(offset, axis=1, keepdims=True)
        feet[:, :axes] = self.centre + self.radius * normals[:, :axes]
        return feet, normals

    def cover(self, nodes: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, float]:
        # Equal heights have equal areas on a sphere, as on a cylinder.
        low, span = _padded(nodes[:, 2])
        high, angle = low + span, 2 * np.pi * unit[:, 0]
        if len(self.centre) == 3:
            low, high = np.clip([low, high], self.centre[2] - self.radius, self.centre[2] + self.radius)
        z = low + (high - low) * unit[:, 1]
        height = z - self.centre[2] if len(self.centre) == 3 else 0.0
        reach = np.sqrt(np.maximum(self.radius**2 - height**2, 0))
        x, y = self.centre[0] + reach * np.cos(angle), self.centre[1] + reach * np.sin(angle)
        return np.column_stack([x, y, z]), float(2 * np.pi * self.radius * (high - low))


Carrier = Plane | Round


def _padded(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    span = np.ptp(values, axis=0)
    return values.min(axis=0) - BULGE * span, (1 + 2 * BULGE) * span


def _plane(normal: np.ndarray | tuple[float, ...], offset: float) -> Plane:
    length = float(np.linalg.norm(normal))
    return Plane(tuple((np.array(normal) / length).tolist()), float(offset) / length)


def carriers(shape: Primitive | HalfSpace) -> list[Carrier]:
    axes = np.eye(3)
    if isinstance(shape, HalfSpace):
        return [_plane(shape.normal, shape.offset)]
    if isinstance(shape, Ball):
        return [Round(shape.centre, shape.radius)]
    if isinstance(shape, Block):
        return [_plane(axes[k], corner[k]) for k in range(3) for corner in (shape.low, shape.high)]
    assert isinstance(shape, Prism)
    found: list[Carrier] = [_plane(axes[2], shape.low), _plane(axes[2], shape.high)]
    if isinstance(shape.base, Ball):
        return found + carriers(shape.base)
    vertices = ring(shape.base)
    for start, (dx, dy) in zip(vertices, np.roll(vertices, -1, axis=0) - vertices, strict=True):
        normal = np.array([dy, -dx, 0]) / np.hypot(dx, dy)
        found.append(_plane(normal, normal[:2] @ start))
    return found
