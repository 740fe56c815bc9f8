"""The conditions on a part of the boundary, as fixed values and as the flux that crosses it.

Subtracting any multiple of a condition's residual from the flux leaves the exact solution unchanged.
The multiples are chosen to cancel the normal derivatives, which is what makes a condition natural.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnpoint.classical.fem.roles import Balance, Role, refuse
from pinnpoint.notation import ZERO, Expr, field, normal, partial, substitute
from pinnpoint.notation.tree import add
from pinnpoint.problem import Condition, Equation, Sites, System, condition_sites, evaluate
from pinnpoint.problem.fluxes import spatial_order

PROBES = 8
# Conditions whose scaled slopes have a smaller singular value than this say the same thing.
INDEPENDENT = 1e-7
# A coefficient such as exp(-E/T) vanishes or overflows at some field values, so several are tried.
TRIAL_VALUES = (0.37, 310.0, -0.61, 1e-7, 1e7)


@dataclass(frozen=True)
class Side:
    """The patches that share their conditions."""

    patches: tuple[int, ...]
    fixed: dict[int, Expr]  # field -> its value
    flux: dict[int, Expr]  # field -> the outward flux of its balance, given the conditions


@dataclass(frozen=True)
class _Uniform:
    value: float

    def read(self, wanted: Sequence[Expr], points: np.ndarray, piece: np.ndarray) -> list[np.ndarray]:
        return [np.full(len(points), self.value) for _ in wanted]


def probe(system: System, roots: Sequence[Expr], sites: Sites) -> np.ndarray:
    """(roots, n): typical values, at the trial fields that leave the most of them finite and not zero."""
    trials = (evaluate(system, roots, sites, _Uniform(value)) for value in TRIAL_VALUES)
    return max((np.nan_to_num(values, posinf=0, neginf=0) for values in trials), key=np.count_nonzero)


def patch_sites(system: System, patches: Sequence[int]) -> Sites:
    where = Condition("", "", ZERO, "boundary", frozenset(patches))
    return condition_sites(system, where, PROBES, np.random.default_rng(0))


def sides(system: System, balances: Sequence[Balance], roles: Sequence[Role]) -> tuple[Side, ...]:
    closed = [system.space.index(name) for name in system.periodic]
    groups: dict[tuple[tuple[Condition, ...], int | None, bool], list[int]] = {}
    for index, patch in enumerate(system.geometry.patches):
        conditions = tuple(c for c in system.conditions_of("boundary") if index in c.patches)
        axis = patch.plane[0] if patch.plane else None
        # Only a system needs to know the plane, to see which field a condition such as u.n = 0 fixes.
        key = conditions, axis if len(roles) > 1 else None, axis in closed
        groups.setdefault(key, []).append(index)
    return tuple(
        Side(tuple(patches), {}, dict.fromkeys(range(len(roles)), ZERO))
        if periodic and not conditions
        else _side(system, balances, roles, tuple(patches), conditions, axis)
        for (conditions, axis, periodic), patches in groups.items()
    )


def _side(
    system: System,
    balances: Sequence[Balance],
    roles: Sequence[Role],
    patches: tuple[int, ...],
    conditions: Sequence[Condition],
    axis: int | None,
) -> Side:
    flat = {normal(name): ZERO for k, name in enumerate(system.space) if axis not in (None, k)}
    values = [field(name) for name in system.fields]
    fixed, natural, pressures = dict[int, Expr](), list[Condition](), 0
    for stated in conditions:
        condition = dataclasses.replace(stated, residual=substitute(stated.residual, flat))
        if condition.residual.has("integral") or spatial_order(condition.residual, system.space) > 1:
            refuse(_quoted(condition), "it holds an integral or a second derivative. Use collocation.")
        slot, value = condition.explicit or (ZERO, ZERO)
        if slot in values and roles[values.index(slot)] != "multiplier":
            fixed[values.index(slot)] = value
        else:
            natural.append(condition)
            pressures += slot in values
    flux = {k: substitute(one.normal_flux, flat) for k, one in enumerate(balances) if k not in fixed}
    if not natural:
        return Side(patches, fixed, flux)
    open_ = [k for k in flux if roles[k] == "diffusing"]
    multipliers = [k for k, role in enumerate(roles) if role == "multiplier"]

    def slopes(expr: Expr) -> list[Expr]:
        """By the normal derivative of each free field, and by each pressure."""
        across = [
            add(*(normal(a) * partial(expr, field(system.fields[k], [a])) for a in system.space))
            for k in open_
        ]
        return [substitute(s, flat) for s in across] + [partial(expr, values[k]) for k in multipliers]

    if not open_ or len(natural) - pressures > len(open_):
        refuse(_quoted(natural[-1]), _UNMATCHED)
    sites = patch_sites(system, patches)
    sizes = np.max([np.abs(probe(system, slopes(flux[k]), sites)).max(axis=1) for k in open_], axis=0)
    scales = 1 / np.where(sizes > 0, sizes, 1)

    def scaled(expr: Expr) -> list[Expr]:
        return [float(scale) * slope for scale, slope in zip(scales, slopes(expr), strict=True)]

    # Incompressibility ties a normal derivative to tangential ones, so it helps to cancel the rest.
    kept: list[Expr] = []
    candidates: list[Condition | Equation] = [*natural, *(balances[k].equation for k in multipliers)]
    for one in candidates:
        if _independent(system, [scaled(residual) for residual in (*kept, one.residual)], sites):
            kept.append(one.residual)
        elif isinstance(one, Condition):
            refuse(_quoted(one), _UNMATCHED)
    rows = _orthogonal([[*scaled(residual), residual] for residual in kept])
    for k in open_:
        lead = scaled(flux[k])
        flux[k] -= add(*(_dot(lead, row[:-1]) / _dot(row[:-1], row[:-1]) * row[-1] for row in rows))
    return Side(patches, fixed, flux)


_UNMATCHED = (
    "it gives neither the value of one field nor the flux of a field whose value is free there. "
    "Use collocation."
)


def _quoted(condition: Condition) -> str:
    return f'{condition.name}, "{condition.text}",'


def _independent(system: System, rows: list[list[Expr]], sites: Sites) -> bool:
    if len(rows) > len(rows[0]):
        return False
    values = probe(system, [entry for row in rows for entry in row], sites).T.reshape(
        len(sites), len(rows), -1
    )
    lengths = np.linalg.norm(values, axis=2, keepdims=True)
    smallest = np.linalg.svd(values / np.where(lengths > 0, lengths, 1), compute_uv=False)[:, -1]
    return bool((smallest > INDEPENDENT).all())


def _dot(first: Sequence[Expr], second: Sequence[Expr]) -> Expr:
    return add(*(a * b for a, b in zip(first, second, strict=True)))


def _orthogonal(rows: list[list[Expr]]) -> list[list[Expr]]:
    """Gram-Schmidt on all but the last column, which is carried along."""
    done: list[list[Expr]] = []
    for row in rows:
        for other in done:
            share = _dot(row[:-1], other[:-1]) * _dot(other[:-1], other[:-1]) ** -1
            row = [a - share * b for a, b in zip(row, other, strict=True)]
        done.append(row)
    return done
