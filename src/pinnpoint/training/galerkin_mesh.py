"""The mesh that Galerkin training uses, and the finer solution against which its answer is judged."""

from __future__ import annotations

import dataclasses
import functools
import math
from dataclasses import dataclass

import numpy as np

from pinnpoint.classical.blind_spots import blind_spot
from pinnpoint.classical.fem.adaptive import Pair, affordable, solve_patiently
from pinnpoint.classical.fem.fields import MeshFields
from pinnpoint.classical.fem.form import WeakForm, weak_form
from pinnpoint.classical.fem.levels import Answer, Level, Levels
from pinnpoint.classical.fem.peaks import UNSIGHTED, sighted
from pinnpoint.classical.fem.solver import first_level, refine_until
from pinnpoint.classical.fem.steady import Accuracy, Exhausted
from pinnpoint.classical.results import ErrorEstimate
from pinnpoint.errors import ProblemError
from pinnpoint.notation import field
from pinnpoint.problem import Settings, evaluate
from pinnpoint.training.checking import Check, Checker
from pinnpoint.training.run import Run
from pinnpoint.training.stretch import whole

# The mesh's error, with the doubt about it, may take this share of tol. The network has the rest.
MESH_SHARE = 0.6
# Refinement may take this share of the time budget.
TIME_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Meshing:
    answer: Answer  # the finite-element solution on the mesh that is trained on

    reference: Pair | None  # its fine level stands in for the exact solution
    spreads: np.ndarray
    shortfall: str  # why refinement ended early, if it did

    @functools.cached_property
    def error(self) -> float:
        """The mesh's own."""
        return float(self.errors(self.answer.fields).max())

    @functools.cached_property
    def margin(self) -> float:
        """How far the reference may itself be from the exact solution."""
        if self.reference is None:
            return math.inf
        return self.reference.remainder * float((self.reference.spreads / self.spreads).max())

    def distance(self, fields: MeshFields) -> float:
        """From the finite-element solution, for the worst field."""
        answer = self.answer
        return float((answer.rms(answer.difference(fields)) / self.spreads).max())

    def errors(self, fields: MeshFields) -> np.ndarray:
        """(fields,): from the reference."""
        if self.reference is None:
            return np.full(len(self.spreads), math.inf)
        fine = self.reference.fine
        return fine.rms(fine.difference(fields)) / self.spreads

    def check(self, fields: MeshFields, tol: float) -> Check:
        if self.reference is None:
            return Check(math.inf, "no finer mesh could be solved to compare with.")
        fine, errors = self.reference.fine, self.errors(fields)
        system, error, doubt = fine.discrete.form.system, float(errors.max()), self.reference.doubt
        if not doubt and sighted(system, fine.level) is not fine.level:
            doubt = UNSIGHTED
        if not doubt and error <= tol:
            doubt = blind_spot(system, fine.fields, system.span, tol).rstrip(".")
        if not doubt and error <= tol < error + self.margin:
            doubt = f"the finer mesh that measures it may itself be off by {self.margin:.1e}"
        sites, slots = whole(system).survey, [field(name) for name in system.fields]
        values = (evaluate(system, slots, sites, fine.fields) - evaluate(system, slots, sites, fields)).T
        final = np.sqrt(fine.discrete.squares(fine.difference(fields)[-1:]))
        uncertainty = self.margin / error if error else 0.0
        method = fine.level.describe()
        estimate = ErrorEstimate(
            (errors * self.spreads)[None], final, sites, values, uncertainty, method, doubt
        )
        return Check(error, doubt and f"{doubt}.", errors, (final / self.spreads).max(axis=1), estimate)


def _first_level(form: WeakForm, settings: Settings) -> Level:
    if settings.element == "P1" and form.mixed:
        raise ProblemError(
            'element: "P1" is not stable with a pressure. Use "P2", which pairs it with a P1 pressure.'
        )
    level = first_level(form, settings.mesh_size, settings.time_steps, grade=not settings.pin_mesh)
    return dataclasses.replace(level, degree=int(settings.element[1])) if settings.element else level


def choose_mesh(checker: Checker, run: Run, shifted: bool) -> Meshing:
    """Refine until the mesh leaves room for the network within tol, unless it is pinned.

    With `shifted`, the user's fields differ from the system's by a known part, and so do their spreads.
    """
    system, settings = checker.system, run.settings
    form, tol = weak_form(system), settings.tol
    levels = Levels(form, correcting=False)
    deadline = run.deadline - (1 - TIME_SHARE) * (
        settings.max_seconds - run.seconds
    )  # a share of what is left

    def spreads_of(answer: Answer, own: np.ndarray) -> np.ndarray:
        theirs = checker.moments([whole(system).window(answer.fields)])[1] if shifted else own
        return np.where(theirs > 0, theirs, own)

    def enough(pair: Pair) -> bool:
        return (pair.distance + pair.remainder) * (
            pair.spreads / spreads_of(pair.fine, pair.spreads)
        ).max() <= MESH_SHARE * tol

    fixed_steps = settings.pin_mesh and settings.time_steps is not None
    found = refine_until(
        levels, _first_level(form, settings), enough, deadline, settings.pin_mesh, fixed_steps
    )
    pair = reference = found.pair
    if pair and found.shortfall and pair.distance < tol and affordable(form, pair.fine.level, finer=True):
        # The verdict hangs on the reference's own error, which one more level makes far smaller.
        try:
            accuracy = Accuracy(deadline=deadline)
            accuracy.check_time(pair.fine.seconds * 2 ** len(system.space))
            third = solve_patiently(levels, levels.finer(pair.fine.level), accuracy, (), pair.fine)
            reference = Pair(pair.fine, third, pair.distance)
        except Exhausted:
            pass
    answer = pair.coarse if pair else found.first
    spreads = (
        spreads_of(reference.fine, reference.spreads) if reference else spreads_of(answer, answer.spreads())
    )
    meshing = Meshing(answer, reference, spreads, found.shortfall)
    measured = f"its own error is {meshing.error:.1e}" if reference else "its own error could not be measured"
    run.note("mesh", f"{answer.level.describe()}; {measured}")
    return meshing
