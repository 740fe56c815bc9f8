"""The error of given fields on a box, refined until two grids agree."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Sequence

import numpy as np

from pinnpoint.classical.narrow import slanted_ridges
from pinnpoint.classical.results import ErrorEstimate
from pinnpoint.errors import ClassicalFailure
from pinnpoint.notation import field
from pinnpoint.problem import Sites, System, Timeline, Window, interior_sites

from .banded import Exhausted, Unsolved
from .corners import Softening, soften
from .correction import Correction
from .faces import fault_on_faces
from .ladder import Ladder, Resolution, ill_posed
from .newton import Goal
from .rules import make_scheme
from .survey import Surveyor
from .task import Level, Task

# By space dimension, and whether time runs.
_RESOLUTIONS = {
    (0, True): Resolution(0, 0, 0, 0, stages=5, steps=4, most_steps=64),
    (1, False): Resolution(2, 5, 32, 160),
    (1, True): Resolution(2, 3, 20, 80),
    (2, False): Resolution(2, 4, 10, 28),
    (2, True): Resolution(1, 3, 8, 20, steps=4, most_steps=16),
    (3, False): Resolution(1, 3, 6, 10),
    (3, True): Resolution(1, 3, 4, 7, steps=4, most_steps=10),
}
_AGREEMENT = 0.2  # of the worst field's error
_LOOSE_AGREEMENT, _HOPELESS = 0.5, 0.3  # errors above this fail any tolerance, whatever their first digit
_NEGLIGIBLE = 0.01  # of the tolerance: grids that differ by less agree
_NEWTON_ACCURACY, _NEWTON_FLOOR = 3e-3, 1e-4  # of the error, and of the tolerance
_STEP_ERROR = 0.25
_INTEGRAL_NODES = 40
_MOST_RUNGS, _MOST_FAILURES, _MOST_SUSPICIONS = 12, 3, 3
_LONG_SOLVE, _SLOWER = 0.5, 4.0  # seconds; and how much longer the next grid takes
_SITES = 4096
_RIDGE_CELL = 6.0  # in widths; the points of a wider cell could all miss the ridge
_OUT_OF_REACH = 10.0  # times too wide


class GridEstimator:
    """Solves for the error of given fields with splines in space and Radau steps in time."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._surveyor = Surveyor(make_scheme(system))

    def estimate(
        self,
        windows: Sequence[Window],
        spreads: np.ndarray,
        *,
        tol: float,
        since: int = 0,
        rough: bool = False,
        deadline: float = math.inf,
    ) -> ErrorEstimate:
        """See `Estimator.estimate`."""
        system, spreads = self._system, np.asarray(spreads, dtype=float)
        goal = Goal(_NEWTON_ACCURACY, _NEWTON_FLOOR * tol, deadline)
        with np.errstate(all="ignore"):
            softening = soften(system, windows, spreads, tol)
            solved = softening.windows if softening else windows
            task = Task(
                solved, since, goal, np.zeros(len(spreads)), _INTEGRAL_NODES, _STEP_ERROR, hasty=rough
            )
            resolution = _RESOLUTIONS[len(system.space), bool(system.span)]
            ladder = Ladder(self._surveyor, task, resolution, Timeline(tuple(windows)))
            level, uncertainty, doubt = _climb(ladder, softening, spreads, tol, rough)
            if not (rough or doubt):
                doubt = fault_on_faces(solved, level.correction, tol)
            measures = self._measure(level.correction, softening, windows[since:])
        return ErrorEstimate(*measures, uncertainty, level.method, doubt)

    def _measure(
        self, correction: Correction, softening: Softening | None, windows: Sequence[Window]
    ) -> tuple[np.ndarray, np.ndarray, Sites, np.ndarray]:
        """The error over each window, at its end, and at sites."""
        times, weights = correction.instants
        ends = np.array([window.end for window in windows])
        squares = correction.squares(np.append(times, ends), softening).T
        holder = np.searchsorted(ends[:-1], times) == np.arange(len(ends))[:, None]
        rms = np.sqrt((holder * weights) @ squares[: len(times)] / (holder @ weights)[:, None])
        sites = interior_sites(self._system, _SITES, np.random.default_rng(0), correction.span)
        asked = list(map(field, self._system.fields)), sites.points, sites.piece
        values = np.column_stack(correction.read(*asked))
        if softening:
            values -= np.column_stack(softening.removed.read(*asked))
        return rms, np.sqrt(squares[len(times) :]), sites, values


