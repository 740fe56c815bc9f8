"""Narrow peaks in the data, which could fall between the quadrature points of two levels alike."""

from __future__ import annotations

import numpy as np

from pinnpoint.classical.fem.elements import local_edges, local_nodes
from pinnpoint.classical.fem.levels import Level, halved
from pinnpoint.geometry import refine
from pinnpoint.notation import Expr, find
from pinnpoint.problem import Sites, System, evaluate
from pinnpoint.problem.peaks import remoteness_of

# A cell or step is too coarse if the exponent comes this near its peak there, and also varies this much.
NEAR, STEEP = 5.0, 20.0
# A peak whose exponent stays below this adds nothing, whatever multiplies it.
ABSENT = -100.0
MAX_ROUNDS = 30
# A ridge that takes more nodes times instants than this to follow is by then in plain sight.
MAX_VALUES = 4_000_000


def _exponents(system: System) -> dict[tuple[Expr, frozenset[int]], None]:
    """The logarithm of each peak, with the patches to which it is confined, if any."""
    trees = [(equation.residual, frozenset[int]()) for equation in system.equations]
    trees += [(condition.residual, condition.patches) for condition in system.conditions]
    return {
        (-remoteness, patches): None
        for tree, patches in trees
        for call in find(tree, "call")
        if call.data in ("exp", "cosh") and (remoteness := remoteness_of(call))
    }


def sighted(system: System, level: Level) -> Level:
    """The level, refined until every peak is a cell and a step wide. The same object if it already is."""
    for exponent, patches in _exponents(system):
        level = _following(system, level, exponent, patches)
    return level


def _following(system: System, start: Level, exponent: Expr, patches: frozenset[int]) -> Level:
    level, dimension = start, len(system.space)
    places, edges = local_nodes(dimension, 2), local_edges(dimension)
    for _ in range(MAX_ROUNDS):
        mesh, instants = level.mesh, halved(level.times)
        cells = np.arange(len(mesh.cells))
        if patches:
            cells = cells[np.isin(mesh.cells, mesh.facets[np.isin(mesh.patch, list(patches))]).any(axis=1)]
        points = (places @ mesh.points[mesh.cells[cells]]).reshape(-1, dimension)
        piece = np.repeat(mesh.piece[cells], len(places))
        if instants is not None:
            points = np.column_stack([np.tile(points, (len(instants), 1)), np.repeat(instants, len(points))])
            piece = np.tile(piece, len(instants))
        values = evaluate(system, [exponent], Sites(points, piece))[0].reshape(-1, len(cells), len(places))
        values[~np.isfinite(values)] = np.nan
        peak = np.fmax.reduce(values, axis=None)
        ends = values[..., edges]
        in_space = _too_coarse(ends[..., 0], values[..., dimension + 1 :], ends[..., 1], peak, axis=2)
        in_time = _too_coarse(values[:-1:2], values[1::2], values[2::2], peak, axis=())
        marked, steps = cells[np.flatnonzero(in_space.any(axis=0))], np.flatnonzero(in_time.any(axis=(1, 2)))
        if not len(marked) + len(steps) or (level is not start and values.size > MAX_VALUES):
            break
        if len(marked):
            mesh = refine(system.geometry, mesh, None if system.periodic and dimension > 1 else marked)
        level = Level(mesh, level.degree, halved(level.times, steps))
    return start if peak < ABSENT and not len(marked) + len(steps) else level


def _too_coarse(
    first: np.ndarray, middle: np.ndarray, last: np.ndarray, peak: float, axis: int | tuple[()]
) -> np.ndarray:
    """A parabola stays between its ends and the point where its tangents there meet."""
    control = 2 * middle - (first + last) / 2
    high = np.maximum(np.maximum(first, last), control).max(axis=axis)
    low = np.minimum(np.minimum(first, last), control).min(axis=axis)
    return (high > peak - NEAR) & (high - low > STEEP)
