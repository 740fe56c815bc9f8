"""A singular place, and what the ways of finding one share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pinnpoint.notation import (
    ONE,
    ZERO,
    Expr,
    coordinates_in,
    find,
    has_fields,
)
from pinnpoint.notation.tree import add
from pinnpoint.problem.jumps import sign_changes
from pinnpoint.training.sampling import Focus
from pinnpoint.training.stretch import Stretch

MOST_PLACES = 12
CORE = 1e-9  # distances are rounded off at this scale, so that every input is finite everywhere
_REACH = 0.3  # of the domain: residuals are eased within about this distance of a place
ROOT = 0.2  # of the squared distance: a little below the weakest power that a corner's solution has
MISMATCH = 1e-3  # of a field's spread


@dataclass(frozen=True)
class Place:
    description: str
    distance: Expr  # 0 at the place, and about 1 across the domain
    features: tuple[Expr, ...]
    axes: tuple[str, ...]  # conditions across these cannot be built in: the network would be unbounded
    certain: bool  # known from the problem; the others wait for evidence from the residual
    focus: Focus | None = None  # where to crowd points, if it is a point or a line
    jump: bool = False  # whether the stated values differ on the two sides of a corner
    patches: tuple[int, ...] = ()  # the two that meet here, at a corner where the fields stay continuous


def nearness(places: Sequence[Place], jump_power: float = 1.0) -> Expr:
    """A smooth minimum of the distances to the places, and of 1."""
    return (
        1 / add(1, *((_REACH / place.distance) ** (jump_power if place.jump else 1) for place in places))
        if places
        else ONE
    )


def domain_size(stretch: Stretch) -> float:
    return float(np.ptp(stretch.system.geometry.bounds, axis=0).max(initial=0))


def values_on(stretch: Stretch, patch: int) -> dict[str, Expr]:
    given = [c.explicit for c in stretch.conditions if patch in c.patches and c.explicit]
    return {slot.data[0]: value for slot, value in given if not slot.data[1] and not value.has("normal")}


def switches(stretch: Stretch, tree: Expr) -> Iterator[tuple[str, float, bool]]:
    """(coordinate, position, whether it is a jump) for each jump or kink of some data across a plane."""
    system = stretch.system
    for expr in find(tree, "call"):
        if expr.data in ("<", "<=", "min", "max", "abs") and not has_fields(expr):
            gap = expr.args[0] - (expr.args[1] if len(expr.args) > 1 else ZERO)
            names = coordinates_in(gap)
            if (
                len(names) == 1
                and (name := names.pop()) in system.space
                and not gap.has("normal", "select", "dummy")
            ):
                for position in sign_changes(gap, name, *system.bounds[:, system.space.index(name)])[
                    :MOST_PLACES
                ]:
                    yield name, position, expr.data in ("<", "<=")
