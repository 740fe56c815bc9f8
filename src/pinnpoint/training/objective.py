"""The loss for one round of training: fresh points, and every residual divided by its natural size."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pinnpoint.geometry import Box
from pinnpoint.networks import Model
from pinnpoint.notation import ONE, Expr, field, slots
from pinnpoint.optimize import Block
from pinnpoint.problem import Condition, Fields, Settings, Sites, condition_sites, evaluate, joint_sites
from pinnpoint.problem.system import all_slots, highest_order
from pinnpoint.terms.collocation import collocate
from pinnpoint.training import sampling
from pinnpoint.training.sampling import CANDIDATES_PER_POINT, Grid, Sample
from pinnpoint.training.scales import residual_size, typical_slots
from pinnpoint.training.steppers import optimizer_for
from pinnpoint.training.stretch import Stretch

# A misfit in a condition becomes an error of the same size, while an equation's wavy residual mostly cancels.
CONDITION_EMPHASIS = 3.0
_PIN_EMPHASIS = 0.3  # a pin settles one constant, and pulling harder only dents the field around it
_PIN_REACH, _PIN_CORE = 0.2, 0.01  # of the domain
_LEAST_POINTS = 48


@dataclass(frozen=True)
class Survey:
    """What the candidates for the equations' points showed about the current fields."""

    sample: Sample
    misfit: np.ndarray  # the scaled residual at each
    deviations: np.ndarray  # each field's standard deviation
    typical: dict[Expr, float]  # the mean size of each derivative, where that is above its natural size
    sizes: dict[str, float]  # what each equation is typically divided by
    steepest: float  # the largest first derivative in space, in spreads across the domain


@dataclass(frozen=True)
class Round:
    blocks: list[Block]
    survey: Survey
    grid: Grid


@dataclass(frozen=True)
class _Known:
    """Fields that were just read at some sites, so that they need not be read there again."""

    values: dict[Expr, np.ndarray]
    points: np.ndarray
    model: Fields

    def read(self, wanted: Sequence[Expr], points: np.ndarray, piece: np.ndarray) -> list[np.ndarray]:
        if points.shape == self.points.shape and np.array_equal(points, self.points):
            return [self.values[slot] for slot in wanted]
        return self.model.read(wanted, points, piece)


def _near_pins(stretch: Stretch, sites: Sites) -> np.ndarray | float:
    """A pin hands the error at its one point to the whole field, so the residual near it counts for more."""
    system, emphasis = stretch.system, 1.0
    for pin in system.conditions_of("pin") if len(system.space) > 1 else ():
        axes = {system.coordinates.index(name): value for name, value in pin.fixed if name in system.space}
        distance = np.linalg.norm(sites.points[:, list(axes)] - list(axes.values()), axis=1)
        emphasis = np.maximum(
            emphasis,
            np.hypot(1, _PIN_REACH / (distance / np.ptp(system.geometry.bounds, axis=0).max() + _PIN_CORE)),
        )
    return emphasis


def hand_over_name(slot: Expr) -> str:
    return f"hand-over of {slot!r}"


