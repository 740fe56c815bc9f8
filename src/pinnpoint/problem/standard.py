"""From a problem as stated to its standard form, step by step."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from pinnpoint.errors import ProblemError
from pinnpoint.geometry import Box
from pinnpoint.notation import TIME, ZERO, Expr, coordinate, expand, rewrite
from pinnpoint.notation.tree import add
from pinnpoint.problem import deltas, jumps, weak
from pinnpoint.problem.conditions import periodic_axes, place_conditions, state_conditions, time_direction
from pinnpoint.problem.declarations import Declarations
from pinnpoint.problem.equations import check_one_per_field, read_equations
from pinnpoint.problem.fluxes import derive_joints
from pinnpoint.problem.spec import Spec
from pinnpoint.problem.system import System
from pinnpoint.problem.wellposed import validated


@dataclass(frozen=True)
class Standard:
    """The standard form, and how the user's fields and time relate to its own."""

    system: System
    mirror: float | None  # with conditions at the end of the span, the user's t is `mirror` - t
    offsets: Mapping[str, Expr]  # the user's field is the system's plus this

    def translate(self, expr: Expr) -> Expr:
        """An expression in the user's terms, expanded and in the system's."""
        resolved = jumps.resolve_regions(_mirrored(expr, self.mirror), self.system.geometry)
        return deltas.shifted(expand(resolved), self.offsets)

    def clock(self, points: np.ndarray) -> np.ndarray:
        """Points in the user's time as points in the system's, or the reverse."""
        return (
            points if self.mirror is None else np.column_stack([points[:, :-1], self.mirror - points[:, -1]])
        )


def standardise(spec: Spec, declared: Declarations) -> Standard:
    scope, fields = declared.scope, tuple(spec.fields)
    if spec.tests:
        equations, boundary_terms = weak.read_weak_form(scope, fields, spec.tests, spec.sources("equations"))
    else:
        equations, boundary_terms = read_equations(scope, spec.sources("equations")), []
    check_one_per_field(fields, equations)
    stated = state_conditions(dataclasses.replace(scope, fields=fields), spec.sources("conditions"))
    names = [term.name for term in (*equations, *stated)]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ProblemError(f'"{repeated[0]}" names both an equation and a condition. Rename one.')
    system = System(fields, scope.space, declared.geometry, declared.span, tuple(equations))
    system = dataclasses.replace(system, periodic=periodic_axes(stated))

    direction = time_direction(stated, declared.span) if declared.span else 1
    mirror = sum(declared.span) if declared.span and direction < 0 else None
    if direction == 0:
        system = _with_time_as_an_axis(system)
    system = _mapped(system, lambda expr: _mirrored(expr, mirror))

    system, spikes = deltas.take_out_spikes(system)
    loaded = [spike for spike in spikes if deltas.is_load(system, spike)]
    constants = [expr for value in scope.constants.values() for expr in value.flat]
    planes = [jumps.plane(system, *place) for spike in loaded for place in spike.position.items()]
    geometry, settled = jumps.divide(system, jumps.regions_used(constants, system.geometry), planes)
    system = dataclasses.replace(system, geometry=geometry)
    system = _mapped(system, lambda expr: jumps.resolve_wheres(system, expr, settled))
    if len(geometry.pieces) > 1:
        plain, leads = zip(*(jumps.with_plain_lead(system, e) for e in system.equations), strict=True)
        spikes = [dataclasses.replace(s, strength=s.strength / leads[s.equation]) for s in spikes]
        system = dataclasses.replace(system, equations=plain)

    def resolved(expr: Expr) -> Expr:
        return jumps.resolve_regions(jumps.resolve_wheres(system, expr, settled), geometry)

    conditions = place_conditions(system, stated)
    system = dataclasses.replace(_mapped(system, resolved), conditions=conditions)
    if spec.tests:
        conditions += weak.natural_conditions(system, spec.tests, place_conditions(system, boundary_terms))
    conditions = tuple(
        dataclasses.replace(c, residual=jumps.resolve_regions(_mirrored(c.residual, mirror), geometry))
        for c in conditions
    )
    system = dataclasses.replace(system, conditions=conditions)
    for equation in system.equations:
        jumps.check_no_hidden_jump(equation)

    spikes = [dataclasses.replace(spike, strength=expand(resolved(spike.strength))) for spike in spikes]
    loads, offsets = [ZERO] * len(fields), dict[str, Expr]()
    for spike in spikes:
        if deltas.is_load(system, spike):
            loads[spike.equation] += deltas.load(system, spike)
        else:
            name, response = deltas.response(system, spike)
            offsets[name] = add(offsets.get(name, ZERO), response)
            if TIME not in spike.position:
                point = tuple(spike.position[axis] for axis in system.space)
                system = dataclasses.replace(system, sources=(*system.sources, point))
    if len(geometry.pieces) > 1:
        system = dataclasses.replace(system, joints=derive_joints(system, loads))
    system = _mapped(validated(system), lambda expr: deltas.shifted(expr, offsets))
    if system.span:
        trees = [*(term.residual for term in system.equations + system.conditions), *loads, *offsets.values()]
        breaks = jumps.distinct(jumps.time_breaks(system, trees), *system.span)
        system = dataclasses.replace(system, breaks=tuple(breaks))
    return Standard(system, mirror, offsets)


def _mapped(system: System, change: Callable[[Expr], Expr]) -> System:
    """The system with every expression in it changed."""
    replace = dataclasses.replace
    return replace(
        system,
        equations=tuple(
            replace(e, written=change(e.written), terms=tuple((text, change(term)) for text, term in e.terms))
            for e in system.equations
        ),
        conditions=tuple(replace(c, residual=change(c.residual)) for c in system.conditions),
        joints=tuple(replace(j, quantity=change(j.quantity), load=change(j.load)) for j in system.joints),
    )


def _with_time_as_an_axis(system: System) -> System:
    if not isinstance(system.geometry, Box):
        raise ProblemError(
            "conditions: on a shape or a mesh, they may be given at one end of the time span only."
        )
    return dataclasses.replace(system, space=system.coordinates, geometry=Box(*system.bounds), span=None)


def _mirrored(root: Expr, mirror: float | None) -> Expr:
    if mirror is None:
        return root
    if root.has("at"):
        raise ProblemError(
            "an integral of a field cannot be combined with conditions at the end of the time span."
        )

    def rule(expr: Expr) -> Expr:
        if expr is coordinate(TIME):
            return mirror - expr
        odd = expr.data[1].count(TIME) % 2 if expr.op == "field" else expr.op == "diff" and expr.data == TIME
        return -expr if odd else expr

    return rewrite(root, rule)