def _agreement(error: float, gap: float, tol: float) -> float:
    """Less agreement will do where even a gap several times as large could not change the verdict."""
    if error + 5 * gap < tol:
        return 1.0
    settled = error > _HOPELESS or error + 3 * gap < tol or error - 3 * gap > tol
    return _LOOSE_AGREEMENT if settled else _AGREEMENT


def _coarseness(correction: Correction) -> float:
    """How many times too wide the cells are for the narrowest ridge that crosses them at a slant."""
    edges = [axis.edges for axis in correction.space.axes]
    edges += [] if correction.times is None else [correction.times]
    worst = 0.0
    for points, widths in slanted_ridges(correction.space.scheme.system):
        points = points[(edges[-1][0] <= points[:, -1]) & (points[:, -1] <= edges[-1][-1])]
        cells = [np.diff(e)[np.searchsorted(e[1:-1], x)] for e, x in zip(edges, points.T, strict=True)]
        narrow = np.isfinite(widths)
        worst = (np.array(cells)[narrow] / widths[narrow, None]).min(axis=0).max(initial=worst)
    return worst / _RIDGE_CELL


def _climb(
    ladder: Ladder, softening: Softening | None, spreads: np.ndarray, tol: float, rough: bool
) -> tuple[Level, float, str]:
    """The finest level needed, how far its error may be off, and any doubt."""
    best: Level | None = None
    uncertainty, doubt, suspicion = math.inf, "", ""
    failures, suspicions = itertools.count(1), itertools.count(1)
    took = 0.0
    for rung in range(_MOST_RUNGS):
        began = time.perf_counter()
        # A large factorisation cannot be interrupted, so it is not begun without the time for it.
        if took > _LONG_SOLVE and began + _SLOWER * took > ladder.task.goal.deadline:
            doubt = suspicion or "The time ran out before two grids agreed."
            break
        try:
            level = ladder.solve(rung, spreads, best.correction if best else None)
        except Unsolved as failure:
            exhausted = isinstance(failure, Exhausted)
            doubt = suspicion if exhausted and suspicion else str(failure)
            if exhausted or rough or next(failures) == _MOST_FAILURES:
                break
            continue
        took = time.perf_counter() - began
        if rough:
            return level, math.inf, ""
        coarse, best = best, level
        doubt = "No two grids agreed on the error, so it may lie in features too fine for them."
        if coarse is None:
            continue
        error = float((level.correction.rms(softening) / spreads).max())
        gap = float((level.correction.rms(coarse.correction) / spreads).max())
        uncertainty = gap / error if error else 0.0
        if suspicion := ill_posed(coarse, level, tol, error):
            doubt = suspicion
            if next(suspicions) == _MOST_SUSPICIONS:
                break
        elif gap <= max(_agreement(error, gap, tol) * error, _NEGLIGIBLE * tol):
            # Grids that miss a ridge may agree. That matters only if they would pass the fields.
            excess = _coarseness(level.correction) if error <= tol else 0.0
            if excess <= 1:
                return level, uncertainty, ""
            doubt = suspicion = "A slanted or moving peak in the data is narrower than the grid's cells."
            if excess > _OUT_OF_REACH:
                break
    if best is None:
        raise ClassicalFailure(doubt)
    return best, uncertainty, doubt
