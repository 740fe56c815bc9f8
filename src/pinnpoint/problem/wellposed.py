"""Checks, before any solve, that the conditions neither clash nor leave the answer open."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from pinnpoint.errors import ProblemError
from pinnpoint.notation import TIME, ZERO, Expr, field, has_fields, partial, slots, substitute
from pinnpoint.problem.conditions import describe_patch
from pinnpoint.problem.evaluation import Sites, condition_sites, describe_point, evaluate, interior_sites
from pinnpoint.problem.system import Condition, System, all_slots, highest_order

_PROBES = 64
_AGREEMENT = 1e-6


@dataclass(frozen=True)
class _Uniform:
    """Trial fields in which every slot has one value."""

    value: float

    def read(self, wanted: Sequence[Expr], points: np.ndarray, piece: np.ndarray) -> list[np.ndarray]:
        return [np.full(len(points), self.value) for _ in wanted]


def _quoted(condition: Condition) -> str:
    return f'{condition.name}, "{condition.text}"'


def _sites(system: System, condition: Condition) -> Sites:
    return condition_sites(system, condition, _PROBES, np.random.default_rng(0))


def validated(system: System) -> System:
    """The system, without any condition that only repeats another."""
    _check_defined(system)
    system = _without_repeats(system)
    _check_initial(system)
    _check_boundary(system)
    _check_level(system)
    return system


def _check_defined(system: System) -> None:
    inside = interior_sites(system, 4 * _PROBES, np.random.default_rng(0))
    terms = [(e.name, e.text, e.residual, inside) for e in system.equations]
    terms += [(c.name, c.text, c.residual, _sites(system, c)) for c in system.conditions]
    for name, text, residual, sites in terms:
        defined = np.zeros(len(sites), dtype=bool)
        for trial in (0.37, 310.0, -0.61, 1e-7, 1e7):
            defined |= np.isfinite(evaluate(system, [residual], sites, _Uniform(trial))[0])
            if defined.all():
                break
        else:
            place = describe_point(system.coordinates, sites.points[np.argmin(defined)])
            raise ProblemError(f'{name}, "{text}": this is not a finite number (NaN) at {place}.')


def _without_repeats(system: System) -> System:
    conditions = list(system.conditions)
    inside = interior_sites(system, _PROBES, np.random.default_rng(0))
    for i, j in itertools.combinations(range(len(conditions)), 2):
        first, second = conditions[i], conditions[j]
        if not set(first.fields) & set(second.fields):
            continue
        if first.kind == second.kind == "boundary":
            for patch in sorted(first.patches & second.patches):
                sites = _sites(system, dataclasses.replace(first, patches=frozenset([patch])))
                if _repeats(system, first, second, sites, inside, describe_patch(system, patch)):
                    conditions[j] = dataclasses.replace(
                        conditions[j], patches=conditions[j].patches - {patch}
                    )
        elif (first.kind, dict(first.fixed)) == (second.kind, dict(second.fixed)):
            place = f"at {describe_point(*zip(*first.fixed, strict=True))}" if first.fixed else "at the start"
            if _repeats(system, first, second, _sites(system, first), inside, place):
                conditions[j] = dataclasses.replace(second, kind="boundary", fixed=())
    kept = [condition for condition in conditions if condition.kind != "boundary" or condition.patches]
    return dataclasses.replace(system, conditions=tuple(kept))


def _repeats(
    system: System, first: Condition, second: Condition, sites: Sites, inside: Sites, place: str
) -> bool:
    """Whether two conditions say the same at the sites. Raises if they say that one thing has two values."""
    read = slots([first.residual, second.residual])
    rows = []
    for residual in (first.residual, second.residual):
        slopes = [partial(residual, slot) for slot in read]
        if residual.has("integral") or any(map(has_fields, slopes)):
            return first.residual is second.residual
        rest = substitute(residual, dict.fromkeys(read, ZERO))
        values = evaluate(system, [*slopes, rest], sites)
        # What counts as rounding is judged by the size of the data anywhere: sin(pi*x) is not 0 at x = 1.
        typical = (
            0
            if rest.has("normal")
            else np.nan_to_num(np.abs(evaluate(system, [rest], inside)), posinf=0).max()
        )
        rows.append((values[:-1], values[-1], typical))
    (a, p, p_size), (b, q, q_size) = rows
    if not (np.abs(b).max(axis=0) > 0).all():
        return False
    ratio = (a * b).sum(axis=0) / (b * b).sum(axis=0)
    if not (np.abs(a - ratio * b) <= 1e-12 * np.abs(a)).all() or not ratio.all():
        return False
    allowed = _AGREEMENT * np.ptp([*p, *(ratio * q)]) + 1e-10 * (
        np.abs(p).max() + p_size + np.abs(ratio) * q_size
    )
    if (np.abs(p - ratio * q) > allowed).any():
        raise ProblemError(
            f"{_quoted(first)} and {_quoted(second)} contradict each other {place}. No condition overrides "
            'another: narrow one of them, or write "elsewhere".'
        )
    return True


def _check_initial(system: System) -> None:
    if not system.span:
        return
    initial = system.conditions_of("initial")
    given = {(slot.data[0], slot.data[1].count(TIME)) for slot in slots([c.residual for c in initial])}
    for condition in initial:
        for slot in slots(condition.residual):
            order = system.order(slot.data[0], [TIME])
            if slot.data[1].count(TIME) >= max(order, 1):
                raise ProblemError(
                    f"{_quoted(condition)}: the equations are of order {order} in time for {slot.data[0]}, so "
                    f"they already fix {slot!r}. This initial condition is one too many."
                )
    missing = [slot for slot in system.state if (slot.data[0], len(slot.data[1])) not in given]
    if missing or len(initial) < len(system.state):
        slot = (missing or system.state)[0]
        raise ProblemError(
            f"conditions: an initial condition is missing. The equations need {', '.join(map(repr, system.state))} "
            f'at the start; add one such as "{slot!r} = 0 at t = {system.span[0]:g}".'
        )


def _degree(system: System, axes: Sequence[str]) -> int:
    """The order of the whole system along the axes: the best pairing of equations with fields."""
    read = [all_slots([equation.residual]) for equation in system.equations]
    absent = -10_000
    orders = np.array(
        [
            [
                highest_order(r, name, axes) if any(s.data[0] == name for s in r) else absent
                for name in system.fields
            ]
            for r in read
        ]
    )
    if len(orders) <= 5:  # spares small problems the import of scipy.optimize
        best = max(
            orders[range(len(orders)), pairing].sum()
            for pairing in itertools.permutations(range(len(orders)))
        )
    else:
        from scipy.optimize import linear_sum_assignment

        best = orders[linear_sum_assignment(orders, maximize=True)].sum()
    if best < 0:
        raise ProblemError(
            "equations: too many of them share too few fields, so some field is left undetermined."
        )
    return int(best)


def _degenerates(system: System, patch: int, axes: Sequence[str]) -> bool:
    """Whether the equation itself holds the field in check here, as on the axis of a cylinder."""
    sites = _sites(system, Condition("", "", ZERO, "boundary", frozenset([patch])))
    order = system.order(axes=axes)
    for equation in system.equations:
        read = slots(equation.residual)
        values = evaluate(system, [partial(equation.residual, slot) for slot in read], sites, _Uniform(0.37))
        top = [
            value
            for slot, value in zip(read, values, strict=True)
            if highest_order([slot], axes=axes) == order
        ]
        if not np.isfinite(values).all() or (top and not np.any(top)):
            return True
    return False


def _missing(place: str, have: int, need: int) -> NoReturn:
    raise ProblemError(
        f"conditions: a boundary condition is missing {place}, so the problem is under-determined. "
        f"The equations need {need} there, and {have} {'is' if have == 1 else 'are'} given."
    )


def _surplus(conditions: Sequence[Condition], place: str, need: int) -> NoReturn:
    listed = " and ".join(map(_quoted, dict.fromkeys(conditions)))
    raise ProblemError(f"{listed} over-determine the problem {place}: the equations take {need} there.")


def _check_boundary(system: System) -> None:
    _degree(system, system.coordinates)
    patches = system.geometry.patches
    held = [[c for c in system.conditions if index in c.patches] for index in range(len(patches))]
    if len(system.space) == 1:
        if not system.periodic:
            _check_interval(system, held)
        return
    for index, patch in enumerate(patches):
        axes = [system.space[patch.plane[0]]] if patch.plane else list(system.space)
        if axes[0] in (*system.periodic, TIME) and patch.plane:
            continue
        degree, order, place = _degree(system, axes), system.order(axes=axes), describe_patch(system, index)
        if order > 1 and len(held[index]) < degree // 2 and not _degenerates(system, index, axes):
            _missing(place, len(held[index]), degree // 2)
        if len(held[index]) > (
            most := (degree + 1) // 2 if order == 2 and len(system.fields) == 1 else degree
        ):
            _surplus(held[index], place, most)
        if order == 1 and not held[index]:
            _check_inflow(system, index)


def _check_interval(system: System, held: list[list[Condition]]) -> None:
    degree, order = _degree(system, system.space), system.order(axes=system.space)
    every = [*held[0], *held[-1], *(c for c in system.conditions_of("pin") if len(c.fixed) == 1)]
    if system.span and order <= 1:
        for index in (0, 1):
            if not held[index]:
                _check_inflow(system, index)
        return
    if len(every) > degree and order > 1:
        _surplus(every, f"along {system.space[0]}", degree)
    free = [index for index in (0, 1) if _degenerates(system, index, system.space)]
    bound = [index for index in (0, 1) if index not in free]
    if len(every) < (degree // 2 if free else degree) and bound:
        index = min(bound, key=lambda end: len(held[end]))
        need = len(held[index]) + degree - len(every)
        _missing(
            describe_patch(system, index), len(held[index]), min(need, max(degree // 2, len(held[index]) + 1))
        )
    for index in bound if system.span and len(system.fields) == 1 else ():
        if len(held[index]) < degree // 2:
            _missing(describe_patch(system, index), len(held[index]), degree // 2)


def _check_inflow(system: System, patch: int) -> None:
    """A transported field needs a value where the flow enters."""
    residual, name = system.equations[0].residual, system.fields[0]
    speeds = [partial(residual, field(name, [axis])) for axis in system.coordinates]
    if len(system.fields) > 1 or not system.span or any(map(has_fields, speeds)) or system.order() > 1:
        return
    sites = _sites(system, Condition("", "", ZERO, "boundary", frozenset([patch])))
    assert sites.normals is not None
    *flow, rate = evaluate(system, speeds, sites)
    outflow = (np.array(flow) * sites.normals.T).sum(axis=0) * np.sign(rate)
    typical = np.abs(
        evaluate(system, speeds[:-1], interior_sites(system, _PROBES, np.random.default_rng(0)))
    ).max()
    if outflow.min() < -1e-9 * typical:
        _missing(f"{describe_patch(system, patch)}, where the flow enters", 0, 1)


def _check_level(system: System) -> None:
    """A field that appears only differentiated in space can be shifted by any constant."""
    read = all_slots([*(e.residual for e in system.equations), *(c.residual for c in system.conditions)])
    for name in system.fields:
        if field(name) not in read:
            point = describe_point(system.space, system.geometry.pieces[0].point)
            raise ProblemError(
                f"conditions: {name} appears only in derivatives, so it is determined only up to a constant and "
                f'the problem is under-determined. Give its value somewhere, such as "{name} = 0 at {point}".'
            )