@dataclass
class _Builder:
    stretch: Stretch
    model: Model
    settings: Settings
    grid: Grid
    rng: np.random.Generator
    typical: dict[Expr, float] = dataclasses.field(default_factory=dict)

    classical: bool = False  # the classical method weighs the terms itself, from their gradients
    calm: np.ndarray | None = None  # for each piece, its slopes as a share of the typical ones

    @property
    def emphasis(self) -> float:
        return 1.0 if self.classical else CONDITION_EMPHASIS

    def measure_calm(self, roots: Sequence[Expr], sites: Sites, fields: Fields, slopes: np.ndarray) -> None:
        """A good conductor carries the same flux as a poor one on a far gentler slope.

        Its residual must be judged against that gentle slope, or it could leak flux unnoticed.
        """
        size = np.prod(
            [residual_size(self.stretch, root, sites, fields, self.typical) for root in roots], axis=0
        )
        members = sites.piece == np.arange(self.model.ansatz.pieces)[:, None]
        stiffness = np.array([np.median(size[own]) if own.any() else np.inf for own in members]) ** (
            1 / len(roots)
        )
        slope = np.array([slopes[own].mean() if own.any() else 1.0 for own in members])
        self.calm = np.clip(slope, stiffness.min() / stiffness, 1)

    def scale(self, roots: Sequence[Expr], sites: Sites, fields: Fields, inside: bool) -> np.ndarray:
        """(roots, n): what each residual is multiplied by. It is eased near a singular place."""
        system, nearness = self.stretch.system, self.model.ansatz.nearness
        sizes = np.array([residual_size(self.stretch, root, sites, fields, self.typical) for root in roots])
        orders = np.array([[highest_order(slots(root), axes=system.space)] for root in roots])
        if self.calm is not None:
            sizes *= np.where(orders > 0, self.calm[sites.piece], 1)
        if inside:
            sizes /= _near_pins(self.stretch, sites)
        if nearness is ONE:
            return 1 / sizes
        powers = np.where(orders > 1, orders / 2, 0) if inside else orders / 2
        return evaluate(system, [nearness], sites) ** powers / sizes

    def equations(self, count: int) -> tuple[list[Block], Survey]:
        stretch, system = self.stretch, self.stretch.system
        roots = [equation.residual for equation in system.equations]
        others = [*(c.residual for c in stretch.conditions), *(j.quantity + j.load for j in system.joints)]
        wanted = list(
            dict.fromkeys([*map(field, system.fields), *all_slots([*roots, *others]), *system.state])
        )
        candidates = self.grid.draw(stretch, CANDIDATES_PER_POINT * count, self.rng, self.settings.sampling)
        sites, volume = candidates.sites, candidates.volume
        values, variation = sampling.inspect(stretch, self.model, sites, wanted)
        clean = {slot: np.nan_to_num(value, nan=0, posinf=0, neginf=0) for slot, value in values.items()}
        own = np.array([clean[field(name)] for name in system.fields])
        deviations = np.sqrt(
            np.mean(volume * (own - np.mean(volume * own, axis=1, keepdims=True)) ** 2, axis=1)
        )
        near = evaluate(system, [self.model.ansatz.nearness], sites)[0]
        natural = typical_slots(stretch, self.model.ansatz.spreads, wanted)
        self.typical = {
            slot: max(size, float(np.mean(volume * near ** (len(slot.data[1]) / 2) * np.abs(clean[slot]))))
            if slot.data[1] and not self.classical
            else size
            for slot, size in natural.items()
        }
        slopes = [slot for slot in wanted if len(slot.data[1]) == 1 and slot.data[1][0] in system.space]
        steepest = max((float(np.abs(clean[slot]).max()) / natural[slot] for slot in slopes), default=0.0)

        known = _Known(values, sites.points, stretch.timeline(self.model))
        if self.model.ansatz.pieces > 1 and slopes:
            self.measure_calm(
                roots, sites, known, np.max([np.abs(clean[s]) / natural[s] for s in slopes], axis=0)
            )
        scale = self.scale(roots, sites, known, inside=True)
        misfit = np.linalg.norm(scale * evaluate(system, roots, sites, known), axis=0)
        rows, stands_for = sampling.choose(candidates, count, misfit, variation, near)
        self.grid = self.grid.following(sites.points[rows])
        names = [equation.name for equation in system.equations]
        sizes = dict(zip(names, 1 / np.mean(scale * volume, axis=1), strict=True))
        scale = scale[:, rows] * np.sqrt(stands_for)
        blocks = collocate(system, self.model.ansatz, names, [(roots, sites[rows])], scale, past=stretch.past)
        return list(blocks), Survey(candidates, misfit, deviations, self.typical, sizes, steepest)

    def penalty(
        self,
        names: Sequence[str],
        roots: Sequence[Expr],
        candidates: Sample,
        count: int,
        emphasis: float,
        handed: bool,
    ) -> Sequence[Block]:
        stretch, sites = self.stretch, candidates.sites
        wanted = list(
            dict.fromkeys(
                [*slots(roots), *(field(self.model.ansatz.fields[0], [a]) for a in stretch.system.space[:3])]
            )
        )
        values, variation = sampling.inspect(stretch, self.model, sites, wanted)
        known = _Known(values, sites.points, stretch.timeline(self.model))
        target = (
            np.array(stretch.start.read(roots, sites.points, sites.piece))
            if handed
            else np.zeros((len(roots), len(sites)))
        )
        scale = emphasis * self.scale(roots, sites, known, inside=False)
        misfit = np.linalg.norm(scale * (evaluate(stretch.system, roots, sites, known) - target), axis=0)
        rows, stands_for = sampling.choose(candidates, count, misfit, variation)
        sides, scale = [(roots, sites[rows])], scale[:, rows] * np.sqrt(stands_for)
        return collocate(
            stretch.system, self.model.ansatz, names, sides, scale, target[:, rows], stretch.past
        )

    def at_start(self, count: int) -> Sample:
        fixed = {len(self.stretch.system.space): self.stretch.bounds[0, -1]}
        return self.grid.draw(
            self.stretch, CANDIDATES_PER_POINT * count, self.rng, self.settings.sampling, fixed
        )

    def on_boundary(self, condition: Condition, count: int) -> Sample:
        system, count = self.stretch.system, CANDIDATES_PER_POINT * count
        if not isinstance(system.geometry, Box) or condition.kind == "pin":
            return sampling.evenly(
                condition_sites(system, condition, count, self.rng, self.stretch.span), self.rng
            )
        patches = system.geometry.patches
        planes = list(dict.fromkeys(plane for i in sorted(condition.patches) if (plane := patches[i].plane)))
        faces = []
        for axis, position in planes:
            face = self.grid.draw(
                self.stretch, count // len(planes) + 1, self.rng, self.settings.sampling, {axis: position}
            )
            normals = np.zeros((len(face.sites), len(system.space)))
            normals[:, axis] = 1 if position > system.bounds[0, axis] else -1
            held = np.isin(
                face.sites.piece,
                [patches[i].piece for i in condition.patches if patches[i].plane == (axis, position)],
            )
            faces.append(
                (dataclasses.replace(face.sites, normals=normals)[held], face.volume[held], face.ticket[held])
            )
        sites, volumes, tickets = zip(*faces, strict=True)
        return Sample(Sites.joined(sites), np.concatenate(volumes), np.concatenate(tickets))

    def seams(self, count: int) -> Iterator[tuple[Sites, Sites]]:
        """The two ends of a periodic axis are one more joint where they lie in different pieces."""
        system = self.stretch.system
        for axis in map(system.space.index, system.periodic):
            low, high = system.bounds[:, axis]
            ends = frozenset(
                i for i, patch in enumerate(system.geometry.patches) if patch.plane == (axis, high)
            )
            near = condition_sites(
                system, Condition("", "", ONE, "boundary", ends), count, self.rng, self.stretch.span
            )
            points = near.points.copy()
            points[:, axis] = low
            far = Sites(points, system.geometry.locate(points[:, : len(system.space)]), near.normals)
            yield near[near.piece != far.piece], far[near.piece != far.piece]

    def conditions(self, points: int) -> Iterator[Block]:
        stretch, system, settings = self.stretch, self.stretch.system, self.settings
        share = (0.12 if len(system.coordinates) <= 2 else 0.2) * points
        initial_points = settings.initial_points or max(_LEAST_POINTS, int(1.5 * share))
        groups: dict[tuple, list[Condition]] = {}
        for condition in stretch.conditions:
            if condition.name not in self.model.ansatz.exact:
                groups.setdefault((condition.kind, condition.patches, condition.fixed), []).append(condition)
        for (kind, patches, _), group in groups.items():
            count = settings.boundary_points or max(_LEAST_POINTS, int(share * min(len(patches), 16) ** 0.6))
            count = initial_points if kind == "initial" else count
            candidates = self.at_start(count) if kind == "initial" else self.on_boundary(group[0], count)
            emphasis = self.emphasis * (_PIN_EMPHASIS if kind == "pin" and len(system.space) > 1 else 1)
            names, roots = [c.name for c in group], [c.residual for c in group]
            yield from self.penalty(names, roots, candidates, count, emphasis, handed=False)
        if stretch.earlier and system.state:
            names, candidates = list(map(hand_over_name, system.state)), self.at_start(initial_points)
            yield from self.penalty(
                names, system.state, candidates, initial_points, self.emphasis, handed=True
            )
        if system.joints:
            count = settings.boundary_points or max(
                _LEAST_POINTS, int(share * len(system.geometry.pieces) ** 0.6)
            )
            near, far = joint_sites(system, count, self.rng, stretch.span)
            near, far = map(Sites.joined, zip((near, far), *self.seams(count), strict=True))
            quantities = [joint.quantity for joint in system.joints]
            both = [self.scale(quantities, side, self.model, inside=False) for side in (near, far)]
            sides = [([joint.load - joint.quantity for joint in system.joints], near), (quantities, far)]
            scale = self.emphasis * np.sqrt(both[0] * both[1])
            yield from collocate(
                system, self.model.ansatz, [joint.name for joint in system.joints], sides, scale
            )


def draw_round(
    stretch: Stretch, model: Model, settings: Settings, grid: Grid, points: int, rng: np.random.Generator
) -> Round:
    builder = _Builder(stretch, model, settings, grid, rng)
    builder.classical = optimizer_for(settings, model.ansatz.network.size) == "adam-lbfgs"
    with np.errstate(all="ignore"):
        blocks, survey = builder.equations(points)
        return Round([*blocks, *builder.conditions(points)], survey, builder.grid)
