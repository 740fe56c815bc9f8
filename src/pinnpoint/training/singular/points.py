"""Singular points and edges: corners, steps in boundary data, point sources and narrow peaks."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np

from pinnpoint.geometry import Corner
from pinnpoint.notation import (
    TIME,
    coordinate,
    coordinates_in,
    derivative,
)
from pinnpoint.notation.tree import add, call
from pinnpoint.problem import Sites, evaluate
from pinnpoint.problem.evaluation import describe_point
from pinnpoint.problem.peaks import NARROW, narrow_peaks
from pinnpoint.training.sampling import Focus
from pinnpoint.training.singular.place import (
    CORE,
    MISMATCH,
    MOST_PLACES,
    ROOT,
    Place,
    domain_size,
    switches,
    values_on,
)
from pinnpoint.training.stretch import Stretch, rms

_SAMPLED = 1e-4  # of the domain: points crowd toward a corner down to about this distance
_PEAK_REACH = 0.1  # of the stretch: a peak further off than this plays no part in it


def around(
    stretch: Stretch, point: Sequence[float], along: Sequence[float] | None, text: str, certain: bool
) -> Place:
    space, size = stretch.system.space, domain_size(stretch)
    offsets = [(coordinate(name) - value) / size for name, value in zip(space, point, strict=True)]
    if along is not None:  # an edge: keep the two directions across it
        across = np.linalg.svd(np.array([along]))[2][1:]
        offsets = [
            add(*(c * offset for c, offset in zip(row.round(14), offsets, strict=True))) for row in across
        ]
    square = add(CORE**2, *(offset**2 for offset in offsets))
    features = (*(offset * square**-0.5 for offset in offsets), 2 * square**ROOT - 1)
    axes = [axis for axis in range(len(space)) if along is None or abs(along[axis]) < 1e-9 * size]
    focus = Focus(tuple(axes), tuple(point[axis] for axis in axes), (_SAMPLED * size,) * len(axes))
    text = f"{text} at {describe_point(space, np.round(np.divide(point, size), 12) * size + 0)}"
    return Place(text, square**0.5, features, space, certain, focus if len(axes) > 1 else None)


def _is_too_wide(stretch: Stretch, corner: Corner) -> bool:
    """Whether the gradient is unbounded, as it is at this angle with these kinds of condition."""
    first, second = (values_on(stretch, patch) for patch in corner.patches)
    if len(stretch.system.fields) > 1 and bool(first) != bool(second) and len(first | second) > 1:
        return corner.angle > 0.3 * math.pi  # a clamped edge beside a free one, in elasticity or flow
    return corner.angle > (1.1 * math.pi if first.keys() == second.keys() else 0.55 * math.pi)


def _values_jump(stretch: Stretch, corner: Corner, spread: dict[str, float]) -> bool:
    first, second = (values_on(stretch, patch) for patch in corner.patches)
    points = stretch.survey.points[:16].copy()
    points[:, : len(corner.point)] = corner.point
    sites = Sites(points, np.full(len(points), stretch.system.geometry.patches[corner.patches[0]].piece))
    gaps = {name: first[name] - second[name] for name in first if name in second}
    return any(
        rms(evaluate(stretch.system, [gap], sites)) > MISMATCH * spread[name] for name, gap in gaps.items()
    )


def _is_pinned(stretch: Stretch, corner: Corner) -> bool:
    """Singular inputs would let a field take any value at the very point that sets its level."""
    here = dict(zip(stretch.system.space, corner.point, strict=True))
    pins = [dict(pin.fixed) for pin in stretch.system.conditions_of("pin")]
    return any(
        all(abs(pin.get(n, x) - x) < 1e-6 * domain_size(stretch) for n, x in here.items()) for pin in pins
    )


def corners(stretch: Stretch, spread: dict[str, float]) -> Iterator[Place]:
    system = stretch.system
    if system.order(axes=system.space) < 2 or system.periodic or TIME in system.space:
        return
    for corner in sorted(system.geometry.corners, key=lambda corner: -corner.angle)[: 4 * MOST_PLACES]:
        text = "the corner" if corner.along is None else "the edge"
        place = around(stretch, corner.point, corner.along, text, True)
        if _values_jump(stretch, corner, spread):
            yield dataclasses.replace(place, jump=True)
        elif _is_too_wide(stretch, corner):
            yield place
        elif not _is_pinned(stretch, corner):
            # A pressure may be logarithmic here. Elsewhere that input would offer a false point source.
            uneven = len({system.order(name, system.space) for name in system.fields}) > 1
            features = place.features + (call("log", place.distance + 1e-6) / 5 + 0.3,) * uneven
            yield dataclasses.replace(
                place, features=features, axes=(), certain=False, patches=corner.patches
            )
    for condition in system.conditions_of("boundary") if len(system.space) == 2 else ():
        for plane in dict.fromkeys(
            system.geometry.patches[index].plane for index in sorted(condition.patches)
        ):
            for name, position, sharp in switches(stretch, condition.residual) if plane else ():
                if plane and name != system.space[plane[0]]:
                    point = [plane[1] if axis == plane[0] else position for axis in range(2)]
                    yield around(stretch, point, None, "the step in the boundary data", sharp)


def poles(stretch: Stretch) -> Iterator[Place]:
    for point in stretch.system.sources:
        yield dataclasses.replace(around(stretch, point, None, "the point source", False), axes=())


def peaks(stretch: Stretch) -> Iterator[Place]:
    """From afar, a narrow source or step is a point or a jump, and the fields around it look singular."""
    system = stretch.system
    for peak in narrow_peaks(system):
        narrow = {
            name: width
            for name, width in zip(system.coordinates, peak.widths, strict=True)
            if width < math.inf
        }
        finest = min(width / (2 * stretch.lengths[name]) for name, width in narrow.items())
        nearest = np.nanmin(evaluate(system, [peak.remoteness], stretch.survey)) * finest**2
        if (
            not peak.in_equation
            or finest > NARROW
            or nearest > _PEAK_REACH**2
            or coordinates_in(peak.remoteness) & set(system.periodic)
        ):
            continue
        square = 1 + peak.remoteness
        sides = [derivative(square, [name]) * width / 2 * square**-0.5 for name, width in narrow.items()]
        features = (*sides, call("log", square) / -math.log(finest) - 1)
        text = f"the narrow peak at {describe_point(list(narrow), peak.centre[np.isfinite(peak.widths)])}"
        axes = np.flatnonzero(np.isfinite(peak.widths))
        focus = Focus(tuple(axes), tuple(peak.centre[axes]), tuple(peak.widths[axes]))
        yield Place(text, finest * square**0.5, features, (), True, focus if len(axes) > 1 else None)
