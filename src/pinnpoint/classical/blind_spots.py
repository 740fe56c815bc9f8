"""Narrow parts of the equations that no placing of cells can be sure to see."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from pinnpoint.classical.narrow import gap_in, has_too_many, short_stretches
from pinnpoint.notation import (
    Expr,
    coordinate,
    coordinates_in,
    field,
    find,
    number,
    program,
    substitute,
    walk,
)
from pinnpoint.notation.tree import call, rebuild, summands
from pinnpoint.problem import Condition, Fields, Sites, System, condition_sites, evaluate, interior_sites
from pinnpoint.problem.switches import sign_changes

_SITES, _FEW_SITES = 2048, 32
_SEEN = 0.005  # a band that holds this share of the domain is met by every grid
_FELT = 0.1  # of the size of the terms
_LEAST_QUADRATURE_ERROR, _INNER_PANEL = 1e-3, 1e-5  # of the size of the terms, and of an integral's range


def blind_spot(system: System, fields: Fields, span: tuple[float, float] | None, tol: float) -> str:
    """A sentence on why two grids might agree on these fields and both be wrong, or nothing."""
    for term in system.terms:
        if has_too_many(system, term):
            return f"{term.name} has too many narrow pulses to follow each one."
        bands = [(name, gaps) for name in system.fields if (gaps := _gaps_of(term.residual, field(name)))]
        if not bands and not term.residual.has("integral"):
            continue
        rng = np.random.default_rng(0)
        sites = (
            condition_sites(system, term, _SITES, rng, span)
            if isinstance(term, Condition)
            else interior_sites(system, _SITES, rng, span)
        )
        with np.errstate(all="ignore"):
            for name, gaps in bands:
                for value in _thin_bands(system, term.residual, field(name), gaps, sites, fields):
                    return (
                        f"{term.name} changes within a band around {name} = {value:.6g} too thin to sample."
                    )
            if _quadrature_error(system, term.residual, sites[:_FEW_SITES], fields) > max(
                tol, _LEAST_QUADRATURE_ERROR
            ):
                return f"the kernel of an integral in {term.name} is too narrow or too singular to integrate."
    return ""


def _size(system: System, residual: Expr, sites: Sites, fields: Fields) -> float:
    return float(np.abs(evaluate(system, summands(residual), sites, fields)).sum(axis=0).mean())


def _gaps_of(residual: Expr, slot: Expr) -> list[Expr]:
    """The switches and bells in one field's value alone, as functions of a nameless coordinate."""
    gaps = []
    for expr in walk([residual]) if residual.has("call") else ():
        if expr.op == "call" and program(expr).inputs == [slot]:
            bell = expr.args[0] ** 2 - 1 if expr.data in ("exp", "cosh", "tanh") else None
            if (gap := bell or gap_in(expr)) is not None:
                gaps.append(substitute(gap, {slot: coordinate("")}))
    return gaps


def _thin_bands(
    system: System, residual: Expr, slot: Expr, gaps: list[Expr], sites: Sites, fields: Fields
) -> Iterator[float]:
    """Values that the field passes in hardly any of the domain, at which the residual is quite different."""
    values = evaluate(system, [slot], sites, fields)[0]
    low, high = float(values.min()), float(values.max())
    if not low < high:
        return
    roots = [root for gap in gaps for root in sign_changes(gap, "", low, high)]
    for start, end in short_stretches(roots, low, high):
        middle, width = (start + end) / 2, end - start
        if start == low or end == high or np.mean(np.abs(values - middle) < 2 * width) > _SEEN:
            continue
        near = sites[np.argsort(np.abs(values - middle))[:_FEW_SITES]]
        trials = [substitute(residual, {slot: number(middle + k * width)}) for k in (-4, 0, 4)]
        before, within, after = evaluate(system, trials, near, fields)
        excess = np.maximum(within - np.maximum(before, after), np.minimum(before, after) - within)
        if np.mean(excess) > _FELT * _size(system, residual, near, fields):
            yield middle


def _quadrature_error(system: System, residual: Expr, sites: Sites, fields: Fields) -> float:
    """How far the residual moves when each integral is also split around the site, where kernels peak."""
    finer = {}
    for integral in find(residual, "integral"):
        body, low, high = integral.args
        first, last = call("min", low, high), call("max", low, high)
        for name in sorted(coordinates_in(body)):
            marks = [coordinate(name) + k * _INNER_PANEL * (high - low) for k in (-1, 0, 1)]
            edges = [low, *(call("max", first, call("min", mark, last)) for mark in marks), high]
            panels = [rebuild(integral, (body, *pair)) for pair in itertools.pairwise(edges)]
            finer[integral, name] = substitute(residual, {integral: sum(panels[1:], panels[0])})
    if not finer:
        return 0.0
    plain, *others = evaluate(system, [residual, *finer.values()], sites, fields)
    moved = np.nan_to_num(np.abs(np.array(others) - plain), posinf=0).mean(axis=1).max()
    return float(moved / _size(system, residual, sites, fields)) if moved else 0.0
