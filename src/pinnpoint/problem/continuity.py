"""What is continuous where a coefficient jumps.

The derivative of a jump is a delta. Expanding a `diff` drops it, and the error estimate would never
know. So every such derivative is either part of a joint's flux, or shown not to jump, or refused.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from pinnpoint.errors import ProblemError
from pinnpoint.notation import (
    ONE,
    PIECE,
    ZERO,
    Expr,
    coordinate,
    coordinates_in,
    expand,
    find,
    has_fields,
    program,
    rewrite,
    slots,
)
from pinnpoint.notation.tree import add, factors, multiply, node
from pinnpoint.problem import switches
from pinnpoint.problem.evaluation import Sites, Uniform, condition_sites, evaluate, joint_sites
from pinnpoint.problem.fluxes import FluxTerm, divergence_form, flux_terms, spatial_order
from pinnpoint.problem.system import Condition, Equation, System

_JOINT_PROBES = 256
# Of order one, and in kelvin. The slots differ, so that a difference of two does not hide a jump.
_TRIALS = (Uniform(0.37, 0.13), Uniform(310.0, 7.0))
_SAME = 1e-7  # sqrt(x) is continuous, yet moves this much between neighbouring floats


def with_plain_lead(system: System, equation: Equation) -> tuple[Equation, Expr]:
    """Divide out a jumping factor of the highest derivative, unless it is part of the flux.

    In `c*u_xx` with c a `where`, the slope is continuous. A per-region `k` in `k*laplace(T)` is a
    conductivity, but not if the equation is of first order or the flux has a material of its own.
    Also returns the divisor.
    """
    order = spatial_order(equation.written, system.space)
    top = [
        term
        for term in flux_terms(system, equation.written, 1)
        if has_fields(term.quantity) and spatial_order(term.quantity, system.space) == order - 1
    ]
    conducts = order > 1 and not any(term.quantity.has("regional", "select") for term in top)
    for term in top if conducts else ():
        _check_conductivity(system, equation, term)

    def outside(part: Expr) -> bool:
        return part.has("select") or (part.has("regional") and not conducts)

    leads = {multiply(*filter(outside, factors(term.coefficient))) for term in top}
    if leads <= {ONE}:
        return equation, ONE
    lead = leads.pop()
    if leads or any(ZERO in expr.args for expr in factors(lead) if expr.op in ("select", "regional")):
        raise ProblemError(
            f"{equation.name}: cannot tell what is continuous where the coefficient of the highest "
            "derivative jumps. Write that term as div(...), with the coefficient inside."
        )
    terms, rest = divergence_form(equation.written, system.space)
    parts = [term.coefficient / lead * node("diff", (term.quantity,), term.axis) for term in terms]
    return dataclasses.replace(equation, written=add(*parts, rest / lead)), lead


def _check_conductivity(system: System, equation: Equation, term: FluxTerm) -> None:
    powers = [part.args for part in factors(term.coefficient) if part.op == "power"]
    if any(base.has("regional") and power.op == "number" and power.data < 0 for base, power in powers):
        raise ProblemError(
            f"{equation.name}: a per-region constant divides the highest derivative, which hides the flux "
            "that crosses a joint. Write the equation as a balance, such as rho*c*T_t = div(k*grad(T))."
        )
    across = {axis for slot in slots(expand(term.quantity)) for axis in slot.data[1]} - {term.axis}
    if term.coefficient.has("regional") and across & set(system.space):
        raise ProblemError(
            f"{equation.name}: a per-region constant multiplies a mixed derivative, which hides the flux "
            "that crosses a joint. Write the divergence of the flux or the stress, as div(...)."
        )


def differs(system: System, root: Expr, near: Sites, far: Sites) -> bool:
    """Whether the same fields give an expression other values on the two sides."""
    if not root.has("select") or not len(near):
        return False
    for trial in _TRIALS:
        here, there = (evaluate(system, [expand(root)], side, trial)[0] for side in (near, far))
        finite = np.isfinite(here) & np.isfinite(there)
        here, there = here[finite], there[finite]
        size = np.abs(here) + np.abs(there) + _rounding(system, root)
        if (np.abs(here - there) > _SAME * size).any():
            return True
    return False


def _rounding(system: System, root: Expr) -> float:
    """A size to judge by where both sides are zero but for rounding, as a ramp is at its foot."""
    inside = np.array([[*p.point, *system.bounds[1, len(system.space) :]] for p in system.geometry.pieces])
    sites = Sites(inside, np.arange(len(inside)), np.ones((len(inside), len(system.space))))
    values = np.abs(evaluate(system, [expand(root)], sites, _TRIALS[0]))
    return 1e-5 * float(values.max(initial=0, where=np.isfinite(values)))


class Joints:
    """Points on the joints of a system, to ask what jumps there."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._near, self._far = joint_sites(system, _JOINT_PROBES, np.random.default_rng(0))

    def jumps(self, root: Expr, axis: str) -> bool:
        """Whether the expression jumps across a joint that the axis passes through."""
        if axis not in self._system.space:
            return False
        assert self._near.normals is not None
        rows = np.abs(self._near.normals[:, self._system.space.index(axis)]) > 1e-6
        return differs(self._system, root, self._near[rows], self._far[rows])

    def without_false_jumps(self, root: Expr) -> Expr:
        """Carry out the derivatives of piecewise data that is continuous, such as a taper."""

        def rule(expr: Expr) -> Expr:
            data = expr.op == "diff" and expr.has("select") and not has_fields(expr)
            return expand(expr) if data and not self.jumps(expr.args[0], expr.data) else expr

        return rewrite(root, rule)

    def check_unseen(self, equation: Equation, parts: Sequence[Expr]) -> None:
        """Refuse a derivative of a jump in the parts of an equation that no joint's flux accounts for."""
        for expr in find(parts, "diff"):
            if self.jumps(expr.args[0], expr.data):
                raise ProblemError(
                    f"{equation.name}: the derivative along {expr.data} of {expr.args[0]!r}, which jumps, "
                    "is not the divergence of a flux. Keep the coefficient inside one div(...), as in "
                    "div(k*grad(u)). If a product such as k*u is what is continuous, make that the field."
                )


