"""Reading the conditions, and finding where each one holds."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from pinnpoint.errors import suggest
from pinnpoint.geometry import Box
from pinnpoint.notation import TIME, ZERO, Expr, Scope, Source, has_fields, normal, number, substitute
from pinnpoint.notation.syntax import Statement, parse_statement
from pinnpoint.problem.equations import components, difference, expanded
from pinnpoint.problem.evaluation import describe_point, probe_sites
from pinnpoint.problem.system import Condition, System

_ROUNDING = 1e-6  # of the domain's extent: `at x = 6.283185` finds the face at 2 pi


@dataclass(frozen=True)
class Stated:
    """One component of a condition, before its place is looked up in the geometry."""

    name: str
    source: Source
    statement: Statement
    residual: Expr = ZERO
    fixed: tuple[tuple[str, float], ...] = ()
    written: Expr = ZERO  # the residual, with each `diff` still as written


def state_conditions(scope: Scope, sources: dict[str, Source]) -> list[Stated]:
    stated = []
    for name, source in sources.items():
        statement = parse_statement(source)
        if not statement.place:
            example = f'"at {scope.coordinates[0]} = 0" or "on boundary"'
            source.fail(f"say where this condition holds, such as {example}.")
        if statement.place in ("at", "periodic"):
            for index, axis in enumerate(statement.names):
                if axis.text not in scope.coordinates:
                    known = ", ".join(scope.coordinates)
                    source.fail(f'"{axis.text}" is not a coordinate. They are {known}.', axis.start)
                if axis.text in [other.text for other in statement.names[:index]]:
                    source.fail(f'"{axis.text}" is given twice. Write a condition for each.', axis.start)
        if statement.place == "periodic":
            stated.append(Stated(name, source, statement))
            continue
        values = [scope.read_number(source, value) for value in statement.values]
        fixed = tuple((axis.text, value) for axis, value in zip(statement.names, values, strict=False))
        for label, expr in components(name, difference(scope, source, statement)):
            residual = expanded(source, expr)
            if not has_fields(residual):
                source.fail("no field is left in this condition.")
            if expr.has("delta"):
                source.fail("a delta belongs in an equation. In a condition, use a narrow bump.")
            stated.append(Stated(label, source, statement, residual, fixed, expr))
    return stated


def periodic_axes(stated: list[Stated]) -> tuple[str, ...]:
    named = (axis.text for s in stated if s.statement.place == "periodic" for axis in s.statement.names)
    return tuple(dict.fromkeys(named))


def snapped(value: float, low: float, high: float) -> float:
    """The end of the range that the value stands for, or else the value."""
    for end in (low, high):
        # Inside the range, only the end's own digits can be rounded: a range may span many decades.
        size = min(high - low, abs(end) + _ROUNDING * (high - low)) if low < value < high else high - low
        if abs(value - end) <= _ROUNDING * size:
            return float(end)
    return value


def place_conditions(system: System, stated: list[Stated]) -> tuple[Condition, ...]:
    """The conditions, each on its patches. `system` has everything else that they need."""
    patches = system.geometry.patches
    closed = {system.space.index(name) for name in (*system.periodic, TIME) if name in system.space}
    outer = frozenset(i for i, patch in enumerate(patches) if not (patch.plane and patch.plane[0] in closed))
    placed: dict[int, Condition] = {}
    for index, one in enumerate(stated):
        match one.statement.place:
            case "periodic" if not isinstance(system.geometry, Box):
                one.source.fail("only a domain given as ranges of its coordinates can be periodic.")
            case "at":
                placed[index] = _at(system, one)
            case "on":
                placed[index] = _on_patches(system, one, _named(system, one, outer))
    explicit = list(placed.values())
    for index, one in enumerate(stated):
        if one.statement.place == "elsewhere":
            fields = set(_on_patches(system, one, outer).fields)
            left = outer.difference(*(other.patches for other in explicit if fields & set(other.fields)))
            if not left:
                one.source.fail("other conditions cover the whole boundary, so nowhere is left.")
            placed[index] = _on_patches(system, one, left)
    return tuple(placed[index] for index in sorted(placed))


def _on_patches(system: System, one: Stated, patches: frozenset[int]) -> Condition:
    if not patches:
        one.source.fail("this domain has no boundary in space.")
    residual = one.residual
    planes = {system.geometry.patches[i].plane for i in patches}
    if isinstance(system.geometry, Box) and len(planes) == 1 and (plane := planes.pop()):
        side = 1 if plane[1] > system.bounds[0, plane[0]] else -1
        flat = {normal(name): number(side * (axis == plane[0])) for axis, name in enumerate(system.space)}
        residual = substitute(residual, flat)
        if not has_fields(residual):
            one.source.fail("no field is left in this condition on that face.")
    return Condition(one.name, one.source.text, residual, "boundary", patches)


def _named(system: System, one: Stated, outer: frozenset[int]) -> frozenset[int]:
    patches = system.geometry.patches
    known = sorted({name for patch in patches for name in patch.names})
    chosen: set[int] = set()
    for name in one.statement.names:
        if name.text in known:
            chosen |= {i for i, patch in enumerate(patches) if name.text in patch.names}
        elif name.text == "boundary":
            chosen |= outer
        else:
            listed = f"The named parts are {', '.join(known)}.{suggest(name.text, known)}"
            unnamed = f'No part has a name here. Write "on boundary", or "at {system.coordinates[0]} = ...".'
            message = f'"{name.text}" is not a part of the boundary. {listed if known else unnamed}'
            one.source.fail(message, name.start)
    return frozenset(chosen)


def _at(system: System, one: Stated) -> Condition:
    fixed = {}
    for name, value in one.fixed:
        low, high = system.bounds[:, system.coordinates.index(name)]
        fixed[name] = snapped(value, low, high)
        if not low <= fixed[name] <= high:
            one.source.fail(f"{name} = {value:g} is outside the domain, where {name} is {low:g} to {high:g}.")
    place = describe_point(list(fixed), list(fixed.values()))
    condition = Condition(one.name, one.source.text, one.residual, "pin", fixed=tuple(fixed.items()))
    if len(fixed) == 1 and (name := next(iter(fixed))) in system.space:
        axis = system.space.index(name)
        extent = float(np.ptp(system.bounds[:, axis]))
        slack = 0 if isinstance(system.geometry, Box) else _ROUNDING * extent
        patches = frozenset(
            i
            for i, patch in enumerate(system.geometry.patches)
            if patch.plane and patch.plane[0] == axis and abs(patch.plane[1] - fixed[name]) <= slack
        )
        if patches and name not in system.periodic:
            return _on_patches(system, one, patches)
        if len(system.space) > 1:
            reason = f"{name} is periodic" if patches else f"no flat part of the boundary lies at {place}"
            one.source.fail(f"{reason}, so a condition cannot hold there.")
    if one.residual.has("normal"):
        one.source.fail(f"there is no outward normal at {place}. Write the derivative along a coordinate.")
    if system.span and list(fixed) == [TIME]:
        return dataclasses.replace(condition, kind="initial", fixed=())
    if not len(probe_sites(system, condition, 256)):
        one.source.fail(f"{place} is outside the domain.")
    return condition


def describe_patch(system: System, index: int) -> str:
    patch = system.geometry.patches[index]
    names = " and ".join(sorted(patch.names))
    if patch.plane:
        return f"at {system.space[patch.plane[0]]} = {patch.plane[1]:g}" + (f" ({names})" if names else "")
    if names:
        return f"on {names}"
    point = system.geometry.sample_boundary([index], 1, np.random.default_rng(0)).points[0]
    return f"on the boundary near {describe_point(system.space, point)}"
