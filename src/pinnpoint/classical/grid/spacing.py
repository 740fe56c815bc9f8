"""How wide cells should be along an axis, and cells that follow that."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from .correction import Correction
from .splines import Axis, along_axes

_GRADING = 0.6  # widths grow by at most this share of the distance, so neighbours differ less than twofold
_NARROWEST = 1e-9  # of the axis, to keep derivatives clear of rounding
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


def needs_of(correction: Correction, index: int) -> np.ndarray:
    """(cells,): how a fixed number of cells along one axis is best shared, judged by a correction.

    A spline's error follows the jumps of its highest derivative. The sum of the needs is about the
    number of cells at which that error would be as large as the fields' scales.
    """
    space = correction.space
    axis, times = space.axes[index], correction.instants[0]
    coefficients = correction.at(times[:: -max(1, len(times) // _SAMPLED_INSTANTS)])
    middles, needs = axis.gauss(1), np.zeros(len(axis.widths))
    gaps, smooth = np.diff(middles.x) / axis.widths.sum(), np.diff(axis.segment) == 0
    for number, degrees in enumerate(space.degrees):
        degree = degrees[index]
        lines = space.part(number, coefficients).swapaxes(0, index)
        top = along_axes([axis.basis(degree, middles, degree).matrix], lines).reshape(len(needs), -1)
        jumps = np.sqrt(np.mean(np.diff(top * axis.widths.sum() ** degree, axis=0) ** 2, axis=1))
        density = np.pad(smooth * (jumps / gaps) ** (1 / (degree + 1.5)), 1)
        needs = np.maximum(needs, np.maximum(density[:-1], density[1:]) * middles.weights)
    return needs
