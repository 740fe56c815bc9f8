"""Evenly spread points in the unit cube. Written out because importing scipy.stats takes 0.4 s."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from pinnpoint.errors import GeometryError, suggest
from pinnpoint.geometry.base import Geometry, Sampling, Surface
from pinnpoint.geometry.simplices import cell_volumes

BITS = 32
# Joe and Kuo's primitive polynomials (inner coefficients, as bits) and first direction numbers,
# for the second dimension onwards.
POLYNOMIALS = (
    (0, (1,)),
    (1, (1, 3)),
    (1, (1, 3, 1)),
    (2, (1, 1, 1)),
    (1, (1, 1, 3, 3)),
    (4, (1, 3, 5, 13)),
    (2, (1, 1, 5, 5, 17)),
    (4, (1, 1, 5, 5, 5)),
    (7, (1, 1, 7, 11, 19)),
    (11, (1, 1, 5, 1, 1)),
    (13, (1, 1, 1, 3, 11)),
)
SOBOL_DIMENSIONS = len(POLYNOMIALS) + 1
# A small patch still carries a condition, so it gets this many points whatever its area.
FAIR_FEW = 8
# A domain that fills less of its bounding box than this is sampled through its coarse mesh.
THIN = 0.005


def unit_points(
    count: int, dimension: int, rng: np.random.Generator, sampling: Sampling = "sobol"
) -> np.ndarray:
    """(count, dimension) points strictly inside the unit cube, different on every call."""
    if sampling == "sobol":
        if dimension > SOBOL_DIMENSIONS:
            from scipy.stats import qmc

            return qmc.Sobol(dimension, seed=rng).random_base2(max(count - 1, 0).bit_length())[:count]
        shift = rng.integers(0, 2**BITS, dimension, dtype=np.uint32)
        return (sobol_integers(count, shift) + 0.5) * 2.0**-BITS
    if sampling == "latin":
        strata = rng.permuted(np.tile(np.arange(count), (dimension, 1)), axis=1).T
        return (strata + rng.random((count, dimension))) / max(count, 1)
    if sampling == "uniform":
        return rng.random((count, dimension))
    known = ("sobol", "latin", "uniform")
    raise GeometryError(f'sampling is "{sampling}"; use one of {", ".join(known)}.{suggest(sampling, known)}')


def sobol_integers(count: int, shift: np.ndarray) -> np.ndarray:
    """The first Sobol points in Gray-code order, as 32-bit integers, digitally shifted by `shift`."""
    directions = _directions()[: len(shift)]
    points = np.empty((len(shift), max(count, 1)), dtype=np.uint32)
    points[:, 0] = shift
    for bit in range(max(count - 1, 0).bit_length()):
        done = 1 << bit
        more = min(done, count - done)
        points[:, done : done + more] = points[:, done - more : done][:, ::-1] ^ directions[:, bit, None]
    return points[:, :count].T


@cache
def _directions() -> np.ndarray:
    rows = [[1] * BITS]
    for coefficients, first in POLYNOMIALS:
        degree, row = len(first), list(first)
        while len(row) < BITS:
            value = row[-degree] ^ (row[-degree] << degree)
            for back in range(1, degree):
                if coefficients >> (degree - 1 - back) & 1:
                    value ^= row[-back] << back
            row.append(value)
        rows.append(row)
    return np.array([[m << (BITS - 1 - k) for k, m in enumerate(row)] for row in rows], dtype=np.uint32)


def share(count: int, areas: np.ndarray) -> np.ndarray:
    """About `count` points divided in proportion to `areas`, with a fair few for each."""
    if len(areas) == 0:
        return np.zeros(0, dtype=int)
    fewest = max(FAIR_FEW, count // (8 * len(areas)))
    return np.maximum(np.rint(count * areas / areas.sum()).astype(int), fewest)


def simplex_points(corners: np.ndarray, sizes: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unit-cube points (n, k) spread uniformly over simplices (m, k + 1, dimension) of measure `sizes`.

    Returns the points and the simplex of each. The first coordinate picks the simplex, and what
    is left of it is used again inside, so that evenly spread points stay so.
    """
    ends = np.cumsum(sizes)
    along = unit[:, 0] * ends[-1]
    chosen = np.minimum(np.searchsorted(ends, along, side="right"), len(ends) - 1)
    unit = np.column_stack([np.clip((ends[chosen] - along) / sizes[chosen], 0, 1), unit[:, 1:]])
    points = corners[chosen, 0]
    for k in range(1, corners.shape[1]):
        kept = unit[:, k - 1, None] ** (1 / k)
        points = kept * points + (1 - kept) * corners[chosen, k]
    return points, chosen


def rejection_sample(
    geometry: Geometry,
    piece_of: Callable[[np.ndarray], np.ndarray],
    count: int,
    rng: np.random.Generator,
    sampling: Sampling,
) -> tuple[np.ndarray, np.ndarray]:
    """Exactly `count` points for which `piece_of` is not negative, and their pieces."""
    low, high = geometry.bounds
    filled = sum(piece.volume for piece in geometry.pieces) / float(np.prod(high - low))
    points, pieces = np.zeros((0, len(low))), np.zeros(0, dtype=int)
    while len(points) < count:
        wanted = 1.05 * (count - len(points)) + 16
        if filled >= THIN:
            drawn = low + (high - low) * unit_points(int(wanted / filled), len(low), rng, sampling)
        else:
            mesh = geometry.mesh()
            unit = unit_points(int(wanted), len(low), rng, sampling)
            drawn, _ = simplex_points(mesh.points[mesh.cells], cell_volumes(mesh), unit)
        piece = piece_of(drawn)
        points, pieces = (
            np.concatenate([points, drawn[piece >= 0]]),
            np.concatenate([pieces, piece[piece >= 0]]),
        )
    return points[:count], pieces[:count]


def gathered(parts: Sequence[tuple[np.ndarray, np.ndarray, int, int]], dimension: int) -> Surface:
    """One surface from parts given as (points, normals, piece, across)."""
    counts = [len(part[0]) for part in parts]
    points, normals = (np.concatenate([np.zeros((0, dimension)), *(p[k] for p in parts)]) for k in (0, 1))
    piece, across = (np.repeat(np.array([p[k] for p in parts], dtype=int), counts) for k in (2, 3))
    return Surface(points, normals, piece, across)
