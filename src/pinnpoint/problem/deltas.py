"""Point loads, point sources and impulses, taken out of the equations exactly.

A delta along one coordinate is a load on a joint. A delta at a point of a plane or of space, or
at an instant, has a known response; that response is split off the field as its `offset`.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pinnpoint.notation import (
    PIECE,
    TIME,
    ZERO,
    Expr,
    coordinate,
    coordinates_in,
    derivative,
    expand,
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
from pinnpoint.problem.continuity import check_no_hidden_jump
from pinnpoint.problem.system import Equation, System, highest_order

_NEAR = 2e-4  # of the domain's size: just past the rounding that `locate` forgives


@dataclass(frozen=True)
class Spike:
    """strength * the product of delta(coordinate - position), on the left side of one equation."""

    equation: int
    strength: Expr
    position: Mapping[str, float]
    order: int = 0  # 1 for the derivative of a delta: a moment


def take_out_spikes(system: System) -> tuple[System, list[Spike]]:
    spikes, equations = [], []
    for index, equation in enumerate(system.equations):
        spikes += [_spike(system, index, product) for product in _products(equation.written)]
        equations.append(dataclasses.replace(equation, written=_without(equation.written)))
        if not has_fields(equations[-1].residual):
            equation.fail("no field is left in this equation away from the delta.")
    return dataclasses.replace(system, equations=tuple(equations)), spikes


def _without(root: Expr) -> Expr:
    def rule(expr: Expr) -> Expr:
        return ZERO if expr.op == "delta" or (expr.op == "diff" and expr.args[0].op == "number") else expr

    return rewrite(root, rule) if root.has("delta") else root


def _spike(system: System, index: int, product: Expr) -> Spike:
    equation = system.equations[index]
    deltas = [part for part in factors(product) if part.op == "delta"]
    strength = multiply(*(part for part in factors(product) if part.op != "delta"))
    position, order = {}, sum(delta.data for delta in deltas)
    for delta in deltas:
        name, slope, value = _root(system, equation, delta.args[0])
        position[name], strength = value, strength / abs(slope) / slope**delta.data
    if strength.has("delta") or len(position) < len(deltas):
        equation.fail("a delta may only multiply a term, once for each coordinate.")
    spike = Spike(index, strength, position, order)
    varies = strength.has("field", "at", "regional") or coordinates_in(strength) & position.keys()
    if order > 1 or (order and (varies or not is_load(system, spike))):
        equation.fail(
            "of the derivatives of a delta, only a moment M*diff(delta(x - a), x) is supported, "
            "with M the same at every x."
        )
    return spike


def _products(expr: Expr) -> list[Expr]:
    """The additive terms that hold a delta, multiplied out."""
    if not expr.has("delta"):
        return []
    if expr.op == "add":
        return [product for part in expr.args for product in _products(part)]
    if expr.op == "diff" and not expr.has("field", "at", "where", "regional"):
        return _products(expand(expr))
    if expr.op == "where" and not expr.args[0].has("delta"):
        truth, yes, no = expr.args
        return _products(where(truth, 1, 0) * yes + where(truth, 0, 1) * no)
    for part in expr.args if expr.op == "multiply" else ():
        if part.has("delta") and (terms := _products(part)) != [part]:
            return [product for term in (*terms, _without(part)) for product in _products(expr / part * term)]
    return [expr]


def _root(system: System, equation: Equation, argument: Expr) -> tuple[str, float, float]:
    name = min(coordinates_in(argument), default="")
    slope, value = derivative(argument, [name]), substitute(argument, {coordinate(name): ZERO})
    if slope.op != "number" or value.op != "number" or slope is ZERO:
        equation.fail("write a delta as delta(x - a), with one coordinate and a constant.")
    position = -value.data / slope.data
    low, high = system.bounds[:, system.coordinates.index(name)]
    if not 1e-9 < (position - low) / (high - low) < 1 - 1e-9:
        equation.fail(
            f"a delta along {name} is not strictly inside the domain, where {name} is {low:g} to {high:g}. "
            "State a load at an end, or an impulse at the start, as a condition there."
        )
    return name, slope.data, position


def is_load(system: System, spike: Spike) -> bool:
    return len(spike.position) == 1 and next(iter(spike.position)) in system.space


def load(system: System, spike: Spike) -> Expr:
    """The strength on the spike's own joint, and zero on the others."""
    ((name, position),) = spike.position.items()
    return where(_on_plane(system, name, position), spike.strength, ZERO)


def _on_plane(system: System, name: str, position: float) -> Expr:
    slack = 1e-9 * float(np.ptp(system.bounds[:, system.space.index(name)]))
    return call("<", call("abs", coordinate(name) - position), slack)


