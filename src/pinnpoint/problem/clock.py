"""Which way time runs: forward from the start, back from the end, or as one more axis of a box."""

from __future__ import annotations

import dataclasses

import numpy as np

from pinnpoint.errors import ProblemError
from pinnpoint.geometry import Box
from pinnpoint.notation import TIME, Expr, coordinate, find, rewrite, substitute
from pinnpoint.notation.tree import node
from pinnpoint.problem.conditions import Stated, snapped
from pinnpoint.problem.evaluation import evaluate, interior_sites
from pinnpoint.problem.system import System


def direction(system: System, stated: list[Stated]) -> int:
    """1 if the conditions are at the start, -1 if at the end, and 0 if no march through time will do."""
    if not system.span:
        return 1
    start, end = system.span
    times = {snapped(value, start, end) for one in stated for name, value in one.fixed if name == TIME}
    roots = [term.residual for term in system.equations] + [one.residual for one in stated]
    if TIME in system.periodic or _reads_the_future(system, roots):
        return 0
    if times <= {start}:
        return 1
    return -1 if times == {end} and not find(roots, "at") else 0


def _reads_the_future(system: System, roots: list[Expr]) -> bool:
    leads = [
        substitute(read.args[-1], {integral.data: limit}) - coordinate(TIME)
        for integral in find(roots, "integral")
        for read in find(integral, "at")
        for limit in integral.args[1:]
    ]
    if not (leads := [lead for lead in leads if not lead.has("regional", "normal")]):
        return False
    ahead = evaluate(system, leads, interior_sites(system, 256, np.random.default_rng(0)))
    return bool((ahead > 1e-9 * np.ptp(system.bounds[:, -1])).any())


def with_time_as_an_axis(system: System) -> System:
    if not isinstance(system.geometry, Box):
        raise ProblemError(
            "conditions: on a shape or a mesh, they may be given at one end of the time span only, and "
            "an integral may read the past only."
        )
    return dataclasses.replace(system, space=system.coordinates, geometry=Box(*system.bounds), span=None)


def mirrored(root: Expr, mirror: float | None) -> Expr:
    """The expression in the time `mirror` - t."""
    if mirror is None:
        return root

    def rule(expr: Expr) -> Expr:
        if expr is coordinate(TIME):
            return mirror - expr
        if expr.op == "at":  # its time is in the user's terms, and becomes the system's
            expr = node("at", (*expr.args[:-1], mirror - expr.args[-1]), expr.data)
        slot = expr.data[0] if expr.op == "at" else expr
        odd = slot.data[1].count(TIME) % 2 if slot.op == "field" else expr.op == "diff" and expr.data == TIME
        return -expr if odd else expr

    return rewrite(root, rule)
