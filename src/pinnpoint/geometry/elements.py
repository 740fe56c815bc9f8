"""The elements of a mesh file, whatever its format, checked and split into simplices."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from pinnpoint.errors import GeometryError
from pinnpoint.geometry.meshed import Meshed, place
from pinnpoint.geometry.simplices import (
    MAX_CELLS,
    boundary_facets,
    cell_facets,
    find_rows,
    oriented,
    row_ids,
    signed_volumes,
)
from pinnpoint.geometry.skin import FLAT

# Each kind's dimension and number of vertices. Higher orders list their vertices first.
KINDS = {
    "vertex": (0, 1),
    "line": (1, 2),
    "triangle": (2, 3),
    "quad": (2, 4),
    "tetra": (3, 4),
    "pyramid": (3, 5),
    "wedge": (3, 6),
    "hexahedron": (3, 8),
}
# The faces of each solid, in the order that Abaqus numbers them.
FACES: dict[str, list[tuple[int, ...]]] = {
    "tetra": [(0, 1, 2), (0, 3, 1), (1, 3, 2), (2, 3, 0)],
    "pyramid": [(0, 1, 2, 3), (0, 4, 1), (1, 4, 2), (2, 4, 3), (3, 4, 0)],
    "wedge": [(0, 1, 2), (3, 5, 4), (0, 3, 4, 1), (1, 4, 5, 2), (2, 5, 3, 0)],
    "hexahedron": [(0, 1, 2, 3), (4, 7, 6, 5), (0, 4, 5, 1), (1, 5, 6, 2), (2, 6, 7, 3), (3, 7, 4, 0)],
}
# A cell is flat when its volume is below this share of the product of its edges from one vertex.
NO_VOLUME = 1e-12
# Volumes, and their squares, must stay well within float64.
LARGEST = 1e30

Label = str | int  # a name, or a tag that the file gives no name


@dataclass(frozen=True, eq=False)
class Elements:
    """Elements of one kind, and the rows that carry each label."""

    kind: str
    nodes: np.ndarray
    labels: Mapping[Label, np.ndarray] = field(default_factory=dict)

    @property
    def dimension(self) -> int:
        return KINDS[self.kind][0]


@dataclass(frozen=True, eq=False)
class MeshFile:
    points: np.ndarray
    blocks: list[Elements]
    node_sets: Mapping[str, np.ndarray] = field(default_factory=dict)
    tags: Mapping[tuple[int, int], str] = field(default_factory=dict)  # the name of (dimension, tag)

    @property
    def dimension(self) -> int:
        return max((block.dimension for block in self.blocks if len(block.nodes)), default=0)


def elements(kind: str, nodes: np.ndarray, labels: Mapping[Label, np.ndarray]) -> Elements:
    """Elements of a kind as meshio names it, such as "tetra10", reduced to their vertices."""
    plain = re.sub(r"\d+$", "", kind.lower().removeprefix("vtk_lagrange_"))
    plain = {"quadrilateral": "quad", "tetrahedron": "tetra", "curve": "line"}.get(plain, plain)
    if plain not in KINDS:
        raise GeometryError(
            f'it has "{kind}" cells. '
            "Use triangles, quadrilaterals, tetrahedra, hexahedra, wedges or pyramids."
        )
    return Elements(plain, np.asarray(nodes)[:, : KINDS[plain][1]].astype(np.int64), labels)


def by_tag(tags: np.ndarray) -> dict[Label, np.ndarray]:
    return {int(tag): np.flatnonzero(tags == tag) for tag in np.unique(tags)}


def assemble(file: MeshFile, names: Mapping[str, int]) -> Meshed:
    """The file's domain. `names` gives names to integer tags."""
    dimension = file.dimension
    if dimension < 2:
        raise GeometryError(
            "it has no 2-D or 3-D cells. Mesh the surface or the volume itself; "
            "in Gmsh, put it in a physical group too."
        )
    for block in file.blocks:
        if block.nodes.size and not 0 <= block.nodes.min() <= block.nodes.max() < len(file.points):
            raise GeometryError(f"a {block.kind} refers to a node that is not in the file.")
    _check_names(file, names)
    solids = [block for block in file.blocks if block.dimension == dimension]
    used = np.unique(np.concatenate([block.nodes.ravel() for block in solids]))
    points = _coordinates(file.points[used], dimension)
    number = np.full(len(file.points), -1)
    number[used] = np.arange(len(used))

    parts, members, count = [], [], 0
    for block in solids:
        cells, parent = _simplices(block.kind, number[block.nodes], points)
        members += [
            (name, count + np.flatnonzero(np.isin(parent, rows))) for name, rows in _named(block, file, names)
        ]
        parts.append(cells)
        count += len(cells)
    if count > MAX_CELLS:
        raise GeometryError(f"it has {count:,} cells; the limit is {MAX_CELLS:,}.")
    # Gmsh 2.2 writes a cell once for every group that it is in.
    cells = np.concatenate(parts)
    _, first, same = np.unique(row_ids(cells), return_index=True, return_inverse=True)
    order = np.argsort(first)
    cells, position = oriented(points, cells[first[order]]), np.argsort(order)[same]
    check_cells(points, cells)

    facets, _ = boundary_facets(cells)
    rims = [
        (name, np.flatnonzero(find_rows(used[facets], _facets(block.nodes[rows], dimension)) >= 0))
        for block in file.blocks
        if block.dimension == dimension - 1
        for name, rows in _named(block, file, names)
    ]
    rims += [
        (name, np.flatnonzero(np.isin(used[facets], nodes).all(axis=1)))
        for name, nodes in file.node_sets.items()
    ]
    regions = _joined([(name, position[rows]) for name, rows in members])
    return Meshed(points, cells, regions, {name: facets[rows] for name, rows in _joined(rims).items()})


