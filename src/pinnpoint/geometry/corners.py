"""Where a boundary turns sharply, told apart from the facets of a curve."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from pinnpoint.geometry.base import Corner, Patch
from pinnpoint.geometry.primitives import cross
from pinnpoint.geometry.simplices import cell_facets, twins

# The least turn that is a corner: on exact shapes, and on facets that may stand for a curve.
EXACT_TURN = np.radians(10)
FACETED_TURN = np.radians(33)
# A turn below this, repeated within a quarter at both neighbours, belongs to a coarse circle.
CURVE_TURN = np.radians(55)
# Edges whose directions differ by less than this, in radians, are in line.
IN_LINE = 1e-3


def plane_corners(
    points: np.ndarray,
    facets: np.ndarray,
    normals: tuple[np.ndarray, np.ndarray],
    patch: np.ndarray,
    patches: Sequence[Patch],
    least_turn: float,
) -> tuple[Corner, ...]:
    """Corners of a 2-D boundary, whose `facets` have outward `normals` at their starts and ends."""
    at_start, at_end = normals
    leaving = defaultdict(list)
    for facet, node in enumerate(facets[:, 0].tolist()):
        leaving[node].append(facet)
    pairs = [(facet, other) for facet, node in enumerate(facets[:, 1].tolist()) for other in leaving[node]]
    before, after = np.array(pairs).T
    turn = np.arctan2(
        cross(at_end[before], at_start[after]), np.sum(at_end[before] * at_start[after], axis=1)
    )
    # Where the boundary touches itself, each wedge of the domain is closed by the sharpest left turn.
    order = np.lexsort((-turn, before))
    order = order[np.unique(before[order], return_index=True)[1]]
    before, after, turn = before[order], after[order], turn[order]
    turn_at_start, turn_at_end = np.zeros((2, len(facets)))
    turn_at_start[after], turn_at_end[before] = turn, turn
    repeated = np.maximum(abs(turn_at_start[before] - turn), abs(turn_at_end[after] - turn)) < abs(turn) / 4
    sharp = (abs(turn) > least_turn) & ~(repeated & (abs(turn) < CURVE_TURN))
    found = []
    for first, second, bend, is_sharp in zip(before, after, turn, sharp, strict=True):
        meeting = int(patch[first]), int(patch[second])
        if is_sharp or patches[meeting[0]].names != patches[meeting[1]].names:
            angle = float(np.pi - bend)
            heading = np.arctan2(at_start[second, 0], -at_start[second, 1]) + angle / 2
            inward = float(np.cos(heading)), float(np.sin(heading))
            found.append(Corner(tuple(points[facets[first, 1]].tolist()), inward, angle, meeting))
    return tuple(found)


def shared_edges(facets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each edge of a surface of triangles, directed as in its first facet; that facet; the other."""
    edges = cell_facets(facets)
    twin = twins(edges)
    once = np.flatnonzero(twin > np.arange(len(edges)))
    return edges[once], once // 3, twin[once] // 3


def reentrant_edges(
    points: np.ndarray,
    edges: np.ndarray,
    normals: tuple[np.ndarray, np.ndarray],
    patches: np.ndarray,
    least_turn: float,
) -> tuple[Corner, ...]:
    """The straight re-entrant runs among `shared_edges`, given the normal and patch on each side."""
    first, second = normals
    direction = points[edges[:, 1]] - points[edges[:, 0]]
    direction /= np.linalg.norm(direction, axis=1, keepdims=True)
    turn = np.arctan2(np.sum(np.cross(first, second) * direction, axis=1), np.sum(first * second, axis=1))
    sharp = np.flatnonzero(turn < -least_turn).tolist()
    at_node = defaultdict(list)
    for edge in sharp:
        for node in edges[edge].tolist():
            at_node[node].append(edge)
    found, seen = [], set()
    for edge in sharp:
        if edge in seen:
            continue
        seen.add(edge)
        run, curved = [edge], False
        for member in run:
            for other in (other for node in edges[member].tolist() for other in at_node[node]):
                bend = np.arccos(min(abs(direction[member] @ direction[other]), 1))
                curved |= bool(IN_LINE <= bend < CURVE_TURN)
                if bend < IN_LINE and other not in seen and set(patches[other]) == set(patches[edge]):
                    seen.add(other)
                    run.append(other)
        if curved and len(run) == 1:
            continue
        ends = points[edges[run].ravel()]
        start, end = ends[np.argsort(ends @ direction[edge])[[0, -1]]]
        inward = -(first[edge] + second[edge])
        found.append(
            Corner(
                tuple(start.tolist()),
                tuple((inward / np.linalg.norm(inward)).tolist()),
                float(np.pi - turn[edge]),
                (int(patches[edge, 0]), int(patches[edge, 1])),
                tuple((end - start).tolist()),
            )
        )
    return tuple(found)
