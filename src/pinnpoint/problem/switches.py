"""Where a comparison switches: its roots on a line, or points on either side of its surface."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from pinnpoint.geometry import Ball, HalfSpace
from pinnpoint.notation import Expr, coordinate, program, walk
from pinnpoint.notation.effort import spend

SEARCH_POINTS = 1 << 16
_DIPS = 256  # the near misses that are looked into, smallest first
_ZOOMS = 8  # each narrows a line 16-fold, which reaches a pulse 1e-14 of the range wide
_PAIRS = 200
Gap = Callable[[np.ndarray], np.ndarray]  # points (n, leaves) to the comparison's left side - right side


def gap_of(gap: Expr, leaves: Sequence[Expr]) -> Gap:
    size = len(walk([gap]))

    def values(points: np.ndarray) -> np.ndarray:
        spend(size * (1 + len(points) // 2000))
        result = program(gap)(dict(zip(leaves, points.T, strict=True)))[0]
        return np.broadcast_to(result, len(points))

    return values


def bisect(gap: Gap, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of points on opposite sides, brought together to within rounding."""
    side = gap(first) < 0
    for _ in range(56 if len(first) else 0):
        middle = (first + second) / 2
        same = ((gap(middle) < 0) == side)[:, None]
        first, second = np.where(same, middle, first), np.where(same, second, middle)
    return first, second


def sign_changes(gap: Expr, name: str, low: float, high: float) -> list[float]:
    """Where a function of one coordinate changes sign, strictly inside a range."""
    function = gap_of(gap, [coordinate(name)])
    grid = np.linspace(low, high, SEARCH_POINTS + 1)
    grid = np.union1d(grid, _dips(function, grid))
    signs = function(grid[:, None]) < 0
    rows = np.flatnonzero(signs[1:] != signs[:-1])
    roots = bisect(function, grid[rows, None], grid[rows + 1, None])[1]
    return distinct([float(f"{root:.14g}") for root in roots.flat], low, high)


def _dips(gap: Gap, grid: np.ndarray) -> np.ndarray:
    """Where the gap comes nearest to crossing between grid points: a narrow pulse hides there."""
    values = gap(grid[:, None])
    size = np.nan_to_num(np.abs(values), nan=np.inf)
    rows = 1 + np.flatnonzero((size[1:-1] < size[:-2]) & (size[1:-1] <= size[2:]))
    rows = rows[(values[rows - 1] < 0) == (values[rows + 1] < 0)]
    rows = rows[np.argsort(size[rows])[:_DIPS]]
    best, reach, side = grid[rows], grid[1] - grid[0], np.sign(values[rows - 1])
    for _ in range(_ZOOMS if len(rows) else 0):
        trial = best[:, None] + np.linspace(-reach, reach, 33)
        signed = side[:, None] * gap(trial.reshape(-1, 1)).reshape(trial.shape)
        best, reach = trial[np.arange(len(rows)), signed.argmin(axis=1)], reach / 16
    return best


def distinct(values: Sequence[float], low: float, high: float) -> list[float]:
    """Sorted, without repeats and without the ends of the range."""
    slack, kept = 1e-10 * (high - low), [low]
    for value in sorted(values):
        if kept[-1] + slack < value < high - slack:
            kept.append(value)
    return kept[1:]


def opposite_points(gap: Gap, trial: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Pairs of the trial points, one from each side; None if all lie on one side."""
    signs = gap(trial) < 0
    if signs.all() or not signs.any():
        return None
    shape = (_PAIRS, trial.shape[1])
    return np.resize(trial[signs], shape), np.resize(trial[~signs], shape)


def plane_or_ball(gap: Gap, low: np.ndarray, high: np.ndarray) -> HalfSpace | Ball | None:
    """The surface on which the gap changes sign, if a |x|^2 + b.x + c = 0 passes through all of it."""
    size, centre = float(np.max(high - low)), (low + high) / 2
    rng = np.random.default_rng(0)
    trial = rng.uniform(low, high, (SEARCH_POINTS, len(low)))
    pairs = opposite_points(gap, trial)
    for zoom in range(1, _ZOOMS):  # a small ball lies between the trial points, near the closest
        if pairs:
            break
        nearest = trial[np.argmin(np.nan_to_num(np.abs(gap(trial)), nan=np.inf))]
        trial = np.clip(nearest + size / 5**zoom * rng.uniform(-1, 1, (4096, len(low))), low, high)
        if pairs := opposite_points(gap, trial):
            size, centre = size / 5**zoom, nearest
    if not pairs:
        return None
    unit = (bisect(gap, *pairs)[0] - centre) / size
    design = np.column_stack([(unit**2).sum(axis=1), unit, np.ones(len(unit))])
    _, values, vectors = np.linalg.svd(design, full_matrices=False)
    if values[-1] > 1e-9 * values[0]:
        return None
    a, b, c = vectors[-1, 0], vectors[-1, 1:-1], vectors[-1, -1]
    if abs(a) < 1e-9:
        length = np.linalg.norm(b)
        return HalfSpace(tuple(b / length), float((b @ centre - c * size) / length))
    radius = size * np.sqrt(b @ b / (4 * a * a) - c / a)
    return Ball(tuple(centre - size * b / (2 * a)), float(radius))