def loads_by_plane(system: System, total: Expr) -> dict[tuple[str, float], Expr]:
    """A sum of `load`s taken apart again: the strength for each coordinate and position."""
    planes: dict[Expr, tuple[str, float]] = {}
    for test in (switch.args[0] for switch in find(total, "where")):
        for name in coordinates_in(test) & set(system.space):
            for distance in (part.args[0] for part in find(test, "call") if part.data == "abs"):
                offset = substitute(distance, {coordinate(name): ZERO})
                if offset.op == "number" and test is _on_plane(system, name, -offset.data):
                    planes[test] = (name, 0.0 - offset.data)
    return {
        planes[own]: substitute(total, {test: number(float(test is own)) for test in planes})
        for own in sorted(planes, key=planes.__getitem__)
    }


def responses(system: System, spikes: Sequence[Spike]) -> dict[str, Expr]:
    """For each field that point sources or impulses drive, the part of it that is not smooth."""
    offsets: dict[str, Expr] = {}
    for spike in spikes:
        name, part = response(system, spike)
        offsets[name] = offsets.get(name, ZERO) + part
    return offsets


def response(system: System, spike: Spike) -> tuple[str, Expr]:
    """The field that a point source or an impulse drives, and the part of it that is not smooth."""
    equation, axes = system.equations[spike.equation], list(spike.position)
    there = {coordinate(name): number(value) for name, value in spike.position.items()}
    order = highest_order(slots(equation.residual), axes=axes)
    top = [slot for slot in slots(equation.residual) if highest_order([slot], axes=axes) == order]
    name = top[0].data[0] if top else system.fields[0]
    slopes = [substitute(partial(equation.residual, field(name, [axis] * order)), there) for axis in axes]
    strength = substitute(spike.strength, there)
    plain = order and len(top) == len(axes) and ZERO not in slopes
    part = None
    if plain and not any(map(has_fields, [strength, *slopes])):
        if axes == [TIME] and not (strength / slopes[0]).has("select"):
            since = coordinate(TIME) - spike.position[TIME]
            kick = -strength / slopes[0]
            _check_smooth(system, equation, name, kick)
            part = where(call("<", 0, since), kick * since ** (order - 1) / math.factorial(order - 1), 0)
        elif order == 2 and set(axes) == set(system.space) and len(axes) <= 3:
            _check_smooth(system, equation, name, strength / slopes[0])
            part = _green(system, spike, strength, slopes)
    # The offset's derivatives are taken pointwise, so another equation would miss its share of the delta.
    others = [other.residual for other in system.equations if other is not equation]
    others += [condition.residual for condition in system.conditions_of("boundary") if axes == [TIME]]
    if part is None or highest_order(slots(others), name, axes) >= order:
        equation.fail(
            "this delta is not supported. It may lie along one coordinate, at an instant, or at a point of "
            "a second-order equation. At an instant or a point, its strength cannot depend on a field, and "
            "the derivative that it drives must appear in no other equation or condition."
        )
    return name, part


def _check_smooth(system: System, equation: Equation, name: str, size: Expr) -> None:
    """The equations differentiate an offset, so its size must not jump."""
    label = f"{equation.name}, in the strength of its delta"
    for axis in coordinates_in(size):
        taken = size
        for _ in range(system.order(name, [axis])):
            taken = node("diff", (taken,), axis)
        check_no_hidden_jump(system, label, taken)


def _green(system: System, spike: Spike, strength: Expr, slopes: list[Expr]) -> Expr | None:
    """The response of the sum of slope * second derivative, in an unbounded plane or space."""
    equation, axes = system.equations[spike.equation], list(spike.position)
    if system.periodic:
        equation.fail("a point source in a periodic domain is not supported. Use a narrow bump.")
    size = float(np.ptp(system.geometry.bounds, axis=0).max())
    around = _NEAR * size * np.array(list(itertools.product((0, -1, 1), repeat=len(axes))))
    pieces = system.geometry.locate(around + [spike.position[axis] for axis in system.space]).tolist()
    if min(pieces) < 0:
        equation.fail("the point source lies outside the domain, or on its boundary.")
    sides = {tuple(substitute(e, {PIECE: number(k)}) for e in (strength, *slopes)) for k in set(pieces)}
    if len(sides) > 1:
        equation.fail("the point source lies on a joint between materials. Move it into one of them.")
    strength, *slopes = sides.pop()
    ratios = [slope / slopes[0] for slope in slopes]
    if not all(ratio.op == "number" and ratio.data > 0 for ratio in ratios):
        return None
    square = add(*((coordinate(a) - spike.position[a]) ** 2 / r for a, r in zip(axes, ratios, strict=True)))
    green = call("log", square / size**2) if len(axes) == 2 else -(square**-0.5)
    return -strength / (4 * math.pi * slopes[0] * math.sqrt(math.prod(r.data for r in ratios))) * green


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
