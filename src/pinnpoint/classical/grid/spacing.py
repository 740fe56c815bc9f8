"""How wide cells should be along an axis, and cells that follow that."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from .banded import Exhausted
from .correction import Correction
from .splines import Axis, along_axes

_GRADING = 0.6  # widths grow by at most this share of the distance, so neighbours differ less than twofold
_NARROWEST = 1e-9  # of the axis, to keep derivatives clear of rounding
_MOST_CELLS = 20_000  # along an axis; beyond, rounding outweighs what is gained
_SAMPLED_INSTANTS = 48


@dataclass(frozen=True, eq=False)
class Spacing:
    """Widths at increasing positions, linear between them."""

    x: np.ndarray
    widths: np.ndarray

    @staticmethod
    def holding(edges: np.ndarray, cells: np.ndarray) -> Spacing:
        """For a number of cells, which need not be whole, between each edge and the next."""
        extent = edges[-1] - edges[0]
        inner = np.clip(np.diff(edges) / np.maximum(cells, 1e-30), _NARROWEST * extent, extent)
        x = np.concatenate([edges[:1], (edges[:-1] + edges[1:]) / 2, edges[-1:]])
        return _graded(x, np.concatenate([inner[:1], inner, inner[-1:]]))

    def finest(self, other: Spacing) -> Spacing:
        x = np.union1d(self.x, other.x)
        return Spacing(x, np.minimum(np.interp(x, self.x, self.widths), np.interp(x, other.x, other.widths)))

    def axis(self, ends: np.ndarray, fineness: float, fewest: int) -> Axis:
        """Cells `fineness` times narrower than the widths, in the segments between the ends."""
        x = np.union1d(self.x, ends)
        widths = np.interp(x, self.x, self.widths)
        growth = np.log(widths[1:] / widths[:-1])
        growth[np.abs(growth) < 1e-9] = 1e-9
        counted = np.append(0, np.cumsum(np.diff(x) / widths[:-1] * growth / np.expm1(growth)))
        marks = counted[np.searchsorted(x, ends)]
        counts = np.ceil(fineness * np.maximum(np.diff(marks), fewest) - 1e-6).astype(int)
        if counts.sum() > _MOST_CELLS:
            raise Exhausted("No two grids agreed, up to the finest that can be solved.")
        starts = np.append(0, np.cumsum(counts))
        targets = np.interp(np.arange(starts[-1] + 1), starts, marks)
        k = np.searchsorted(counted[1:-1], targets)
        shares = (targets - counted[k]) / np.maximum(np.diff(counted)[k], 1e-300)
        edges = x[k] + np.diff(x)[k] * np.expm1(shares * growth[k]) / np.expm1(growth[k])
        edges[starts] = ends
        return Axis(edges, starts)

    def halved(self, ends: np.ndarray, fineness: float) -> np.ndarray:
        """Edges with few different widths, so that steps can share factorisations."""
        free, parts = self.axis(ends, fineness, 1), [ends[:1]]
        for first, last in itertools.pairwise(free.starts):
            wanted = free.edges[first : last + 1]
            edges = np.linspace(
                wanted[0], wanted[-1], int(np.ceil(np.ptp(wanted) / np.diff(wanted).max() - 1e-6)) + 1
            )
            while (crowded := np.diff(np.interp(edges, wanted, np.arange(len(wanted)))) > 2).any():
                edges = np.sort(np.append(edges, (edges[:-1] + edges[1:])[crowded] / 2))
            parts.append(edges[1:])
        return np.concatenate(parts)


def _graded(x: np.ndarray, widths: np.ndarray) -> Spacing:
    ramp = _GRADING * (x - x[0])
    rising = np.minimum.accumulate(widths - ramp) + ramp
    falling = np.minimum.accumulate((widths + ramp)[::-1])[::-1] - ramp
    return Spacing(x, np.minimum(rising, falling))


def spacings_for(correction: Correction, count: float) -> list[Spacing]:
    """Per axis, the widths that would suit a correction, with `count` cells along the most demanding."""
    axes = correction.space.axes
    needs = [_needs(correction, index) for index in range(len(axes))]
    totals = np.maximum(np.max([own.sum(axis=1) for own in needs], axis=0), 1e-300)
    shares = [(own / totals[:, None]).max(axis=0) for own in needs]
    return [Spacing.holding(axis.edges, count * own) for axis, own in zip(axes, shares, strict=True)]


def _needs(correction: Correction, index: int) -> np.ndarray:
    """(2, cells): two measures of how cells along one axis are best shared.

    A spline's error follows the jumps of its highest derivative. But a front that the grid misses
    sends ripples everywhere, and then only the smoothed curvature shows where it is.
    """
    space = correction.space
    axis, times = space.axes[index], correction.instants[0]
    coefficients = correction.at(times[:: -max(1, len(times) // _SAMPLED_INSTANTS)])
    middles, needs, extent = axis.gauss(1), np.zeros((2, len(axis.widths))), axis.widths.sum()
    gaps, inside = np.diff(middles.x)[:, None] / extent, np.diff(axis.segment)[:, None] == 0
    for number, degrees in enumerate(space.degrees):
        lines = space.part(number, coefficients).swapaxes(0, index)
        for own, order, passes in zip(needs, (degrees[index], 1), (0, 2), strict=True):
            matrix = axis.basis(degrees[index], middles, order).matrix
            slopes = along_axes([matrix], lines).reshape(len(own), -1) * extent**order
            jumps = inside * np.diff(slopes, axis=0)
            for _ in range(passes):
                jumps[1:-1] = (jumps[:-2] + 2 * jumps[1:-1] + jumps[2:]) / 4
            density = np.pad(np.mean((jumps / gaps) ** 2, axis=1) ** (0.5 / (order + 1)), 1)
            np.maximum(own, np.maximum(density[:-1], density[1:]) * middles.weights, out=own)
    return needs
