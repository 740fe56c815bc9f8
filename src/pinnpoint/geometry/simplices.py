"""Measures and topology of segments, triangles and tetrahedra."""

from __future__ import annotations

import math

import numpy as np

from pinnpoint.errors import GeometryError
from pinnpoint.geometry.base import Mesh

# Ten times what a direct or multigrid solve handles in the memory of a workstation.
MAX_CELLS = 20_000_000

# Row k is the facet opposite vertex k, ordered so that its normal leaves a positive cell.
FACETS = {
    1: np.array([[1], [0]]),
    2: np.array([[1, 2], [2, 0], [0, 1]]),
    3: np.array([[1, 2, 3], [0, 3, 2], [0, 1, 3], [0, 2, 1]]),
}


def signed_volumes(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    edges = points[cells[:, 1:]] - points[cells[:, :1]]
    if points.shape[1] == 1:
        return edges[:, 0, 0]
    if points.shape[1] == 2:
        return (edges[:, 0, 0] * edges[:, 1, 1] - edges[:, 0, 1] * edges[:, 1, 0]) / 2
    return np.einsum("ij,ij->i", np.cross(edges[:, 0], edges[:, 1]), edges[:, 2]) / 6


def cell_volumes(mesh: Mesh) -> np.ndarray:
    """The length, area or volume of each cell."""
    return signed_volumes(mesh.points, mesh.cells)


def oriented(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The same cells, each with positive volume."""
    cells = cells.copy()
    negative = signed_volumes(points, cells) < 0
    cells[negative, :2] = cells[negative, 1::-1]
    return cells


def area_vectors(points: np.ndarray, facets: np.ndarray) -> np.ndarray:
    """Each facet's normal times its area, in 2-D or 3-D. Outward for the facets of a `Mesh`."""
    edges = points[facets[:, 1:]] - points[facets[:, :1]]
    if points.shape[1] == 2:
        return edges[:, 0, ::-1] * [1, -1]
    return np.cross(edges[:, 0], edges[:, 1]) / 2


def row_ids(rows: np.ndarray) -> np.ndarray:
    """Numbers from 0 that are equal where rows hold the same nodes, in any order."""
    rows = np.sort(rows, axis=1).astype(np.int64)
    span = int(rows.max(initial=0)) + 1
    key = rows[:, 0]
    for k in range(1, rows.shape[1]):
        if (int(key.max(initial=0)) + 1) * span >= 2**62:
            key = np.unique(key, return_inverse=True)[1]
        key = key * span + rows[:, k]
    return np.unique(key, return_inverse=True)[1]


def find_rows(rows: np.ndarray, table: np.ndarray) -> np.ndarray:
    """For each row, the row of `table` with the same nodes, or -1."""
    ids = row_ids(np.concatenate([table, rows]))
    place = np.full(len(ids), -1)
    place[ids[: len(table)]] = np.arange(len(table))
    return place[ids[len(table) :]]


def cell_facets(cells: np.ndarray) -> np.ndarray:
    """Every facet of every cell, outward; facet i belongs to cell i // (dimension + 1)."""
    dimension = cells.shape[1] - 1
    return cells[:, FACETS[dimension]].reshape(-1, dimension)


def twins(rows: np.ndarray) -> np.ndarray:
    """For each row, another with the same nodes, or -1."""
    ids = row_ids(rows)
    order = np.argsort(ids, kind="stable")
    same = np.flatnonzero(ids[order[1:]] == ids[order[:-1]])
    twin = np.full(len(rows), -1)
    twin[order[same]], twin[order[same + 1]] = order[same + 1], order[same]
    return twin


def boundary_facets(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The outward facets that belong to one cell only, and that cell."""
    facets = cell_facets(cells)
    alone = np.flatnonzero(twins(facets) < 0)
    return facets[alone], alone // cells.shape[1]


def joint_facets(mesh: Mesh) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The facets between pieces, each once: (facets, cell, cell across).

    `cell` is in the lower-numbered piece, and the facet is ordered so that its normal leaves it.
    """
    cells = np.arange(len(mesh.cells) if np.ptp(mesh.piece) else 0)
    facets = cell_facets(mesh.cells[cells])
    twin = twins(facets)
    cell, across = np.repeat(cells, mesh.cells.shape[1]), twin // mesh.cells.shape[1]
    joint = (twin >= 0) & (mesh.piece[cell] < mesh.piece[across])
    return facets[joint], cell[joint], across[joint]


def check_size(size: float, volume: float, dimension: int) -> None:
    """Refuse a mesh size that is not a length, or that would fill the memory."""
    if not (math.isfinite(size) and size > 0):
        raise GeometryError(f"the mesh size is {size}; it must be a positive length.")
    smallest = (volume * math.factorial(dimension) / MAX_CELLS) ** (1 / dimension)
    if size < smallest:
        raise GeometryError(
            f"a mesh size of {size:.3g} needs more than the limit of {MAX_CELLS:,} cells; "
            f"use {smallest:.2g} or more."
        )


def compacted(mesh: Mesh) -> Mesh:
    """The same mesh without the nodes that no cell uses."""
    used = np.zeros(len(mesh.points), dtype=bool)
    used[mesh.cells] = True
    number = np.cumsum(used) - 1
    return Mesh(mesh.points[used], number[mesh.cells], mesh.piece, number[mesh.facets], mesh.patch)
