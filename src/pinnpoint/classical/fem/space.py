"""Piecewise polynomials on a mesh whose cells bend with the true boundary.

Each piece of the geometry has nodes of its own, so that a function may jump at a joint. Continuity,
where it is wanted, is a constraint.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pinnpoint.classical.fem.elements import barycentric, basis, local_edges, local_nodes
from pinnpoint.geometry import Geometry, Locator, Mesh, joint_facets
from pinnpoint.geometry.simplices import cell_facets, find_rows
from pinnpoint.problem import Sites

# A node that moves by less than this share of the domain lies on a flat face.
FLAT = 1e-12
# Data and networks are read this share of the way inward from a node: at a corner itself they may be 0/0.
NUDGE = 1e-11
# A bent cell keeps at least this share of its straight Jacobian at every node, or is left straight.
LEAST_JACOBIAN = 0.1
# Newton's method inverts a mildly bent cell's map to rounding in this many steps.
INVERSION_STEPS = 4


@dataclass(frozen=True, eq=False)
class Layout:
    """The values that one field of one degree has."""

    of_cell: np.ndarray  # (cells, local nodes)
    node: np.ndarray  # (values,)
    piece: np.ndarray  # (values,)


@dataclass(frozen=True, eq=False)
class Space:
    """A state is one vector: the values of each field in turn."""

    mesh: Mesh
    degrees: tuple[int, ...]  # of each field
    nodes: np.ndarray  # (nodes, dimension): the mesh's points, then for degree 2 one on each edge
    cell_nodes: np.ndarray  # (cells, local nodes)
    bent: np.ndarray  # (cells,): whether it has a curved edge

    @property
    def dimension(self) -> int:
        return self.nodes.shape[1]

    @property
    def degree(self) -> int:
        return max(self.degrees)

    @functools.cached_property
    def layouts(self) -> dict[int, Layout]:
        found, pieces = {}, int(self.mesh.piece.max()) + 1
        for degree in set(self.degrees):
            nodes = self.cell_nodes[:, : len(local_nodes(self.dimension, degree))]
            keys = nodes.astype(np.int64) * pieces + self.mesh.piece[:, None]
            used = np.bincount(keys.ravel()) > 0
            numbers = (np.cumsum(used) - 1).astype(np.int32)
            found[degree] = Layout(numbers[keys], *np.divmod(np.flatnonzero(used), pieces))
        return found

    def layout(self, row: int) -> Layout:
        return self.layouts[self.degrees[row]]

    @functools.cached_property
    def parts(self) -> list[slice]:
        """Where each field lies in a state."""
        ends = np.cumsum([0, *(len(self.layouts[degree].node) for degree in self.degrees)]).tolist()
        return [slice(start, end) for start, end in itertools.pairwise(ends)]

    @property
    def size(self) -> int:
        return self.parts[-1].stop

    @functools.cached_property
    def row_of(self) -> np.ndarray:
        """(size,): the field of each entry of a state."""
        return np.repeat(np.arange(len(self.parts)), [part.stop - part.start for part in self.parts])

    @functools.cached_property
    def node_of(self) -> np.ndarray:
        return np.concatenate([self.layouts[degree].node for degree in self.degrees])

    @functools.cached_property
    def piece_of(self) -> np.ndarray:
        return np.concatenate([self.layouts[degree].piece for degree in self.degrees])

    def sites(self, geometry: Geometry, entries: np.ndarray) -> Sites:
        """The nodes of some entries of a state, each nudged toward the middle of its own piece."""
        piece, points = self.piece_of[entries], self.nodes[self.node_of[entries]]
        middles = np.array([one.point for one in geometry.pieces])[piece]
        return Sites(points + NUDGE * (middles - points), piece)

    @functools.cached_property
    def facet_cells(self) -> np.ndarray:
        """The cell behind each boundary facet."""
        on_rim = np.zeros(len(self.nodes), dtype=bool)
        on_rim[self.mesh.facets] = True
        near = np.flatnonzero(on_rim[self.mesh.cells].sum(axis=1) >= self.dimension)
        return near[find_rows(self.mesh.facets, cell_facets(self.mesh.cells[near])) // (self.dimension + 1)]

    @functools.cached_property
    def joints(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return joint_facets(self.mesh)

    def mapping(self, cells: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points (m, q, dimension) at barycentric `places` (m or 1, q, dimension + 1) of the cells.

        Also their derivatives (m, q or 1, reference axis, axis).
        """
        if not self.bent[cells].any():
            corners = self.nodes[self.mesh.cells[cells]]
            return places @ corners, (corners[:, 1:] - corners[:, :1])[:, None]
        nodes = self.nodes[self.cell_nodes[cells]]
        mapped = basis(2, places) @ (nodes - nodes[:, :1])[:, None]
        return nodes[:, :1] + mapped[:, 0], mapped[:, 1:].transpose(0, 2, 1, 3)

    @functools.cached_property
    def _locators(self) -> list[tuple[np.ndarray, Locator]]:
        mesh = self.mesh
        held = [np.flatnonzero(mesh.piece == piece) for piece in range(mesh.piece.max() + 1)]
        return [(cells, Locator(dataclasses.replace(mesh, cells=mesh.cells[cells]))) for cells in held]

    def find(self, points: np.ndarray, piece: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's cell in its own piece, and its place (n, 1, dimension + 1) there."""
        cell, places = np.zeros(len(points), dtype=int), np.zeros((len(points), 1, self.dimension + 1))
        for index, (cells, locator) in enumerate(self._locators):
            if len(rows := np.flatnonzero(piece == index)):
                found, places[rows, 0] = locator.find(points[rows])
                cell[rows] = cells[found]
        rows = np.flatnonzero(self.bent[cell])
        for _ in range(INVERSION_STEPS if len(rows) else 0):
            there, jacobian = self.mapping(cell[rows], places[rows])
            step = (points[rows, None] - there) @ np.linalg.inv(jacobian[:, 0])
            places[rows] = barycentric(places[rows, :, 1:] + step)
        return cell, places

    def sampler(self, degree: int, cell: np.ndarray, table: np.ndarray) -> sparse.csr_array:
        """The matrix whose rows are `table` (m, q, local nodes) over the values of the m cells."""
        layout, (_, count, width) = self.layouts[degree], table.shape
        columns = np.repeat(layout.of_cell[cell], count, axis=0).ravel()
        values = np.broadcast_to(table, (len(cell), count, width)).flatten()
        starts = np.arange(0, len(columns) + 1, width)
        return sparse.csr_array((values, columns, starts), shape=(len(cell) * count, len(layout.node)))

    def transfer(self, other: Space) -> sparse.csr_array:
        """The matrix that interpolates a state of this space at the nodes of another."""
        blocks = {}
        for mine, theirs in set(zip(self.degrees, other.degrees, strict=True)):
            layout = other.layouts[theirs]
            cell, places = self.find(other.nodes[layout.node], layout.piece)
            blocks[mine, theirs] = self.sampler(mine, cell, basis(mine, places)[:, 0])
        return sparse.block_diag(
            [blocks[key] for key in zip(self.degrees, other.degrees, strict=True)], "csr"
        )


def make_space(geometry: Geometry, mesh: Mesh, degrees: tuple[int, ...]) -> Space:
    straight = np.zeros(len(mesh.cells), dtype=bool)
    if max(degrees) == 1:
        return Space(mesh, degrees, mesh.points, mesh.cells, straight)
    count, dimension = mesh.points.shape

    def edge_keys(simplices: np.ndarray) -> np.ndarray:
        ends = np.sort(simplices[:, local_edges(simplices.shape[1] - 1)].astype(np.int64), axis=2)
        return ends[..., 0] * count + ends[..., 1]

    keys, edge = np.unique(edge_keys(mesh.cells), return_inverse=True)
    middles = mesh.points[np.column_stack(np.divmod(keys, count))].mean(axis=1)
    cell_nodes = np.hstack([mesh.cells, count + edge.reshape(len(mesh.cells), -1)])
    space = Space(mesh, degrees, np.vstack([mesh.points, middles]), cell_nodes, straight)
    if dimension == 1 or type(geometry).snap is Geometry.snap:
        return space
    joints, near, far = space.joints
    on_joints, on_rim = (count + np.searchsorted(keys, edge_keys(f)) for f in (joints, mesh.facets))
    nodes = space.nodes.copy()
    # An edge may lie on two surfaces. Whichever of them is curved moves it, so flat ones write nothing.
    least = FLAT * np.ptp(mesh.points, axis=0).max()
    for node in on_joints.T if len(joints) else ():
        _move(nodes, node, geometry.snap_joint(nodes[node], mesh.piece[near], mesh.piece[far])[0], least)
    for node in on_rim.T:
        _move(nodes, node, geometry.snap(nodes[node], mesh.patch)[0], least)
    return _unfolded(space, nodes)


def _move(nodes: np.ndarray, node: np.ndarray, target: np.ndarray, least: float) -> None:
    far = np.abs(target - nodes[node]).max(axis=1) > least
    nodes[node[far]] = target[far]


def _unfolded(straight: Space, nodes: np.ndarray) -> Space:
    """The space on the moved nodes, less the moves that would fold a cell."""
    places = local_nodes(straight.dimension, 2)[None]
    while True:
        bent = (nodes != straight.nodes).any(axis=1)[straight.cell_nodes].any(axis=1)
        space, cells = dataclasses.replace(straight, nodes=nodes, bent=bent), np.flatnonzero(bent)
        before, after = (np.linalg.det(one.mapping(cells, places)[1]) for one in (straight, space))
        folded = straight.cell_nodes[cells[(after < LEAST_JACOBIAN * before).any(axis=1)]]
        if not len(folded):
            return space
        nodes[folded] = straight.nodes[folded]