def _check_names(file: MeshFile, names: Mapping[str, int]) -> None:
    tags = sorted({label for block in file.blocks for label in block.labels if isinstance(label, int)})
    for name, tag in names.items():
        if not name.isidentifier():
            raise GeometryError(
                f'names: "{name}" must be made of letters, digits and _, and start with a letter.'
            )
        if tag not in tags:
            listed = f"The tags are {', '.join(map(str, tags))}." if tags else "It has no tags."
            raise GeometryError(
                f"names.{name} is {tag!r}, but nothing has that tag. {listed} "
                'If it is in a separate file of facets, give that as boundaries = "file".'
            )


def _named(block: Elements, file: MeshFile, names: Mapping[str, int]) -> list[tuple[str, np.ndarray]]:
    found = []
    for label, rows in block.labels.items():
        titles = [label] if isinstance(label, str) else [name for name, tag in names.items() if tag == label]
        if isinstance(label, int) and (block.dimension, label) in file.tags:
            titles.append(file.tags[block.dimension, label])
        found += [(title, rows) for title in titles or [f"tag_{label}".replace("-", "minus_")]]
    return found


def _joined(members: list[tuple[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The rows under each name, with names spelt so that a condition can hold them."""
    joined: dict[str, np.ndarray] = {}
    for name, rows in members:
        name = re.sub(r"\W+", "_", name.strip())
        name = name if name.isidentifier() else f"tag_{name}"
        if len(rows):
            joined[name] = np.union1d(joined.get(name, rows), rows)
    return joined


def check_coordinates(points: np.ndarray) -> None:
    bad = ~np.all(np.abs(points) < LARGEST, axis=1)
    if bad.any():
        raise GeometryError(
            f"a node is at {points[bad][0].tolist()}; coordinates must be finite and below {LARGEST:g}."
        )


def _coordinates(points: np.ndarray, dimension: int) -> np.ndarray:
    check_coordinates(points)
    points = as_typed(points)
    spans = np.ptp(points, axis=0)
    if len(spans) < dimension:
        raise GeometryError(f"it has {dimension}-D cells, but its nodes have {len(spans)} coordinates.")
    if np.any(spans[dimension:] > FLAT * spans.max()):
        raise GeometryError(
            "it has only surface cells, and they do not lie in a plane of constant z. For a 3-D part, mesh "
            "the volume (in Gmsh, put it in a physical group too), or save the closed surface as STL."
        )
    return np.ascontiguousarray(points[:, :dimension])


def as_typed(points: np.ndarray) -> np.ndarray:
    """Float64 coordinates. Single precision is read by its shortest decimals, so that 12.7 stays 12.7."""
    if points.dtype.itemsize != 4 or points.dtype.kind != "f":
        return points.astype(float)
    values, position = np.unique(points, return_inverse=True)
    return values.astype(str).astype(float)[position].reshape(points.shape)


def _facets(nodes: np.ndarray, dimension: int) -> np.ndarray:
    """Every facet that a named face may have been split into."""
    return nodes[:, list(itertools.combinations(range(nodes.shape[1]), dimension))].reshape(-1, dimension)


def _simplices(kind: str, nodes: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Conforming simplices, and the element that each came from."""
    rows = np.arange(len(nodes))
    if kind in ("triangle", "tetra"):
        return nodes, rows
    if kind == "quad":
        halves = nodes[:, [[[0, 1, 2], [0, 2, 3]], [[0, 1, 3], [1, 2, 3]]]]
        areas = signed_volumes(points, halves.reshape(-1, 3)).reshape(-1, 2, 2)
        # The more even split, which for a dart is the only one that stays inside.
        evenness = areas.prod(axis=2)
        if np.any(twisted := evenness.max(axis=1) < 0):
            raise GeometryError(
                f"the mesh is inverted: a quadrilateral near {place(points[nodes[twisted][0]])} is twisted."
            )
        second = evenness[:, 1] > evenness[:, 0] + FLAT * np.abs(evenness[:, 0])
        cells, parent = halves[rows, second.astype(int)].reshape(-1, 3), np.repeat(rows, 2)
    else:
        # Join the lowest node to every face, and split a quadrilateral face through its own lowest node.
        # Two neighbours then split their common face alike.
        apex, parts = nodes.min(axis=1), []
        for corners in FACES[kind]:
            face, sides = nodes[:, corners], len(corners)
            face = np.take_along_axis(face, (face.argmin(axis=1)[:, None] + np.arange(sides)) % sides, axis=1)
            parts += [np.column_stack([apex, face[:, [0, k, k + 1]]]) for k in range(1, sides - 1)]
        cells, parent = np.stack(parts, axis=1).reshape(-1, 4), np.repeat(rows, len(parts))
    whole = np.all(np.diff(np.sort(cells, axis=1), axis=1) > 0, axis=1)
    return cells[whole], parent[whole]


def check_cells(points: np.ndarray, cells: np.ndarray) -> None:
    """Refuse flat cells, and cells that lie on the same side of a facet that they share."""
    edges = np.linalg.norm(points[cells[:, 1:]] - points[cells[:, :1]], axis=2)
    flat = signed_volumes(points, cells) <= NO_VOLUME * edges.prod(axis=1)
    if flat.any():
        raise GeometryError(
            f"the cell near {place(points[cells[flat][0]])} has no volume ({flat.sum()} such in all). "
            "Mesh the part again."
        )
    facets = cell_facets(cells)
    pairs = itertools.combinations(range(facets.shape[1]), 2)
    side = sum(facets[:, a] > facets[:, b] for a, b in pairs) % 2
    key = 2 * row_ids(facets) + side
    folded = np.bincount(key)[key] > 1
    if folded.any():
        raise GeometryError(
            f"the mesh is inverted: cells fold over each other near {place(points[facets[folded][0]])}. "
            "Mesh the part again."
        )
