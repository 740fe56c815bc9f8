"""How a shape is built and divided, and the exact tests of points that follow from that alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnpoint.errors import GeometryError
from pinnpoint.geometry.base import Ball, HalfSpace, Piece
from pinnpoint.geometry.expression import Tree, fold, names_in
from pinnpoint.geometry.primitives import Primitive, distance, extent

# Places closer than this share of the domain's size are the same place.
SAME = 1e-9
# The two sides of a surface are tested this many times that distance from it.
PROBE = 30

# Whether a piece lies inside each of a recipe's `cutters`.
Signature = tuple[bool, ...]


@dataclass(frozen=True, eq=False)
class Recipe:
    text: str
    tree: Tree
    shapes: Mapping[str, Primitive]
    regions: tuple[str, ...] = ()  # the shapes that the pieces follow
    dividers: tuple[HalfSpace | Ball, ...] = ()
    named: bool = True  # false for a box given by ranges, whose one name is not the user's

    @cached_property
    def used(self) -> frozenset[str]:
        return names_in(self.tree)

    @cached_property
    def cutters(self) -> tuple[Primitive | HalfSpace, ...]:
        return (*(self.shapes[name] for name in self.regions), *self.dividers)

    @cached_property
    def hull(self) -> np.ndarray:
        """(2, dimension): a box around the domain, not always the tightest."""
        return fold(
            self.tree,
            lambda name: extent(self.shapes[name]),
            {
                "+": lambda a, b: np.array([np.minimum(a[0], b[0]), np.maximum(a[1], b[1])]),
                "&": lambda a, b: np.array([np.maximum(a[0], b[0]), np.minimum(a[1], b[1])]),
                "-": lambda a, _: a,
            },
        )

    @cached_property
    def size(self) -> float:
        return float((self.hull[1] - self.hull[0]).max())

    @cached_property
    def same(self) -> float:
        """The distance below which two places are one."""
        return max(SAME * self.size, 8 * float(np.spacing(np.abs(self.hull).max())))

    def empty(self) -> GeometryError:
        return GeometryError(
            f'domain.shape: "{self.text}" is empty. Check that each difference leaves something, '
            "and that the parts of each intersection overlap."
        )

    def classify(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Whether each point is inside; its signature (n, cutters); its distance from any surface."""
        clearance = np.full(len(points), np.inf)

        def within(shape: Primitive | HalfSpace) -> np.ndarray:
            signed = distance(shape, points)
            np.minimum(clearance, np.abs(signed), out=clearance)
            return signed < 0

        inside = fold(
            self.tree,
            lambda name: within(self.shapes[name]),
            {"+": np.logical_or, "&": np.logical_and, "-": lambda a, b: a & ~b},
        )
        signature = np.array([within(cutter) for cutter in self.cutters], dtype=bool)
        return inside, signature.reshape(len(self.cutters), len(points)).T, clearance

    def piece_of(self, points: np.ndarray, signatures: list[Signature]) -> tuple[np.ndarray, np.ndarray]:
        """Each point's index in `signatures`, or -1, with no tolerance; and its clearance."""
        inside, signature, clearance = self.classify(points)
        piece = np.full(len(points), -1)
        for index, wanted in enumerate(signatures):
            piece[inside & np.all(signature == wanted, axis=1)] = index
        return piece, clearance

    def names_at(self, points: np.ndarray) -> list[frozenset[str]]:
        """The names of points of the outer boundary.

        A shape in the expression names its own surface. Any other names the boundary that it covers.
        """
        names: list[set[str]] = [set() for _ in points]
        for name, shape in self.shapes.items() if self.named else ():
            signed = distance(shape, points)
            reach = np.abs(signed) if name in self.used else signed
            for index in np.flatnonzero(reach < PROBE * self.same):
                names[index].add(name)
        return [frozenset(found) for found in names]

    def piece(self, signature: Signature, candidates: np.ndarray, volume: float) -> Piece:
        """The piece with this signature, marked by the candidate point deepest inside it."""
        index, clearance = self.piece_of(candidates, [signature])
        point = candidates[np.argmax(np.where(index == 0, clearance, -1))]
        regions = frozenset(name for name, inside in zip(self.regions, signature, strict=False) if inside)
        return Piece(regions, tuple(point.tolist()), volume)
