"""Uniform and local refinement that keeps labels and follows curved surfaces."""

from __future__ import annotations

import itertools
from dataclasses import replace

import numpy as np

from pinnpoint.errors import GeometryError
from pinnpoint.geometry.base import Geometry, Mesh
from pinnpoint.geometry.simplices import MAX_CELLS, joint_facets, oriented, signed_volumes

# Moving new nodes onto a curved surface leaves every cell at least this share of its volume.
LEAST_VOLUME = 0.1
# A move that would not is halved this many times, and then given up.
HALVINGS = 4
# A node on two surfaces is moved onto each in turn, this many times, to reach their common edge.
SNAP_ROUNDS = 2

# The children of a simplex with 2, 3 or 4 corners, numbering first its corners and then the midpoints
# of its edges in the order of `_pairs`. A tetrahedron also has an octahedron left in its middle.
CHILDREN = {
    1: [[0]],
    2: [[0, 2], [2, 1]],
    3: [[0, 3, 4], [3, 1, 5], [4, 5, 2], [3, 5, 4]],
    4: [[0, 4, 5, 6], [4, 1, 7, 8], [5, 7, 2, 9], [6, 8, 9, 3]],
}
# The four tetrahedra around each diagonal of that octahedron.
OCTAHEDRON = np.array(
    [
        [[a, b, ring[k - 1], ring[k]] for k in range(4)]
        for a, b, ring in ((4, 9, (5, 6, 8, 7)), (5, 8, (4, 6, 9, 7)), (6, 7, (4, 5, 9, 8)))
    ]
)


def refine(geometry: Geometry, mesh: Mesh, marked: np.ndarray | None = None) -> Mesh:
    """Halve every edge of the `marked` cells (a mask, or indices), or of all cells.

    Neighbours are divided as far as conformity needs. The old nodes keep their numbers.
    """
    count, corners = len(mesh.points), mesh.cells.shape[1]
    chosen = len(mesh.cells if marked is None else mesh.cells[marked])
    if len(mesh.cells) + chosen * (2 ** (corners - 1) - 1) > MAX_CELLS:
        raise GeometryError(f"refining this mesh would pass the limit of {MAX_CELLS:,} cells.")
    keys, edge_of = np.unique(_edge_keys(mesh.cells, count), return_inverse=True)
    edge_of = edge_of.reshape(len(mesh.cells), -1)
    ends = mesh.points[np.column_stack(np.divmod(keys, count))]
    if marked is None:
        points = np.concatenate([mesh.points, ends.mean(axis=1)])
        cells, cell_parent = _split_all(mesh.cells, count + edge_of, points)
        middles = count + np.searchsorted(keys, _edge_keys(mesh.facets, count))
        facets, facet_parent = _split_all(mesh.facets, middles, points)
    else:
        order = np.argsort(np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1), kind="stable")
        rank = np.argsort(order)
        halved = _closure(rank[edge_of], marked)
        points = np.concatenate([mesh.points, ends[order[halved]].mean(axis=1)])
        # New nodes are numbered in the order of their edges' lengths.
        middle = np.where(halved, count + np.cumsum(halved) - 1, -1)[rank]
        cells, cell_parent = _bisect(mesh.cells, middle[edge_of])
        facets, facet_parent = _bisect(
            mesh.facets, middle[np.searchsorted(keys, _edge_keys(mesh.facets, count))]
        )
    fine = Mesh(points, oriented(points, cells), mesh.piece[cell_parent], facets, mesh.patch[facet_parent])
    return _snapped(geometry, fine, count)


def _pairs(corners: int) -> np.ndarray:
    return np.array(list(itertools.combinations(range(corners), 2)), dtype=int).reshape(-1, 2)


def _edge_keys(simplices: np.ndarray, count: int) -> np.ndarray:
    first, second = (simplices[:, side].astype(np.int64) for side in _pairs(simplices.shape[1]).T)
    return np.minimum(first, second) * count + np.maximum(first, second)


def longest_edges(mesh: Mesh) -> np.ndarray:
    """The diameter of each cell."""
    lengths = [
        np.linalg.norm(mesh.points[mesh.cells[:, a]] - mesh.points[mesh.cells[:, b]], axis=1)
        for a, b in _pairs(mesh.cells.shape[1])
    ]
    return np.max(lengths, axis=0)


