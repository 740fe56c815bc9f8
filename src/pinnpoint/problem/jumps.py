"""Where coefficients jump: the pieces of the geometry, and the breaks in time."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from pinnpoint.errors import GeometryError, ProblemError, suggest
from pinnpoint.geometry import Ball, Geometry, HalfSpace
from pinnpoint.notation import (
    ONE,
    TIME,
    ZERO,
    Expr,
    coordinate,
    coordinates_in,
    expand,
    find,
    has_fields,
    number,
    program,
    rewrite,
    substitute,
)
from pinnpoint.notation.tree import add, factors, node, select, where
from pinnpoint.problem.evaluation import Sites, evaluate
from pinnpoint.problem.fluxes import divergence_form, jumping_factor, spatial_order
from pinnpoint.problem.system import Equation, System

_SEARCH_POINTS = 1 << 16
_MOST_CUTS = 32  # more switches than this along an axis are a texture, and are left to the network
_MOST_BREAKS = 2000


def comparisons(roots: Sequence[Expr]) -> list[Expr]:
    """The comparisons of `where` that depend on coordinates alone."""
    found = [expr for expr in find(roots, "call") if expr.data in ("<", "<=")]
    return [expr for expr in found if not has_fields(expr) and not expr.has("dummy", "normal", "regional")]


def sign_changes(gap: Expr, name: str, low: float, high: float) -> list[float]:
    """Where a function of one coordinate changes sign, strictly inside a range."""

    def negative(values: np.ndarray) -> np.ndarray:
        return program(gap)({coordinate(name): values})[0] < 0

    grid = np.linspace(low, high, _SEARCH_POINTS + 1)
    signs = negative(grid)
    rows = np.flatnonzero(signs[1:] != signs[:-1])
    left, right = grid[rows], grid[rows + 1]
    for _ in range(50):
        middle = (left + right) / 2
        same = negative(middle) == signs[rows]
        left, right = np.where(same, middle, left), np.where(same, right, middle)
    return distinct([float(f"{root:.14g}") for root in right], low, high)


def distinct(values: Sequence[float], low: float, high: float) -> list[float]:
    """Sorted, without repeats and without the ends of the range."""
    slack, kept = 1e-10 * (high - low), [low]
    for value in sorted(values):
        if kept[-1] + slack < value < high - slack:
            kept.append(value)
    return kept[1:]


def time_breaks(system: System, roots: Sequence[Expr]) -> list[float]:
    if not system.span:
        return []
    timed = [test for test in comparisons(roots) if coordinates_in(test) == {TIME}]
    found = [time for test in timed for time in sign_changes(test.args[0] - test.args[1], TIME, *system.span)]
    if len(found) > _MOST_BREAKS:
        raise ProblemError(f"the problem switches more than the limit of {_MOST_BREAKS:,} times.")
    return found


def plane(system: System, name: str, position: float) -> HalfSpace:
    return HalfSpace(tuple(float(axis == name) for axis in system.space), position)


def _dividers(system: System, test: Expr) -> list[HalfSpace | Ball] | None:
    """The planes or the ball on which a comparison switches; None if it is anything else."""
    gap, names = test.args[0] - test.args[1], coordinates_in(test)
    if not names or not names <= set(system.space):
        return None
    low, high = system.geometry.bounds
    if len(names) == 1:
        axis = system.space.index(name := names.pop())
        roots = sign_changes(gap, name, low[axis], high[axis])
        return [plane(system, name, root) for root in roots] if len(roots) <= _MOST_CUTS else None
    if len(low) > 3:
        return None
    # Find points of the surface by bisection, and see whether a |x|^2 + b.x + c = 0 passes through all.
    size, centre = float(np.max(high - low)), (low + high) / 2
    trial = np.random.default_rng(0).uniform(low, high, (_SEARCH_POINTS, len(low)))

    def negative(points: np.ndarray) -> np.ndarray:
        return program(gap)(dict(zip(map(coordinate, system.space), points.T, strict=True)))[0] < 0

    signs = negative(trial)
    if signs.all() or not signs.any():
        return None
    inner, outer = (np.resize(trial[side], (200, len(low))) for side in (signs, ~signs))
    for _ in range(55):
        middle = (inner + outer) / 2
        same = negative(middle)[:, None]
        inner, outer = np.where(same, middle, inner), np.where(same, outer, middle)
    unit = (inner - centre) / size
    _, values, vectors = np.linalg.svd(np.column_stack([(unit**2).sum(1), unit, np.ones(len(unit))]))
    if values[-1] > 1e-9 * values[0]:
        return None
    a, b, c = vectors[-1, 0], vectors[-1, 1:-1], vectors[-1, -1]
    if abs(a) < 1e-9:
        length = np.linalg.norm(b)
        return [HalfSpace(tuple(b / length), float((b @ centre - c * size) / length))]
    radius = size * np.sqrt(b @ b / (4 * a * a) - c / a)
    return [Ball(tuple(centre - size * b / (2 * a)), float(radius))]


def divide(
    system: System, regions: Sequence[str], planes: Sequence[HalfSpace]
) -> tuple[Geometry, list[Expr]]:
    """The geometry in pieces, and the comparisons that are now constant in each piece."""
    tests = comparisons([equation.written for equation in system.equations])
    found = {test: dividers for test in tests if (dividers := _dividers(system, test)) is not None}
    every = list(dict.fromkeys(itertools.chain(planes, *found.values())))
    if not regions and not every:
        return system.geometry, list(found)
    try:
        return system.geometry.partition(regions, every), list(found)
    except GeometryError:  # a mesh cannot be cut; the jump then stays inside its cells
        return system.geometry.partition(regions, planes), []


def regions_used(constants: Sequence[Expr], geometry: Geometry) -> list[str]:
    used = []
    for expr in find(constants, "regional"):
        name, regions = expr.data
        for region in regions:
            if region not in geometry.regions:
                known = f"They are {', '.join(geometry.regions)}." if geometry.regions else "It has none."
                hint = suggest(region, geometry.regions)
                raise ProblemError(
                    f'constants.{name}: "{region}" is not a region of the domain. {known}{hint}'
                )
        used += regions
    return list(dict.fromkeys(used))


def resolve_regions(root: Expr, geometry: Geometry) -> Expr:
    """Per-region constants as `select` nodes."""

    def rule(expr: Expr) -> Expr:
        if expr.op != "regional":
            return expr
        name, regions = expr.data
        options = []
        for piece in geometry.pieces:
            listed = [
                value for region, value in zip(regions, expr.args, strict=True) if region in piece.regions
            ]
            if not listed:
                whole = geometry.partition(geometry.regions).pieces
                bare = sorted({r for p in whole if p.regions.isdisjoint(regions) for r in p.regions})
                near = ", ".join(f"{value:.4g}" for value in piece.point)
                place = f"the region {' or '.join(bare)}" if bare else "part of the domain"
                raise ProblemError(f"constants.{name} has no value for {place}, near ({near}).")
            options.append(listed[0])
        return select(options)

    return rewrite(root, rule) if root.has("regional") else root


def resolve_wheres(system: System, root: Expr, settled: Sequence[Expr]) -> Expr:
    """Each `where` that is constant in every piece as a `select`, which has a value on each side."""
    pieces = system.geometry.pieces
    inside = np.array([[*piece.point, *system.bounds[0, len(system.space) :]] for piece in pieces])
    truths = evaluate(system, settled, Sites(inside, np.arange(len(pieces))))
    known = [dict(zip(settled, map(number, column), strict=True)) for column in truths.T]

    def rule(expr: Expr) -> Expr:
        if expr.op != "where":
            return expr
        return select([where(substitute(expr.args[0], truth), *expr.args[1:]) for truth in known])

    return rewrite(root, rule) if settled and root.has("where") else root


def with_plain_lead(system: System, equation: Equation) -> tuple[Equation, Expr]:
    """Divide out a `where` that multiplies the highest derivative: in `c*u_xx`, the slope is continuous.

    Also returns the divisor.
    """
    terms, rest = divergence_form(equation.written, system.space)
    order = spatial_order(equation.written, system.space)
    top = [term for term in terms if spatial_order(term.quantity, system.space) == order - 1]
    for term in top:
        powers = [part.args for part in factors(term.coefficient) if part.op == "power"]
        if order > 1 and any(base.has("regional") and power is number(-1) for base, power in powers):
            raise ProblemError(
                f"{equation.name}: a per-region constant divides the highest derivative, which hides the flux "
                "that crosses a joint. Write the equation as a balance, such as rho*c*T_t = div(k*grad(T))."
            )
    leads = {jumping_factor(term.coefficient) for term in top}
    if leads <= {ONE}:
        return equation, ONE
    lead = leads.pop()
    if leads or any(ZERO in expr.args for expr in factors(lead) if expr.op == "select"):
        raise ProblemError(
            f"{equation.name}: cannot tell what is continuous where the coefficient of the highest "
            "derivative jumps. Write that term as div(...), with the coefficient inside."
        )
    parts = [term.coefficient / lead * node("diff", (term.quantity,), term.axis) for term in terms]
    return dataclasses.replace(equation, written=add(*parts, rest / lead)), lead


def check_no_hidden_jump(equation: Equation) -> None:
    """The derivative of a jump is a delta, and dropping it would silently solve another problem."""
    for expr in find(equation.written, "diff"):
        for switch in find(expand(expr.args[0]), "where"):
            if has_fields(switch.args[0]) or expr.data in coordinates_in(switch.args[0]):
                raise ProblemError(
                    f"{equation.name}: the derivative along {expr.data} of something that jumps where "
                    f"{switch.args[0]!r} is not supported. A coefficient may jump on planes and circles of a box or "
                    "a shape, or between regions; otherwise smooth the jump with tanh."
                )
