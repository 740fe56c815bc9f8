"""The frequencies in a problem's data and in a residual, against a network's bias toward slow variation."""

from __future__ import annotations

import itertools
import math

import numpy as np

from pinnpoint.notation import (
    TIME,
    ZERO,
    Expr,
    coordinate,
    coordinates_in,
    derivative,
    field,
    find,
    has_fields,
    partial,
    slots,
    substitute,
)
from pinnpoint.notation.tree import add, call, summands
from pinnpoint.problem import Fields, Sites, evaluate
from pinnpoint.training.stretch import Stretch, rms

_FAST = 2.5 * math.pi  # a phase that turns further than this across the domain is worth an input
MOST_WAVES = 6
_LINE_POINTS, _LINES = 512, 6


def waves(phase: Expr) -> list[Expr]:
    return [call("sin", phase), call("cos", phase)]


def _data(stretch: Stretch) -> list[Expr]:
    """The sources and the stated values."""
    plain = [term.residual for term in stretch.system.terms if not term.residual.has("integral", "normal")]
    return [substitute(residual, dict.fromkeys(slots(residual), ZERO)) for residual in plain]


def _is_periodic(stretch: Stretch, phase: Expr) -> bool:
    """Whether waves of this phase repeat along every periodic axis."""
    for name in stretch.system.periodic:
        slope = derivative(phase, [name])
        turns = slope.data * stretch.lengths[name] / math.pi if slope.op == "number" else math.nan
        if not abs(turns - np.round(turns)) < 1e-12:
            return False
    return True


def free_waves(stretch: Stretch) -> dict[str, float]:
    """The wavenumber along each axis on which a steady equation like u_xx + k^2 u = f has fast waves."""
    system, found = stretch.system, {}
    for equation, name, axis in itertools.product(system.equations, system.fields, system.space):
        curvature = partial(equation.residual, field(name, [axis, axis]))
        if curvature is not ZERO and not system.span and system.order(name, [axis]) == 2:
            ratio = partial(equation.residual, field(name)) / curvature
            square = 0.0 if has_fields(ratio) else np.median(evaluate(system, [ratio], stretch.survey[:64]))
            if square * (2 * stretch.lengths[axis]) ** 2 > _FAST**2:
                found[axis] = math.sqrt(square)
    return found


def stated_phases(stretch: Stretch) -> list[Expr]:
    """The fast phases that the problem states: those of its sines, and the free waves of u_xx + k^2 u."""
    system = stretch.system
    residuals = [term.residual for term in system.terms]
    phases = [
        add(*(part for part in summands(expr.args[0]) if part.op != "number"))
        for expr in find(residuals, "call")
        if expr.data in ("sin", "cos") and not has_fields(expr) and not expr.has("dummy", "normal", "where")
    ]
    phases += [number * coordinate(name) for name, number in free_waves(stretch).items()]
    phases = [phase for phase in dict.fromkeys(phases) if _is_periodic(stretch, phase)]
    turns = np.ptp(evaluate(system, phases, stretch.survey), axis=1) if phases else []
    return [phase for phase, turn in zip(phases, turns, strict=True) if _FAST < turn < math.inf][:MOST_WAVES]


def paces(stretch: Stretch) -> dict[str, float]:
    """For each coordinate, how many radians the fastest of the data turn across half of the stretch."""
    found = dict.fromkeys(stretch.system.coordinates, 0.0)
    for tree in _data(stretch):
        for name in coordinates_in(tree):
            trees = [derivative(tree, [name]), derivative(tree, [name, name])]
            slope, curvature = map(rms, evaluate(stretch.system, trees, stretch.survey))
            found[name] = max(found[name], curvature / slope * stretch.lengths[name] if slope else 0.0)
    return found


def starting_rate(stretch: Stretch, spreads: np.ndarray) -> float:
    """How fast the fields change at the start, in spreads (or radians) for each unit of time."""
    system, sites = stretch.system, stretch.at_start(stretch.survey)
    rates = [paces(stretch)[TIME] / stretch.lengths[TIME] if system.space else 0.0]
    for equation in system.equations:
        timed = [slot for slot in slots(equation.residual) if set(slot.data[1]) == {TIME}]
        if timed and not equation.residual.has("integral"):
            top = max(timed, key=lambda slot: len(slot.data[1]))
            trees = [
                substitute(equation.residual, {top: ZERO}) / partial(equation.residual, top),
                field(top.data[0]),
            ]
            change, value = evaluate(system, trees, sites, stretch.start)
            spread = max(float(np.std(value)), spreads[system.fields.index(top.data[0])] / 2)
            rates.append((rms(change) / spread) ** (1 / len(top.data[1])))
    return max(rates)


def residual_phases(stretch: Stretch, fields: Fields, rng: np.random.Generator) -> list[Expr]:
    """A phase for each space axis along which the residual is mostly one fast wave."""
    system, phases = stretch.system, []
    for axis, name in enumerate(system.space):
        points = np.repeat(
            stretch.survey.points[rng.choice(len(stretch.survey), _LINES)], _LINE_POINTS, axis=0
        )
        points[:, axis] = np.tile(stretch.along(axis, _LINE_POINTS + 2)[1:-1], _LINES)
        piece = system.geometry.locate(points[:, : len(system.space)])
        values = np.zeros((len(system.equations), len(points)))
        residuals = [equation.residual for equation in system.equations]
        values[:, piece >= 0] = evaluate(system, residuals, Sites(points, piece)[piece >= 0], fields)
        lines = np.array([np.nan_to_num(row) / (rms(row) or 1) for row in values]).reshape(-1, _LINE_POINTS)
        padding = 1 if name in system.periodic else 8
        power = (np.abs(np.fft.rfft(lines, padding * _LINE_POINTS)) ** 2).sum(axis=0)
        peak = int(np.argmax(power))
        if peak >= 3 * padding and power[peak - padding : peak + padding + 1].sum() > 0.5 * power.sum():
            phases.append(math.pi * peak / padding * stretch.unit(name))
    return phases
