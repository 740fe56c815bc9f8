"""Where coefficients jump: the pieces of the geometry, and the breaks in time."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from pinnpoint.errors import GeometryError, ProblemError, suggest
from pinnpoint.geometry import Ball, Geometry, HalfSpace
from pinnpoint.notation import (
    TIME,
    Expr,
    coordinate,
    coordinates_in,
    expand,
    find,
    has_fields,
    number,
    rewrite,
    substitute,
)
from pinnpoint.notation.effort import spend
from pinnpoint.notation.tree import Op, select, where
from pinnpoint.problem.evaluation import Sites, evaluate
from pinnpoint.problem.switches import distinct, gap_of, plane_or_ball, sign_changes
from pinnpoint.problem.system import System

_MOST_CUTS = 32  # more switches than this along an axis are a texture, and are left to the network
_MOST_BREAKS = 2000
_MOST_SURFACES = 64  # planes at a slant, and balls: cutting a shape costs far more than cutting a box


def comparisons(roots: Sequence[Expr]) -> list[Expr]:
    """The comparisons of `where` that depend on coordinates alone."""
    found = [expr for expr in find(roots, "call") if expr.data in ("<", "<=")]
    others: tuple[Op, ...] = ("dummy", "normal", "regional", "delta", "integral")
    return [expr for expr in found if not has_fields(expr) and not expr.has(*others)]


def time_breaks(system: System, roots: Sequence[Expr]) -> tuple[float, ...]:
    if not system.span:
        return ()
    timed = [test for test in comparisons(roots) if coordinates_in(test) == {TIME} and not test.has("piece")]
    found = [time for test in timed for time in sign_changes(test.args[0] - test.args[1], TIME, *system.span)]
    if len(found := distinct(found, *system.span)) > _MOST_BREAKS:
        raise ProblemError(f"the problem switches more than the limit of {_MOST_BREAKS:,} times.")
    return tuple(found)


def plane(system: System, name: str, position: float) -> HalfSpace:
    return HalfSpace(tuple(float(axis == name) for axis in system.space), position)


def _dividers(system: System, test: Expr) -> list[HalfSpace | Ball] | None:
    """The planes or the ball on which a comparison switches; None if it is anything else."""
    gap, names = expand(test.args[0] - test.args[1]), coordinates_in(test)
    if not names or not names <= set(system.space):
        return None
    low, high = system.geometry.bounds
    if len(names) == 1:
        axis = system.space.index(name := names.pop())
        roots = sign_changes(gap, name, low[axis], high[axis])
        return [plane(system, name, root) for root in roots] if len(roots) <= _MOST_CUTS else None
    if len(low) > 3:
        return None
    surface = plane_or_ball(gap_of(gap, [coordinate(name) for name in system.space]), low, high)
    return [surface] if surface else None


def divide(
    system: System, regions: Sequence[str], planes: Sequence[HalfSpace]
) -> tuple[Geometry, list[Expr]]:
    """The geometry in pieces, and the comparisons that are now constant in each piece."""
    tests = comparisons([equation.written for equation in system.equations])
    found = {test: dividers for test in tests if (dividers := _dividers(system, test)) is not None}
    every = list(dict.fromkeys(itertools.chain(planes, *found.values())))
    if sum(isinstance(d, Ball) or np.count_nonzero(d.normal) > 1 for d in every) > _MOST_SURFACES:
        raise ProblemError(
            f"equations: jumps on more than the limit of {_MOST_SURFACES} circles and slanted planes."
        )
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


def where_resolver(system: System, settled: Sequence[Expr]) -> Callable[[Expr], Expr]:
    """A pass that makes each `where` that is constant in every piece a `select`: one value a side."""
    pieces = system.geometry.pieces
    inside = np.array([[*piece.point, *system.bounds[0, len(system.space) :]] for piece in pieces])
    truths = evaluate(system, list(map(expand, settled)), Sites(inside, np.arange(len(pieces))))
    row = {test: index for index, test in enumerate(settled)}

    @functools.cache
    def rule(expr: Expr) -> Expr:
        if expr.op != "where" or not (tests := [t for t in find(expr.args[0], "call") if t in row]):
            return expr
        spend(len(pieces))
        # A `where` inside another is already a `select`, and each piece takes its own value from it.
        columns = list(map(tuple, truths[[row[test] for test in tests]].T.tolist()))
        truth = {
            c: substitute(expr.args[0], dict(zip(tests, map(number, c), strict=True))) for c in set(columns)
        }
        return select(
            [where(truth[c], *(_in_piece(a, k) for a in expr.args[1:])) for k, c in enumerate(columns)]
        )

    return lambda root: rewrite(root, rule) if settled and root.has("where") else root


def _in_piece(expr: Expr, piece: int) -> Expr:
    return expr.args[1 + piece] if expr.op == "select" else expr
