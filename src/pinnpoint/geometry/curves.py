"""Straight segments and circular arcs in the plane, and where they cut each other."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pinnpoint.geometry.base import Ball, HalfSpace
from pinnpoint.geometry.primitives import Block, Polygon, Primitive, cross, ring

# Points times curves handled at once in a search for the nearest curve.
PAIRS_AT_ONCE = 500_000
QUARTERS = np.array([[1.0, 0], [0, 1], [-1, 0], [0, -1]])


@dataclass(frozen=True, eq=False)
class Curves:
    """Directed curves. Their normals point to the right."""

    start: np.ndarray  # (n, 2)
    end: np.ndarray  # (n, 2)
    centre: np.ndarray  # (n, 2), for arcs
    radius: np.ndarray  # (n,), zero for segments; an arc is a quarter of a circle at most

    def __len__(self) -> int:
        return len(self.radius)

    def __getitem__(self, rows: np.ndarray) -> Curves:
        return Curves(self.start[rows], self.end[rows], self.centre[rows], self.radius[rows])

    @property
    def sweep(self) -> np.ndarray:
        """The angle that each curve turns through, anticlockwise."""
        return np.where(self.radius > 0, _angle(self.start - self.centre, self.end - self.centre), 0.0)

    @property
    def length(self) -> np.ndarray:
        chord = np.linalg.norm(self.end - self.start, axis=1)
        return np.where(self.radius > 0, self.radius * np.abs(self.sweep), chord)

    def reversed(self, which: np.ndarray) -> Curves:
        start, end = np.where(which[:, None], [self.end, self.start], [self.start, self.end])
        return Curves(start, end, self.centre, self.radius)

    def at(self, share: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """The point and the unit normal of each curve at this share of its length."""
        share = np.broadcast_to(share, len(self))
        chord, arc = self.end - self.start, self.radius > 0
        points = self.start + share[:, None] * chord
        normals = chord[:, ::-1] * [1, -1] / np.linalg.norm(chord, axis=1, keepdims=True)
        sweep, first = self.sweep[arc], (self.start - self.centre)[arc]
        angle = np.arctan2(first[:, 1], first[:, 0]) + share[arc] * sweep
        radial = np.column_stack([np.cos(angle), np.sin(angle)])
        points[arc] = self.centre[arc] + self.radius[arc, None] * radial
        normals[arc] = np.sign(sweep)[:, None] * radial
        return points, normals

    def project(self, points: np.ndarray) -> np.ndarray:
        """The share of each curve's length at which it is nearest to its own point."""
        chord, arc = self.end - self.start, self.radius > 0
        share = np.sum((points - self.start) * chord, axis=1) / np.sum(chord * chord, axis=1)
        middle = ((self.start + self.end) / 2 - self.centre)[arc]
        share[arc] = 0.5 + _angle(middle, (points - self.centre)[arc]) / self.sweep[arc]
        return np.clip(share, 0, 1)

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest point on any of the curves, and the normal there."""
        found, normals = np.empty_like(points), np.empty_like(points)
        step = max(1, PAIRS_AT_ONCE // len(self))
        for first in range(0, len(points), step):
            batch = points[first : first + step]
            curves = self[np.tile(np.arange(len(self)), len(batch))]
            repeated = np.repeat(batch, len(self), axis=0)
            foot, normal = curves.at(curves.project(repeated))
            gap = np.linalg.norm(foot - repeated, axis=1).reshape(len(batch), -1)
            best = gap.argmin(axis=1) + len(self) * np.arange(len(batch))
            found[first : first + step], normals[first : first + step] = foot[best], normal[best]
        return found, normals


def _angle(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.arctan2(cross(a, b), np.sum(a * b, axis=-1))


def outlines(shapes: Iterable[Primitive | HalfSpace], hull: np.ndarray) -> Curves:
    """The curves around each shape; for a half-plane, a segment that spans the `hull`."""
    parts = []
    for shape in shapes:
        centre, radius = np.zeros(2), 0.0
        if isinstance(shape, HalfSpace):
            normal, middle = np.array(shape.normal, dtype=float), hull.mean(axis=0)
            foot = middle + normal * (shape.offset - normal @ middle) / (normal @ normal)
            reach = normal[::-1] * [-1, 1] * np.linalg.norm(hull[1] - hull[0]) / np.linalg.norm(normal)
            start, end = (foot - reach)[None], (foot + reach)[None]
        else:
            if isinstance(shape, Ball):
                centre, radius = np.array(shape.centre, dtype=float), shape.radius
                start = centre + radius * QUARTERS
            else:
                assert isinstance(shape, Block | Polygon)
                start = ring(shape)
            end = np.roll(start, -1, axis=0)
        parts.append((start, end, np.tile(centre, (len(start), 1)), np.full(len(start), radius)))
    return Curves(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def split(curves: Curves, same: float) -> Curves:
    """The curves cut wherever they meet, so that no two cross or overlap in part."""
    low = np.minimum(curves.start, curves.end) - same  # arcs stay within a quadrant, so ends bound them
    high = np.maximum(curves.start, curves.end) + same
    pairs = [np.flatnonzero(np.all((low <= b) & (high >= a), axis=1)) for a, b in zip(low, high, strict=True)]
    mine = np.repeat(np.arange(len(curves)), [len(near) for near in pairs])
    other = np.concatenate(pairs)
    ours, theirs = curves[mine], curves[other]
    owners, shares, places = [], [], []
    # Ends come first, so that a cut which falls on a vertex takes the vertex's exact coordinates.
    for points in (ours.start, ours.end, theirs.start, theirs.end, *_meetings(ours, theirs, same)):
        share = ours.project(points)
        gaps = [ours.at(share)[0] - points, theirs.at(theirs.project(points))[0] - points]
        on_both = np.linalg.norm(gaps, axis=2).max(axis=0) <= 2 * same
        owners.append(mine[on_both])
        shares.append(share[on_both])
        places.append(points[on_both])
    owner, share, place = np.concatenate(owners), np.concatenate(shares), np.concatenate(places)
    order = np.lexsort((share, owner))
    apart = (np.diff(owner[order]) != 0) | (
        np.diff(share[order]) * curves.length[owner[order[1:]]] > 4 * same
    )
    kept = np.minimum.reduceat(order, np.flatnonzero(np.r_[True, apart]))
    owner, place = owner[kept], place[kept]
    runs = np.flatnonzero(owner[1:] == owner[:-1])
    return Curves(place[runs], place[runs + 1], curves.centre[owner[runs]], curves.radius[owner[runs]])


def _meetings(a: Curves, b: Curves, same: float) -> tuple[np.ndarray, np.ndarray]:
    """Two points for each pair, among which are the meetings of their whole lines or circles."""
    first, second = a.start.copy(), a.start.copy()
    a_arc, b_arc = a.radius > 0, b.radius > 0

    along, other = a.end - a.start, b.end - b.start
    turn = cross(along, other)
    rows = ~a_arc & ~b_arc & (np.abs(turn) > same * np.maximum(a.length, b.length))
    crossing = a.start[rows] + along[rows] * (cross(b.start - a.start, other)[rows] / turn[rows])[:, None]
    first[rows] = np.where(other[rows] == 0, b.start[rows], crossing)

    for line, circle, rows in ((a, b, ~a_arc & b_arc), (b, a, a_arc & ~b_arc)):
        line, circle = line[rows], circle[rows]
        direction = (line.end - line.start) / line.length[:, None]
        foot = line.start + direction * np.sum((circle.centre - line.start) * direction, axis=1)[:, None]
        first[rows], second[rows] = _chord_ends(circle, foot, direction, same)

    between = b.centre - a.centre
    apart = np.linalg.norm(between, axis=1)
    rows = a_arc & b_arc & (apart > same)
    direction = between[rows] / apart[rows, None]
    reach = (apart**2 + a.radius**2 - b.radius**2)[rows] / (2 * apart[rows])
    foot = a.centre[rows] + direction * reach[:, None]
    first[rows], second[rows] = _chord_ends(a[rows], foot, direction[:, ::-1] * [1, -1], same)
    return first, second


def _chord_ends(
    circle: Curves, foot: np.ndarray, direction: np.ndarray, same: float
) -> tuple[np.ndarray, np.ndarray]:
    height = np.linalg.norm(foot - circle.centre, axis=1)
    # A line that touches a circle within rounding meets it once, not at two nearby points.
    half = np.sqrt(np.where(circle.radius - height > same, circle.radius**2 - height**2, 0))[:, None]
    return foot - half * direction, foot + half * direction


def merged(points: np.ndarray, within: float) -> tuple[np.ndarray, np.ndarray]:
    """One of each group of points that agree `within` a distance, and each point's group."""
    keys = []
    for column in points.T:
        order = np.argsort(column, kind="stable")
        key = np.empty(len(column), dtype=int)
        key[order] = np.cumsum(np.r_[0, np.diff(column[order]) > within])
        keys.append(key)
    _, first, group = np.unique(np.column_stack(keys), axis=0, return_index=True, return_inverse=True)
    return first, group.ravel()
