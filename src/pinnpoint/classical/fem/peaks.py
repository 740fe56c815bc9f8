"""Narrow peaks and fast waves in the data, which could fall between the points of two levels alike."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np

from pinnpoint.classical.fem.elements import local_edges, local_nodes
from pinnpoint.classical.fem.levels import Level, halved
from pinnpoint.classical.narrow import to_follow
from pinnpoint.geometry import refine
from pinnpoint.notation import TIME, Expr, coordinates_in, find
from pinnpoint.problem import Sites, System, evaluate
from pinnpoint.problem.peaks import is_data

# A cell or step is too coarse if the exponent comes this near its peak there, and also varies this much.
NEAR, STEEP = 5.0, 20.0
# A peak whose exponent stays below this adds nothing, whatever multiplies it.
ABSENT = -100.0
# With a longer phase in one cell, a wave can vanish at the nodes of the next level too.
LONGEST_PHASE = 3 * math.pi
MAX_ROUNDS = 30
# Following a ridge or a wave stops at this many nodes times instants, or this many added cells.
MAX_VALUES, MAX_CELLS = 1_000_000, 10_000
UNSIGHTED = "a peak or a wave in the data is narrower than the cells or the time steps"


@dataclass(frozen=True)
class _Trail:
    """The logarithm of a peak or the phase of a wave, and the patches to which it is confined, if any."""

    expr: Expr
    patches: frozenset[int]
    is_phase: bool = False


@functools.lru_cache(maxsize=8)
def _trails(system: System) -> tuple[_Trail, ...]:
    trails = [
        _Trail(-remoteness, getattr(term, "patches", frozenset()))
        for term in system.terms
        for remoteness in to_follow(system, term)
    ]
    # Given values are read only at the nodes, and halving keeps those in step with a wave.
    trails += [
        _Trail(call.args[0], condition.patches, is_phase=True)
        for condition in system.conditions
        for call in find(condition.residual, "call")
        if call.data in ("sin", "cos")
        and is_data(call)
        and not call.has("where")
        and _is_polynomial(call.args[0])
    ]
    return tuple(dict.fromkeys(trails))


def _is_polynomial(phase: Expr) -> bool:
    """Any other phase, such as an angle, may jump, and is not in step with the nodes anyway."""
    return not phase.has("call", "user") and all(
        power.args[1].op == "number" and power.args[1].data > 0 for power in find(phase, "power")
    )


def sighted(system: System, level: Level) -> Level:
    """The level, refined until every peak and wave spans a cell and a step. The same object if they do."""
    most_cells = len(level.mesh.cells) + MAX_CELLS
    for trail in _trails(system):
        level = _following(system, level, trail, most_cells)
    return level


def _following(system: System, start: Level, trail: _Trail, most_cells: int) -> Level:
    level, uniform = start, system.periodic and len(system.space) > 1
    for _ in range(MAX_ROUNDS):
        cells, steps, peak, size = _coarse(system, level, trail)
        if not len(cells) + len(steps):
            return start if peak < ABSENT and not trail.is_phase else level
        if (level is not start and size > MAX_VALUES) or len(level.mesh.cells) > most_cells:
            break
        mesh = refine(system.geometry, level.mesh, None if uniform else cells) if len(cells) else level.mesh
        level = Level(mesh, level.degree, halved(level.times, steps))
    return level


def _coarse(system: System, level: Level, trail: _Trail) -> tuple[np.ndarray, np.ndarray, float, int]:
    """The cells and the steps that are too coarse, the highest value seen, and the number of values."""
    mesh, instants, dimension = level.mesh, halved(level.times), len(system.space)
    places, cells = local_nodes(dimension, 2), np.arange(len(mesh.cells))
    if trail.patches:
        facets = mesh.facets[np.isin(mesh.patch, list(trail.patches))]
        cells = cells[np.isin(mesh.cells, facets).any(axis=1)]
    points = (places @ mesh.points[mesh.cells[cells]]).reshape(-1, dimension)
    piece = np.repeat(mesh.piece[cells], len(places))
    if instants is not None and TIME in coordinates_in(trail.expr):
        points = np.column_stack([np.tile(points, (len(instants), 1)), np.repeat(instants, len(points))])
        piece = np.tile(piece, len(instants))
    elif instants is not None:
        points = np.column_stack([points, np.full(len(points), instants[0])])
    values = evaluate(system, [trail.expr], Sites(points, piece))[0].reshape(-1, len(cells), len(places))
    values[~np.isfinite(values)] = np.nan
    peak = np.fmax.reduce(values, axis=None)

    def too_coarse(
        first: np.ndarray, middle: np.ndarray, last: np.ndarray, axis: int | tuple[()]
    ) -> np.ndarray:
        """A parabola stays between its ends and the point where its tangents there meet."""
        control = 2 * middle - (first + last) / 2
        high = np.maximum(np.maximum(first, last), control).max(axis=axis)
        low = np.minimum(np.minimum(first, last), control).min(axis=axis)
        return high - low > LONGEST_PHASE if trail.is_phase else (high > peak - NEAR) & (high - low > STEEP)

    ends = values[..., local_edges(dimension)]
    in_space = too_coarse(ends[..., 0], values[..., dimension + 1 :], ends[..., 1], axis=2)
    in_time = too_coarse(values[:-1:2], values[1::2], values[2::2], axis=())
    steps = np.flatnonzero(in_time.any(axis=(1, 2)))
    return cells[np.flatnonzero(in_space.any(axis=0))], steps, peak, values.size
