"""Point loads, point sources and impulses, taken out of the equations exactly.

A delta along one coordinate is a load on a joint. A delta at a point of a plane or of space, or
at an instant, has a known response; that response is split off the field as its `offset`.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from pinnpoint.errors import ProblemError
from pinnpoint.notation import (
    PIECE,
    TIME,
    ZERO,
    Expr,
    coordinate,
    coordinates_in,
    derivative,
    field,
    find,
    has_fields,
    number,
    partial,
    rewrite,
    slots,
    substitute,
)
from pinnpoint.notation.tree import add, call, factors, multiply, node, where
from pinnpoint.problem.system import Equation, System, highest_order


@dataclass(frozen=True)
class Spike:
    """strength * the product of delta(coordinate - position), on the left side of one equation."""

    equation: int
    strength: Expr
    position: Mapping[str, float]


def _refuse(equation: Equation, message: str) -> NoReturn:
    raise ProblemError(f'{equation.name}, "{equation.text}": {message}')


def take_out_spikes(system: System) -> tuple[System, list[Spike]]:
    spikes, equations = [], []
    for index, equation in enumerate(system.equations):
        for product in _products(equation.written):
            deltas = [part for part in factors(product) if part.op == "delta"]
            strength = multiply(*(part for part in factors(product) if part.op != "delta"))
            position = {}
            for delta in deltas:
                name, slope, value = _root(system, equation, delta.args[0])
                position[name], strength = value, strength / abs(slope)
            if strength.has("delta") or len(position) < len(deltas):
                _refuse(equation, "a delta may only multiply a term, once for each coordinate.")
            spikes.append(Spike(index, strength, position))
        without = substitute(equation.written, dict.fromkeys(find(equation.written, "delta"), ZERO))
        equations.append(dataclasses.replace(equation, written=without))
    return dataclasses.replace(system, equations=tuple(equations)), spikes


def _products(expr: Expr) -> list[Expr]:
    """The additive terms that hold a delta, multiplied out."""
    if not expr.has("delta"):
        return []
    if expr.op == "add":
        return [product for part in expr.args for product in _products(part)]
    for part in expr.args if expr.op == "multiply" else ():
        if part.op == "add" and part.has("delta"):
            return [product for term in part.args for product in _products(expr / part * term)]
    return [expr]


def _root(system: System, equation: Equation, argument: Expr) -> tuple[str, float, float]:
    name = min(coordinates_in(argument), default="")
    slope, value = derivative(argument, [name]), substitute(argument, {coordinate(name): ZERO})
    if slope.op != "number" or value.op != "number" or slope is ZERO:
        _refuse(equation, "write a delta as delta(x - a), with one coordinate and a constant.")
    position = -value.data / slope.data
    low, high = system.bounds[:, system.coordinates.index(name)]
    if not 1e-9 < (position - low) / (high - low) < 1 - 1e-9:
        _refuse(
            equation,
            f"the delta at {name} = {position + 0:g} is not inside the domain, where {name} is {low:g} to "
            f"{high:g}. State a load at an end as a condition there.",
        )
    return name, slope.data, position


def is_load(system: System, spike: Spike) -> bool:
    return len(spike.position) == 1 and next(iter(spike.position)) in system.space


def load(system: System, spike: Spike) -> Expr:
    """The strength on the spike's own joint, and zero on the others."""
    ((name, position),) = spike.position.items()
    slack = 1e-9 * float(np.ptp(system.bounds[:, system.space.index(name)]))
    return where(call("<", call("abs", coordinate(name) - position), slack), spike.strength, ZERO)


def response(system: System, spike: Spike) -> tuple[str, Expr]:
    """The field that a point source or an impulse drives, and the part of it that is not smooth."""
    equation = system.equations[spike.equation]
    axes = list(spike.position)
    there = {coordinate(name): number(value) for name, value in spike.position.items()}
    order = highest_order(slots(equation.residual), axes=axes)
    top = [slot for slot in slots(equation.residual) if highest_order([slot], axes=axes) == order]
    name = top[0].data[0]
    slopes = [substitute(partial(equation.residual, field(name, [axis] * order)), there) for axis in axes]
    strength = substitute(spike.strength, there)
    plain = order and len(top) == len(axes) and not any(map(has_fields, [strength, *slopes]))
    if plain and axes == [TIME] and slopes[0] is not ZERO and not (strength / slopes[0]).has("select"):
        since = coordinate(TIME) - spike.position[TIME]
        kick = -strength / slopes[0] * since ** (order - 1) / math.factorial(order - 1)
        return name, where(call("<", 0, since), kick, 0)
    if plain and order == 2 and set(axes) == set(system.space) and len(axes) <= 3:
        piece = system.geometry.locate(np.array([[spike.position[axis] for axis in system.space]]))[0]
        if piece < 0:
            _refuse(equation, "the point source lies outside the domain.")
        slopes = [substitute(slope, {PIECE: number(piece)}) for slope in slopes]
        ratios = [slope / slopes[0] for slope in slopes] if slopes[0] is not ZERO else [ZERO]
        if all(ratio.op == "number" and ratio.data > 0 for ratio in ratios):
            size = float(np.ptp(system.geometry.bounds, axis=0).max())
            square = add(
                *((coordinate(a) - spike.position[a]) ** 2 / r for a, r in zip(axes, ratios, strict=True))
            )
            green = call("log", square / size**2) if len(axes) == 2 else -(square**-0.5)
            scale = 4 * math.pi * slopes[0] * math.sqrt(math.prod(ratio.data for ratio in ratios))
            return name, -substitute(strength, {PIECE: number(piece)}) / scale * green
    _refuse(
        equation,
        "this delta is not supported. It may lie along one coordinate, at an instant, or at a point of a "
        "second-order equation; at an instant or a point its strength cannot depend on a field.",
    )


def shifted(root: Expr, offsets: Mapping[str, Expr]) -> Expr:
    """The expression for fields that are the solved ones plus their offsets."""

    def rule(expr: Expr) -> Expr:
        slot = expr.data[0] if expr.op == "at" else expr
        if slot.op == "field" and slot.data[0] in offsets:
            known = derivative(offsets[slot.data[0]], slot.data[1])
            if expr.op == "at":
                known = substitute(known, dict(zip(map(coordinate, expr.data[1]), expr.args, strict=True)))
            return expr + known
        if expr.op == "diff":
            # An offset's own flux stays outside the `diff`, or a weak form would find the delta again.
            known = substitute(expr.args[0], dict.fromkeys(slots(expr), ZERO))
            if not known.has("diff", "select") and known.has("coordinate"):
                return node("diff", (expr.args[0] - known,), expr.data) + derivative(known, [expr.data])
        return expr

    return rewrite(root, rule) if offsets else root
