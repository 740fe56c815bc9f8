"""Takes a velocity out of the corners where its value depends on the direction of approach.

A network with the angle about a corner as an input does that, even where the true velocity is
continuous. No spline can cancel such a jump, and what is left of it drives a false pressure whose
mean square is the same on every grid. So the grid solves for the whole velocity there instead.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pinnpoint.notation import ONE, Expr, coordinate, derivative, field
from pinnpoint.notation.tree import call
from pinnpoint.problem import Fields, Sites, System, Timeline, Window, evaluate

from .assembly import Station, read_given
from .correction import batches
from .spaces import Space
from .structure import find_constraint

_RADIUS = 0.06  # of the shorter side: several cells of a graded grid, and a small part of the flow
_APPROACHES = 1e-7 * np.array([[1, 1], [1, 1e-4], [1e-4, 1]])  # along the diagonal, and along each face
_HARMLESS = 0.1  # of the tolerance; the false pressure is smaller than the jump that drives it


@dataclass(frozen=True)
class _Scaled:
    system: System
    fields: Fields
    factors: dict[str, Expr]

    def read(self, wanted: Sequence[Expr], points: np.ndarray, piece: np.ndarray) -> list[np.ndarray]:
        roots = [derivative(self.factors[name] * field(name), by) for name, by in (s.data for s in wanted)]
        return list(evaluate(self.system, roots, Sites(points, piece), self.fields))


@dataclass(frozen=True)
class Softening:
    windows: list[Window]  # the fields to correct
    removed: Fields  # the given fields, less those

    def on_grid(self, space: Space, times: np.ndarray) -> Iterator[list[np.ndarray]]:
        wanted, station = list(map(field, space.scheme.system.fields)), Station(space, space.nodes)
        for some in batches(space, times):
            yield list(read_given(self.removed, wanted, [station], some)[0].values())


def soften(system: System, windows: Sequence[Window], spreads: np.ndarray, tol: float) -> Softening | None:
    """None where there is no such corner."""
    if len(system.space) != 2 or not (constraint := find_constraint(system)):
        return None
    velocities = [name for name in constraint.velocities if name]
    scales = spreads[[system.fields.index(name) for name in velocities]]
    bounds, whole, kept = system.geometry.bounds, Timeline(tuple(windows)), ONE
    radius = _RADIUS * float(np.ptp(bounds, axis=0).min())
    for sides in itertools.product((0, 1), repeat=2):
        corner = bounds[sides, (0, 1)]
        near = np.tile(corner + _APPROACHES * (bounds.mean(axis=0) - corner), (len(windows), 1))
        times = np.repeat([(window.start + window.end) / 2 for window in windows], len(_APPROACHES))
        points = np.column_stack([near, times]) if system.span else near
        values = np.array(whole.read(list(map(field, velocities)), points, system.geometry.locate(near)))
        diagonal, first, second = (values / scales[:, None]).reshape(-1, len(_APPROACHES)).T
        # Where the two faces disagree, the true velocity jumps too, and the given one is the better guide.
        if np.abs(diagonal - (first + second) / 2).max() > max(_HARMLESS * tol, np.abs(first - second).max()):
            x, y = (coordinate(name) - float(at) for name, at in zip(system.space, corner, strict=True))
            kept = kept * (1 - call("exp", -(x**2 + y**2) / radius**2))
    if kept is ONE:
        return None
    factors = {name: kept if name in velocities else ONE for name in system.fields}
    softened = [dataclasses.replace(w, fields=_Scaled(system, w.fields, factors)) for w in windows]
    return Softening(softened, _Scaled(system, whole, {name: 1 - f for name, f in factors.items()}))
