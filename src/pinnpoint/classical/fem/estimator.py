"""The error of given fields, from a finite-element solve for their correction."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from pinnpoint.classical.fem.adaptive import affordable, pairs, solve_patiently
from pinnpoint.classical.fem.corners import graded, singular_corners
from pinnpoint.classical.fem.form import weak_form
from pinnpoint.classical.fem.levels import Answer, Level, Levels, first_times
from pinnpoint.classical.fem.peaks import UNSIGHTED, sighted
from pinnpoint.classical.fem.steady import Accuracy
from pinnpoint.classical.results import ErrorEstimate
from pinnpoint.errors import ClassicalFailure
from pinnpoint.notation import field
from pinnpoint.problem import System, Window, interior_sites

# Two levels agree when they differ by this share of the error ...
AGREEMENT = 0.25
# ... or by this share, when the difference reaches across the tolerance ...
CLOSE_AGREEMENT = 0.1
# ... or of this share of the tolerance, below which the error's exact size decides nothing.
NEGLIGIBLE = 0.15
# Newton's method need not find the error to more digits than the mesh does.
NEWTON_TOLERANCE = 1e-5
# A first mesh with more quadratic unknowns than this starts with linear elements.
LARGE = 40_000
SITES = 3000
# A network's residual may grow as 1/r^2 at a corner, and what lies within r of it then adds r^(1/2) of the
# error at worst. After this many halvings that is about one per cent.
CORNER_HALVINGS = 14
# Edges in 3-D cannot be graded so. There, a level may leave this many times the difference from the last.
EDGE_REMAINDER = 2.4


class FemEstimator:
    """An `Estimator` for any geometry. Raises ProblemError if the system has no weak form."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._levels = Levels(weak_form(system), correcting=True)
        edges = len(system.space) == 3 and singular_corners(self._levels.form)
        self._least_remainder = EDGE_REMAINDER if edges else 1.0
        self._level: Level | None = None
        self._ends: list[float] = []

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
        checked, levels = windows[since:], self._levels
        accuracy = Accuracy(NEWTON_TOLERANCE, spreads, deadline)
        # The first solve always runs to its end: without it there is nothing to report.
        patient = dataclasses.replace(accuracy, deadline=math.inf)
        answer = solve_patiently(levels, self._start(checked), patient, windows)
        if rough:
            return self._summary(answer, checked, math.inf, "")
        uncertainty, doubt = math.inf, ""
        try:
            for pair in pairs(levels, answer, accuracy, windows):
                answer, doubt = pair.fine, pair.doubt
                error, gap = (
                    (answer.rms(answer.samples[2]) / spreads).max(),
                    max(pair.remainder, self._least_remainder * pair.distance),
                )
                uncertainty = float(gap / error) if error > 0 else 0.0
                agreement = CLOSE_AGREEMENT if error <= tol < error + gap else AGREEMENT
                settled = gap <= agreement * max(error, NEGLIGIBLE * tol)
                # Beside an edge the levels agree too slowly for that, so it is enough that tol is safe.
                settled |= self._least_remainder > 1 and gap <= error and error + gap <= tol
                if settled and not pair.premature:
                    self._level = pair.coarse.level
                    if error <= tol and sighted(self._system, answer.level) is not answer.level:
                        doubt = doubt or UNSIGHTED
                    break
        except ClassicalFailure as failure:
            doubt = doubt or f"two meshes did not agree on the error: {failure}"
        estimate = self._summary(answer, checked, uncertainty, doubt)
        # Beside an edge each level finds more error than the last, so the estimate goes halfway to its bound.
        lean = 1 + min(uncertainty, 1.0) / 2 if self._least_remainder > 1 else 1.0
        return dataclasses.replace(estimate, rms=lean * estimate.rms, final=lean * estimate.final)

    def _start(self, checked: Sequence[Window]) -> Level:
        """The level that was enough last time, or a coarse one."""
        system, form = self._system, self._levels.form
        if self._level is None:
            level = Level(graded(form, system.geometry.mesh(), CORNER_HALVINGS), 2, None)
            if not form.mixed and level.unknowns(form) > LARGE:
                level = dataclasses.replace(level, degree=1)
            if not affordable(form, level):
                raise ClassicalFailure(f"{level.describe()} would not fit in memory")
            self._level = level
        ends = [checked[0].start, *(window.end for window in checked)]
        if ends != self._ends:
            times = first_times(system, ends) if system.span else None
            self._level, self._ends = sighted(system, dataclasses.replace(self._level, times=times)), ends
        return self._level

    def _summary(
        self, answer: Answer, checked: Sequence[Window], uncertainty: float, doubt: str
    ) -> ErrorEstimate:
        system, (times, weights, states) = self._system, answer.samples
        squares = answer.discrete.squares(states)
        holder = np.searchsorted([window.end for window in checked[:-1]], times)
        held = [np.flatnonzero(holder == index) for index in range(len(checked))]
        rms = np.sqrt([np.average(squares[rows], axis=0, weights=weights[rows]) for rows in held])
        final = np.sqrt([squares[rows[-1]] for rows in held])
        sites = interior_sites(system, SITES, np.random.default_rng(0), (checked[0].start, checked[-1].end))
        values = answer.fields.read([field(name) for name in system.fields], sites.points, sites.piece)
        return ErrorEstimate(
            rms, final, sites, np.column_stack(values), uncertainty, answer.level.describe(), doubt
        )