def _split_all(
    simplices: np.ndarray, middles: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    nodes, corners = np.column_stack([simplices, middles]), simplices.shape[1]
    children = nodes[:, CHILDREN[corners]]
    if corners == 4:
        # The shortest diagonal keeps the cells from flattening as refinement is repeated.
        diagonals = points[nodes[:, OCTAHEDRON[:, 0, 0]]] - points[nodes[:, OCTAHEDRON[:, 0, 1]]]
        inner = OCTAHEDRON[np.linalg.norm(diagonals, axis=2).argmin(axis=1)]
        children = np.concatenate([children, nodes[np.arange(len(nodes))[:, None, None], inner]], axis=1)
    return children.reshape(-1, corners), np.repeat(np.arange(len(nodes)), children.shape[1])


def _closure(edges: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """Which edges to halve, with `edges` (cells, k) numbered by length.

    A cell that loses any edge loses its longest too, which keeps angles from closing.
    """
    halved = np.zeros(edges.max() + 1, dtype=bool)
    halved[edges[marked]] = True
    longest = edges.max(axis=1)
    while True:
        waiting = np.flatnonzero(~halved[longest])
        forced = waiting[halved[edges[waiting]].any(axis=1)]
        if not len(forced):
            return halved
        halved[longest[forced]] = True


def _bisect(simplices: np.ndarray, middles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Children and their parents. `middles` holds each edge's new node, or -1.

    Every simplex halves its edges from the highest new node down, so neighbours agree on shared facets.
    """
    pairs, parent = _pairs(simplices.shape[1]), np.arange(len(simplices))
    done = []
    while True:
        busy = np.any(middles >= 0, axis=1)
        done.append((simplices[~busy], parent[~busy]))
        if not busy.any():
            return np.concatenate([part[0] for part in done]), np.concatenate([part[1] for part in done])
        simplices, middles, parent = simplices[busy], middles[busy], parent[busy]
        moved, node = pairs[middles.argmax(axis=1)].T.ravel(), np.tile(middles.max(axis=1), 2)
        simplices, middles, parent = np.tile(simplices, (2, 1)), np.tile(middles, (2, 1)), np.tile(parent, 2)
        simplices[np.arange(len(moved)), moved] = node
        middles[np.any(pairs == moved[:, None, None], axis=2)] = -1


def _snapped(geometry: Geometry, mesh: Mesh, first_new: int) -> Mesh:
    if type(geometry).snap is Geometry.snap:
        return mesh
    target = mesh.points.copy()
    joints, cell, across = joint_facets(mesh)
    on_joints = _turns(joints, np.arange(len(joints)), first_new)
    on_patches = _turns(mesh.facets, mesh.patch, first_new)
    for _ in range(SNAP_ROUNDS):
        for node, facet in on_joints:
            centres, sides = mesh.points[joints[facet]].mean(axis=1), mesh.piece[[cell[facet], across[facet]]]
            target[node] = geometry.snap_joint_nodes(target[node], centres, sides[0], sides[1])[0]
        for node, patch in on_patches:
            target[node] = geometry.snap(target[node], patch)[0]
    cells = mesh.cells[np.any(target != mesh.points, axis=1)[mesh.cells].any(axis=1)]
    least = LEAST_VOLUME * signed_volumes(mesh.points, cells)
    share = np.ones((len(target), 1))
    while True:
        points = np.where(share == 1, target, mesh.points + share * (target - mesh.points))
        crushed = np.unique(cells[signed_volumes(points, cells) < least])
        if not share[crushed].any():
            return replace(mesh, points=points)
        share[crushed] = np.where(share[crushed] > 0.5**HALVINGS, share[crushed] / 2, 0)


def _turns(facets: np.ndarray, labels: np.ndarray, first_new: int) -> list[np.ndarray]:
    """Rows of (node, label) for the new nodes of facets, in groups that hold no node twice."""
    rows = np.column_stack([facets.ravel(), np.repeat(labels, facets.shape[1], axis=0)])
    rows = np.unique(rows[rows[:, 0] >= first_new], axis=0)
    turn = np.arange(len(rows)) - np.searchsorted(rows[:, 0], rows[:, 0])
    return [rows[turn == index].T for index in np.unique(turn)]
