"""Places where the exact solution is not smooth, and the inputs that let a network follow it there.

Near such a place the solution depends on direction and on a power of distance, which no small
smooth network can form from the coordinates. Given both as inputs, it is smooth again.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pinnpoint.geometry import Box, Corner
from pinnpoint.notation import (
    ONE,
    TIME,
    ZERO,
    Expr,
    coordinate,
    coordinates_in,
    derivative,
    field,
    find,
    has_fields,
    normal,
    partial,
    slots,
)
from pinnpoint.notation.tree import add, call
from pinnpoint.problem import Condition, Sites, System, condition_sites, evaluate
from pinnpoint.problem.conditions import describe_patch
from pinnpoint.problem.evaluation import describe_point
from pinnpoint.problem.jumps import sign_changes
from pinnpoint.problem.peaks import NARROW, narrow_peaks
from pinnpoint.training.sampling import Focus
from pinnpoint.training.stretch import Formulas, Stretch, rms

MOST_PLACES = 12
_CORE = 1e-9  # distances are rounded off at this scale, so that every input is finite everywhere
_SAMPLED = 1e-4  # of the domain: points crowd toward a corner down to about this distance
_REACH = 0.3  # of the domain: residuals are eased within about this distance of a place
_ROOT = 0.2  # of the squared distance: a little below the weakest power that a corner's solution has
_MOST_DIPOLES = 4  # with more holes than this, each gets only its logarithm
_MISMATCH = 1e-3  # of a field's spread
_SMOOTHED = 0.3  # a layer that has spread over this share of the domain needs no input of its own
_SMALL_HOLE = 0.25  # of the domain, in radius
_PEAK_REACH = 0.1  # of the stretch: a peak further off than this plays no part in it
_THIN = 0.01  # of the domain: a thinner boundary layer gets inputs of its own
_DECADES = 30.0  # the ratio of a coordinate's ends from which its logarithm is an input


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


def find_places(stretch: Stretch, spreads: np.ndarray) -> list[Place]:
    spread = dict(zip(stretch.system.fields, spreads, strict=True))
    found = [
        *_corners(stretch, spread),
        *_layers(stretch, spread),
        *_boundary_layers(stretch),
        *_decades(stretch),
        *_poles(stretch),
        *_peaks(stretch),
    ]
    distinct = {place.distance: place for place in sorted(found, key=lambda place: place.certain)}
    return sorted(distinct.values(), key=lambda place: not place.certain)


def _size(stretch: Stretch) -> float:
    return float(np.ptp(stretch.system.geometry.bounds, axis=0).max(initial=0))


def _around(
    stretch: Stretch, point: Sequence[float], along: Sequence[float] | None, text: str, certain: bool
) -> Place:
    space, size = stretch.system.space, _size(stretch)
    offsets = [(coordinate(name) - value) / size for name, value in zip(space, point, strict=True)]
    if along is not None:  # an edge: keep the two directions across it
        across = np.linalg.svd(np.array([along]))[2][1:]
        offsets = [
            add(*(c * offset for c, offset in zip(row.round(14), offsets, strict=True))) for row in across
        ]
    square = add(_CORE**2, *(offset**2 for offset in offsets))
    features = (*(offset * square**-0.5 for offset in offsets), 2 * square**_ROOT - 1)
    axes = [axis for axis in range(len(space)) if along is None or abs(along[axis]) < 1e-9 * size]
    focus = Focus(tuple(axes), tuple(point[axis] for axis in axes), (_SAMPLED * size,) * len(axes))
    text = f"{text} at {describe_point(space, np.round(np.divide(point, size), 12) * size + 0)}"
    return Place(text, square**0.5, features, space, certain, focus if len(axes) > 1 else None)


def _values_on(stretch: Stretch, patch: int) -> dict[str, Expr]:
    given = [c.explicit for c in stretch.conditions if patch in c.patches and c.explicit]
    return {slot.data[0]: value for slot, value in given if not slot.data[1] and not value.has("normal")}


def _is_too_wide(stretch: Stretch, corner: Corner) -> bool:
    """Whether the gradient is unbounded, as it is for the Laplacian with these kinds of condition."""
    first, second = (_values_on(stretch, patch) for patch in corner.patches)
    return corner.angle > (1.1 * math.pi if first.keys() == second.keys() else 0.55 * math.pi)


def _values_jump(stretch: Stretch, corner: Corner, spread: dict[str, float]) -> bool:
    first, second = (_values_on(stretch, patch) for patch in corner.patches)
    points = stretch.survey.points[:16].copy()
    points[:, : len(corner.point)] = corner.point
    sites = Sites(points, np.full(len(points), stretch.system.geometry.patches[corner.patches[0]].piece))
    gaps = {name: first[name] - second[name] for name in first if name in second}
    return any(
        rms(evaluate(stretch.system, [gap], sites)) > _MISMATCH * spread[name] for name, gap in gaps.items()
    )


def _is_pinned(stretch: Stretch, corner: Corner) -> bool:
    """Singular inputs would let a field take any value at the very point that sets its level."""
    here = dict(zip(stretch.system.space, corner.point, strict=True))
    pins = [dict(pin.fixed) for pin in stretch.system.conditions_of("pin")]
    return any(all(abs(pin.get(n, x) - x) < 1e-6 * _size(stretch) for n, x in here.items()) for pin in pins)


def _corners(stretch: Stretch, spread: dict[str, float]) -> Iterator[Place]:
    system = stretch.system
    if system.order(axes=system.space) < 2 or system.periodic or TIME in system.space:
        return
    for corner in sorted(system.geometry.corners, key=lambda corner: -corner.angle)[: 4 * MOST_PLACES]:
        text = "the corner" if corner.along is None else "the edge"
        place = _around(stretch, corner.point, corner.along, text, True)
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
            for name, position, sharp in _switches(stretch, condition.residual) if plane else ():
                if plane and name != system.space[plane[0]]:
                    point = [plane[1] if axis == plane[0] else position for axis in range(2)]
                    yield _around(stretch, point, None, "the step in the boundary data", sharp)


def _switches(stretch: Stretch, tree: Expr) -> Iterator[tuple[str, float, bool]]:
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


@functools.lru_cache(maxsize=8)
def _circles(system: System) -> list[tuple[np.ndarray, np.ndarray, float]]:
    """(axes, centre, radius) of each round hole. A cylinder along an axis leaves that axis out."""
    found, dimension = {}, len(system.space)
    curved = [index for index, patch in enumerate(system.geometry.patches) if not patch.plane]
    for index in curved[: 4 * MOST_PLACES]:
        surface = system.geometry.sample_boundary([index], 48, np.random.default_rng(0))
        axes = np.flatnonzero(np.abs(surface.normals).max(axis=0) > 1e-6)
        if len(axes) < 2 or len(surface.points) <= dimension + 1:
            continue
        origin = surface.points[:, axes].mean(axis=0)
        points = surface.points[:, axes] - origin
        fitted = np.linalg.lstsq(
            np.column_stack([2 * points, np.ones(len(points))]), (points**2).sum(axis=1)
        )[0]
        radii = np.linalg.norm(fitted[:-1] - points, axis=1)
        inward = ((fitted[:-1] - points) * surface.normals[:, axes]).sum(axis=1)
        radius, centre = float(radii.mean()), origin + fitted[:-1]
        if np.ptp(radii) < 0.15 * radius and (inward > 0.8 * radii).all():
            found[tuple(np.round(centre / radius, 1))] = (axes, centre, radius)
    return list(found.values())


def hole_features(stretch: Stretch) -> list[Expr]:
    """Around a small round hole, fields decay as the logarithm and the inverse of the distance."""
    system, features = stretch.system, []
    holes = [hole for hole in _circles(system) if hole[2] < _SMALL_HOLE * _size(stretch)][:MOST_PLACES]
    for axes, centre, radius in holes:
        offsets = [(coordinate(system.space[a]) - c) / radius for a, c in zip(axes, centre, strict=True)]
        square = add(1e-4, *(offset**2 for offset in offsets))
        features.append(call("log", square) / math.log(_size(stretch) / radius) - 1)
        features += [offset / square for offset in offsets] if len(holes) <= _MOST_DIPOLES else []
    return features


def _poles(stretch: Stretch) -> Iterator[Place]:
    for point in stretch.system.sources:
        yield dataclasses.replace(_around(stretch, point, None, "the point source", False), axes=())


def _peaks(stretch: Stretch) -> Iterator[Place]:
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


def _decades(stretch: Stretch) -> Iterator[Place]:
    """A positive coordinate whose ends are decades apart, as the radius is around a well."""
    system = stretch.system
    used = set().union(
        *(coordinates_in(partial(e.residual, s)) for e in system.equations for s in slots(e.residual))
    )
    for name, (low, high) in zip(system.space, system.bounds.T, strict=False):
        if low > 0 and high > _DECADES * low:
            logarithm = 2 * call("log", coordinate(name) / low) / math.log(high / low) - 1
            yield Place(
                f"the decades of {name}", coordinate(name) / high, (logarithm,), (name,), name in used
            )


def _spreading(stretch: Stretch, since: float) -> Expr | None:
    """The square of how far, in units of the domain, a disturbance made at one time has spread."""
    system, rates = stretch.system, []
    sites = stretch.at_start(stretch.survey[:64])
    for equation in system.equations:
        read = slots(equation.residual)
        timed = max(read, key=lambda slot: slot.data[1].count(TIME), default=None)
        spatial = max((s for s in read if TIME not in s.data[1]), key=lambda s: len(s.data[1]), default=None)
        if not timed or not spatial or timed is not field(spatial.data[0], [TIME]):
            continue  # waves carry a jump along instead of smoothing it
        if (n := len(spatial.data[1])) and n % 2 == 0:
            slopes = [partial(equation.residual, slot) for slot in (spatial, timed)]
            a, b = map(rms, evaluate(system, slopes, sites, stretch.start))
            rates += [(a / b / _size(stretch) ** n, 2 / n)] if a and b else []
    if not rates:
        return None
    rate, exponent = max(rates)
    if (rate * (stretch.bounds[0, -1] - since)) ** exponent > _SMOOTHED**2:
        return None
    return (rate * (coordinate(TIME) - since) + _CORE**2) ** exponent


def _layer(
    stretch: Stretch, offset: Expr, since: float, text: str, certain: bool, odd: Expr = ONE
) -> Iterator[Place]:
    """The layer that spreads from the surface `offset` = 0 after a jump at time `since`."""
    if (spreading := _spreading(stretch, since)) is not None:
        square = offset**2 + 4 * spreading
        features = (offset * odd * square**-0.5, 2 * square**_ROOT - 1)
        yield Place(
            f"the layer {text} from t = {since:g}", square**0.5, features, stretch.system.coordinates, certain
        )


def _surface(stretch: Stretch, patch: int) -> Expr | None:
    """About the signed distance from a patch that is a plane, a circle, a cylinder or a sphere."""
    system, size = stretch.system, _size(stretch)
    surface = system.geometry.sample_boundary([patch], 64, np.random.default_rng(0))
    if plane := system.geometry.patches[patch].plane:
        return (coordinate(system.space[plane[0]]) - plane[1]) / size
    origin = surface.points.mean(axis=0)
    unit, axes = (
        (surface.points - origin) / size,
        [(coordinate(n) - o) / size for n, o in zip(system.space, origin, strict=True)],
    )
    for powers in ((1,), (1, 2)):
        columns = np.column_stack([np.ones(len(unit)), *(unit**power for power in powers)])
        _, values, vectors = np.linalg.svd(columns)
        if len(unit) > len(vectors) and values[-1] < 1e-3 * np.ptp(unit) ** powers[-1] * values[0]:
            level = add(
                *(
                    c * term
                    for c, term in zip(vectors[-1], [ONE, *(a**p for p in powers for a in axes)], strict=True)
                )
            )
            slope = add(*(derivative(level, [name]) ** 2 for name in system.space)) ** 0.5 * size
            return level / rms(
                evaluate(
                    system,
                    [slope],
                    Sites(np.pad(surface.points, [(0, 0), (0, bool(system.span))]), surface.piece),
                )
            )
    return None


def _layers(stretch: Stretch, spread: dict[str, float]) -> Iterator[Place]:
    system = stretch.system
    if not system.span or not system.space:
        return
    begin, size = system.span[0], _size(stretch)
    first = Stretch(system, (begin, stretch.bounds[1, -1]))
    switched = max((time for time in system.breaks if time <= stretch.bounds[0, -1]), default=begin)
    for patch, shape in list(enumerate(system.geometry.patches))[: 4 * MOST_PLACES]:
        held = [c for c in system.conditions if patch in c.patches]
        if held and (offset := _surface(stretch, patch)) is not None:
            text = describe_patch(system, patch).split(" (")[0]
            jumps = any(_disagrees(first, condition, patch, spread) for condition in held)
            yield from _layer(stretch, offset, begin, text, jumps)
            if switched > begin and any(
                TIME in coordinates_in(w.args[0]) for c in held for w in find(c.residual, "where")
            ):
                yield from _layer(stretch, offset, switched, text, True)
    for condition in system.conditions_of("initial"):
        for name, position, _ in _switches(stretch, condition.residual):
            yield from _layer(
                stretch, (coordinate(name) - position) / size, begin, f"at {name} = {position:g}", True
            )
    for axis, name in enumerate(system.space):
        for position in getattr(system.geometry, "cuts", [()] * (axis + 1))[axis]:
            yield from _layer(
                stretch, (coordinate(name) - position) / size, begin, f"at {name} = {position:g}", False
            )
        if name in system.periodic and _has_seam(first, name, spread):
            angle, reach = math.pi / 2 * (stretch.unit(name) + 1), 2 * stretch.lengths[name] / math.pi / size
            yield from _layer(
                stretch, reach * call("sin", angle), begin, f"at the seam of {name}", True, call("cos", angle)
            )


def _thickness(stretch: Stretch, patch: int) -> float:
    """Of the layer in which diffusion meets an outflow or a decay at a patch; infinite if there is none."""
    system, found = stretch.system, [math.inf]
    sites = condition_sites(
        system,
        Condition("", "", ZERO, "boundary", frozenset([patch])),
        16,
        np.random.default_rng(0),
        stretch.span,
    )
    for equation, name in itertools.product(system.equations, system.fields):
        slopes = {
            by: partial(equation.residual, field(name, by))
            for axis in system.space
            for by in ((), (axis,), (axis, axis))
        }
        diffusion = add(*(slopes[axis, axis] * normal(axis) ** 2 for axis in system.space))
        outflow = add(*(slopes[axis,] * normal(axis) for axis in system.space))
        for lower, power in ((outflow, 1), (slopes[()], 2)):
            if (
                diffusion is not ZERO
                and not has_fields(ratio := -lower / diffusion)
                and not ratio.has("integral")
            ):
                rates = evaluate(system, [ratio], sites)[0]
                found += [rates.max() ** (-1 / power)] if 0 < rates.max() < math.inf else []
    return min(found)


def _boundary_layers(stretch: Stretch) -> Iterator[Place]:
    system, size = stretch.system, _size(stretch)
    for patch, shape in list(enumerate(system.geometry.patches))[: 4 * MOST_PLACES]:
        thickness = _thickness(stretch, patch) / size if _values_on(stretch, patch) else math.inf
        if thickness < _THIN and (offset := _surface(stretch, patch)) is not None:
            depth = (offset**2 + thickness**2 / 4) ** 0.5
            if isinstance(system.geometry, Box) and shape.plane:
                depth = offset if shape.plane[1] == system.bounds[0, shape.plane[0]] else -offset
            features = (
                call("exp", -depth / thickness),
                2 * call("log", depth + thickness) / math.log(thickness) - 1,
            )
            text = f"the boundary layer {describe_patch(system, patch)}, {thickness * size:.2g} thick"
            yield Place(text, depth + thickness, features, system.space, True)


def _disagrees(first: Stretch, condition: Condition, patch: int, spread: dict[str, float]) -> bool:
    """Whether the initial values miss a boundary condition on a patch."""
    system = first.system
    assert isinstance(first.start, Formulas)
    if not set(condition.fields) <= first.start.trees.keys() or condition.residual.has("integral"):
        return False
    own = dataclasses.replace(condition, patches=frozenset([patch]))
    sites = first.at_start(condition_sites(system, own, 16, np.random.default_rng(0)))
    read = slots(condition.residual)
    misfit, *slopes = evaluate(
        system, [condition.residual, *(partial(condition.residual, s) for s in read)], sites, first.start
    )
    sizes = [
        rms(slope) * spread[s.data[0]] * (30 / _size(first)) ** len(s.data[1])
        for s, slope in zip(read, slopes, strict=True)
    ]
    return rms(misfit) > _MISMATCH * sum(sizes)


def _has_seam(first: Stretch, name: str, spread: dict[str, float]) -> bool:
    """Whether the initial values, or their slope, differ between the ends of a periodic axis."""
    axis, sites = first.system.coordinates.index(name), first.at_start(first.survey[:16])
    wanted = [field(f, by) for f in first.system.fields for by in ([], [name])]
    ends = []
    for end in first.bounds[:, axis]:
        sites.points[:, axis] = end
        ends.append(np.array(first.start.read(wanted, sites.points, sites.piece)))
    return any(
        rms(gap) * first.lengths[name] ** len(slot.data[1]) > _MISMATCH * spread[slot.data[0]]
        for slot, gap in zip(wanted, ends[1] - ends[0], strict=True)
    )