def check_seams(system: System) -> None:
    """`periodic` makes slopes continuous, which is wrong where two materials meet."""
    for name in system.periodic:
        axis = system.space.index(name)
        low, high = system.bounds[:, axis]
        face = frozenset(i for i, patch in enumerate(system.geometry.patches) if patch.plane == (axis, low))
        seam = Condition("", "", ZERO, "boundary", face)
        near = condition_sites(system, seam, _JOINT_PROBES, np.random.default_rng(0))
        opposite = near.points[:, : len(system.space)].copy()
        opposite[:, axis] = high
        far = dataclasses.replace(near, piece=system.geometry.locate(opposite))
        if any(differs(system, joint.quantity, near, far) for joint in system.joints):
            raise ProblemError(
                f"conditions: the two ends of the periodic axis {name} lie in different materials. Shift "
                "the range, or the materials, so that both ends lie inside the same one."
            )


def check_no_hidden_jump(system: System, name: str, written: Expr) -> None:
    """Refuse the derivative of a `where` that jumps inside a piece, or in time."""
    for expr in find(written, "diff"):
        inner = expand(expr.args[0])
        truths = [switch.args[0] for switch in find(inner, "where")]
        for test in find(truths, "call"):
            moves = has_fields(test) or expr.data in coordinates_in(test)
            if test.data in ("<", "<=") and moves and not _is_continuous(system, inner, test):
                raise ProblemError(
                    f"{name}: the derivative along {expr.data} of something that jumps where {test!r} is "
                    "not supported. In an equation, a coefficient may jump on planes and circles of a box "
                    "or a shape, or between regions; otherwise smooth the jump with tanh."
                )


def _is_continuous(system: System, root: Expr, test: Expr) -> bool:
    """Whether the expression has one value on both sides of the test, whatever the fields are."""
    gap = test.args[0] - test.args[1]
    leaves = [leaf for leaf in program(root, gap).inputs if leaf is not PIECE]
    if any(leaf.op not in ("coordinate", "field") for leaf in leaves) or gap.has("select"):
        return False
    rng, count = np.random.default_rng(0), 4096
    ranges = dict(zip(map(coordinate, system.coordinates), system.bounds.T, strict=True))
    columns = [
        rng.uniform(ranges[leaf][0], ranges[leaf][1], count)
        if leaf in ranges
        else rng.choice([-1, 1], count) * 10 ** rng.uniform(-3, 4, count)
        for leaf in leaves
    ]
    function, trial = switches.gap_of(gap, leaves), np.column_stack(columns)
    if not has_fields(gap) and len(names := coordinates_in(gap)) == 1:
        along = coordinate(name := names.pop())
        ends = [ranges[along][0], *switches.sign_changes(gap, name, *ranges[along]), ranges[along][1]]
        if len(ends) == 2:
            return True
        middles = (np.array(ends[1:]) + ends[:-1]) / 2  # so that a narrow pulse is among the trials
        trial[:, leaves.index(along)] = np.resize(middles, count)
    if not (pairs := switches.opposite_points(function, trial)):
        return False
    piece = {PIECE: rng.integers(len(system.geometry.pieces), size=len(pairs[0]))}
    *starts, here, there = (
        np.atleast_1d(program(root)(dict(zip(leaves, points.T, strict=True)) | piece)[0])
        for points in (*pairs, *switches.bisect(function, *pairs))
    )
    with np.errstate(all="ignore"):
        excess = np.abs(here - there) - _SAME * (np.abs(starts[0]) + np.abs(starts[1]) + np.abs(here))
    return bool(np.isfinite(excess).any() and not (excess > 0).any())
