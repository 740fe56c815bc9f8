"""Conditions that share a place: they say the same, or different things, or contradict each other."""

from __future__ import annotations

import dataclasses
import itertools

import numpy as np

from pinnpoint.errors import ProblemError
from pinnpoint.notation import TIME, ZERO, find, has_fields, partial, slots, substitute
from pinnpoint.notation.effort import spend
from pinnpoint.problem.conditions import describe_patch
from pinnpoint.problem.evaluation import Sites, describe_point, evaluate, probe_sites
from pinnpoint.problem.system import Condition, System

_AGREEMENT = 1e-6
_STEPS_PER_PAIR = 1000  # what sampling and comparing two conditions costs, in steps of algebra
_JUST_OUTSIDE = 1e-3  # of the domain's extent; well past the rounding that `locate` forgives


class _Contradiction(ProblemError):
    """Two conditions give one thing two values."""


def without_repeats(system: System) -> System:
    """The system without any condition, or part of one, that only repeats another."""
    conditions, inside = list(system.conditions), probe_sites(system)
    for i, j in itertools.combinations(range(len(conditions)), 2):
        first, second = conditions[i], conditions[j]
        if first.kind == second.kind == "boundary":
            for patch in sorted(first.patches & second.patches):
                place = dataclasses.replace(first, patches=frozenset([patch]))
                if _repeats(system, first, second, place, inside):
                    conditions[j] = dataclasses.replace(
                        conditions[j], patches=conditions[j].patches - {patch}
                    )
            continue
        together = first.kind == second.kind and dict(first.fixed) == dict(second.fixed)
        if together and _repeats(system, first, second, first, inside):
            conditions[j] = dataclasses.replace(second, kind="boundary", fixed=())  # holds nowhere
    kept = [condition for condition in conditions if condition.kind != "boundary" or condition.patches]
    kept = [c for c in kept if c.kind != "pin" or not _is_covered(system, c, kept, inside)]
    return dataclasses.replace(system, conditions=tuple(kept))


def _is_covered(system: System, pin: Condition, conditions: list[Condition], inside: Sites) -> bool:
    """Whether a face through the pin says the same. Where faces that disagree meet, one will do."""
    faces, clash = _faces_through(system, pin), None
    for other in conditions:
        at_start = other.kind == "initial" and TIME in dict(pin.fixed)
        if (at_start or other.patches & faces) and not other.residual.has("normal"):
            try:
                if _repeats(system, other, pin, pin, inside):
                    return True
            except _Contradiction as error:
                clash = error
    if clash:
        raise ProblemError(str(clash))
    return False


def _faces_through(system: System, pin: Condition) -> set[int]:
    """The flat patches that hold a pin."""
    sites, fixed, extent = probe_sites(system, pin), dict(pin.fixed), np.ptp(system.bounds, axis=0)
    faces = set()
    for index, patch in enumerate(system.geometry.patches):
        if patch.plane and patch.piece in sites.piece:
            axis, value = patch.plane
            if abs(fixed.get(system.space[axis], np.inf) - value) <= 1e-6 * extent[axis]:
                # The plane of a face may go on through the inside of a shape.
                step = _JUST_OUTSIDE * extent[axis] * np.eye(len(system.space))[axis]
                beside = sites.points[0, : len(system.space)] + np.array([step, -step])
                if (system.geometry.locate(beside) < 0).any():
                    faces.add(index)
    return faces


def _repeats(system: System, first: Condition, second: Condition, place: Condition, inside: Sites) -> bool:
    """Whether two conditions say the same on `place`. Raises if they give one thing two values."""
    spend(1)
    if first.residual is second.residual:
        return True
    if not set(first.fields) & set(second.fields):
        return False
    spend(_STEPS_PER_PAIR)
    read, sites, rows = slots([first.residual, second.residual]), probe_sites(system, place), []
    for residual in (first.residual, second.residual):
        slopes = [partial(residual, slot) for slot in read]
        rest = substitute(residual, dict.fromkeys(read, ZERO))
        tests = [switch.args[0] for switch in find(residual, "where")]
        if any(map(has_fields, [rest, *slopes, *tests])):
            return False
        values = evaluate(system, [*slopes, rest], sites)
        # What counts as rounding is judged by the size of the data anywhere: sin(pi*x) is not 0 at x = 1.
        anywhere = np.abs(evaluate(system, [ZERO if rest.has("normal") else rest], inside))
        rows.append((values[:-1], values[-1], anywhere.max(initial=0, where=np.isfinite(anywhere))))
    (a, p, p_size), (b, q, q_size) = rows
    with np.errstate(all="ignore"):
        ratio = (a * b).sum(axis=0) / (b * b).sum(axis=0)
        if not (np.abs(a - ratio * b) <= 1e-12 * np.abs(a).max(axis=0)).all() or not ratio.all():
            return False
        rounding = 1e-10 * (np.abs(p).max() + p_size + np.abs(ratio) * q_size)
        # At one point the data has no spread of its own, and typed digits are all there is.
        spread = np.ptp([*p, *(ratio * q)]) if place.kind != "pin" else np.abs(p).max() + p_size
        if not (np.abs(p - ratio * q) > _AGREEMENT * spread + rounding).any():
            return True
    raise _Contradiction(
        f"{first.quoted} and {second.quoted} contradict each other {_describe(system, place)}. No "
        'condition overrides another: narrow one of them, or write "elsewhere".'
    )


def _describe(system: System, place: Condition) -> str:
    if place.kind == "boundary":
        return describe_patch(system, min(place.patches))
    return f"at {describe_point(*zip(*place.fixed, strict=True))}" if place.fixed else "at the start"
