"""A grid that finds which of many small boxes hold a point."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

# Long, slanted items fall in many bins. The grid is coarsened until its table is within this size.
ENTRIES_PER_ITEM = 24
SPARE_ENTRIES = 500_000
# Bounds the memory of a query.
PAIRS_AT_ONCE = 500_000


class Bins:
    """Boxes with corners `low` and `high` (items, dimension), on a grid that is fine where they crowd."""

    def __init__(self, low: np.ndarray, high: np.ndarray) -> None:
        self._low, self._high = np.ascontiguousarray(low.T), np.ascontiguousarray(high.T)
        count, dimension = low.shape
        # Lines per axis follow the number of typical items that span it, so that thin parts get few.
        across = (high.max(axis=0) - low.min(axis=0)) / np.median(high - low, axis=0)
        lines = across * (count / across.prod()) ** (1 / dimension)
        while True:
            self._lines = [
                np.unique(np.quantile(middle, np.linspace(0, 1, int(min(number, count)) + 2)[1:-1]))
                for middle, number in zip((self._low + self._high) / 2, lines, strict=True)
            ]
            first = self._bin_of(low)
            spans = self._bin_of(high) - first + 1
            if spans.prod(axis=0).sum() <= ENTRIES_PER_ITEM * count + SPARE_ENTRIES:
                break
            lines = lines * 0.8
        self._shape = tuple(len(axis) + 1 for axis in self._lines)
        item, flat = np.arange(count), np.zeros(count, dtype=int)
        for axis, size in enumerate(self._shape):
            row, offset = _expand(spans[axis, item])
            item = item[row]
            flat = flat[row] * size + first[axis, item] + offset
        self._items = item[np.argsort(flat, kind="stable")]
        self._starts = np.r_[0, np.cumsum(np.bincount(flat, minlength=int(np.prod(self._shape))))]

    def _bin_of(self, points: np.ndarray) -> np.ndarray:
        return np.array([np.searchsorted(lines, x) for lines, x in zip(self._lines, points.T, strict=True)])

    def pairs(self, points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of (point, item) for each box that holds a point. A point's pairs are adjacent."""
        flat = np.ravel_multi_index(tuple(self._bin_of(points)), self._shape)
        counts = self._starts[flat + 1] - self._starts[flat]
        breaks = np.flatnonzero(np.diff(np.cumsum(counts) // PAIRS_AT_ONCE)) + 1
        for rows in np.split(np.arange(len(points)), breaks):
            row, offset = _expand(counts[rows])
            point, item = rows[row], self._items[self._starts[flat[rows]][row] + offset]
            for low, high, column in zip(self._low, self._high, points.T, strict=True):
                x = column[point]
                held = np.flatnonzero((low[item] <= x) & (x <= high[item]))
                point, item = point[held], item[held]
            if len(point):
                yield point, item


def _expand(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each index repeated by its count, and 0, 1, ... within each run."""
    row = np.repeat(np.arange(len(counts)), counts)
    return row, np.arange(len(row)) - (np.cumsum(counts) - counts)[row]


def best_of_each(point: np.ndarray, score: np.ndarray) -> np.ndarray:
    """The position of the highest score within each run of equal `point`."""
    changes = np.r_[True, point[1:] != point[:-1]]
    starts = np.flatnonzero(changes)
    is_best = score == np.maximum.reduceat(score, starts)[np.cumsum(changes) - 1]
    return np.maximum.reduceat(np.where(is_best, np.arange(len(point)), 0), starts)
