"""STL files, read into one closed surface whose triangles face outward."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from pinnpoint.errors import GeometryError
from pinnpoint.geometry.curves import merged
from pinnpoint.geometry.elements import as_typed, check_coordinates
from pinnpoint.geometry.enclosed import Enclosed
from pinnpoint.geometry.meshed import place
from pinnpoint.geometry.simplices import area_vectors, cell_facets, row_ids, twins
from pinnpoint.geometry.skin import FLAT
from pinnpoint.geometry.triangles import Triangles

RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
HEADER = 84
# Exporters write one vertex with different last digits; closer than this share of the size is the same.
WELD = 2e-7


def read_stl(path: Path) -> Enclosed:
    corners = _corners(path.read_bytes())
    check_coordinates(corners)
    corners = as_typed(corners)
    first, node = merged(corners, 0.0)
    if _loose_edges(node.reshape(-1, 3)).any():
        first, node = merged(corners, WELD * np.ptp(corners, axis=0).max())
    points, triangles = corners[first], node.reshape(-1, 3)
    triangles = triangles[np.all(triangles != np.roll(triangles, 1, axis=1), axis=1)]
    if not len(triangles):
        raise GeometryError("it has no triangles with any area.")
    if (loose := _loose_edges(triangles)).any():
        edges = cell_facets(triangles)[loose]
        raise GeometryError(
            f"the surface is open or branches: {len(np.unique(row_ids(edges)))} edges do not join exactly "
            f"two triangles, the first near {place(points[edges[0]])}. Export one watertight solid."
        )
    return Enclosed(points, _outward(points, triangles))


def _corners(content: bytes) -> np.ndarray:
    """Three rows for each triangle. Length tells binary from text, as binary headers may say "solid" too."""
    count = int.from_bytes(content[HEADER - 4 : HEADER], "little")
    if count and len(content) >= HEADER + count * RECORD.itemsize:
        return np.frombuffer(content, RECORD, count, HEADER)["corners"].reshape(-1, 3)
    text = content.lower()
    found = re.findall(rb"(?m)^\s*vertex\s+(\S+)\s+(\S+)\s+(\S+)", text.replace(b"\r", b"\n"))
    if not found or len(found) % 3 or b"endsolid" not in text:
        raise GeometryError("it is cut short, or is not an STL file. Export it again.")
    return np.array(found, dtype=float)


def _loose_edges(triangles: np.ndarray) -> np.ndarray:
    ids = row_ids(cell_facets(triangles))
    return np.bincount(ids)[ids] != 2


def _outward(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """The triangles turned to agree with their neighbours, and each shell to face away from the material."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count, edges = len(triangles), cell_facets(triangles)
    twin = twins(edges)
    # The graph has a vertex for each side of each triangle, so each shell gives two components.
    near, far = np.arange(len(edges)) // 3, twin // 3 + count * (edges[:, 0] == edges[twin, 0])
    links = np.r_[near, near + count], np.r_[far, (far + count) % (2 * count)]
    front, back = connected_components(coo_array((np.ones(len(links[0])), links)), directed=False)[1].reshape(
        2, -1
    )
    if np.any(front == back):
        raise GeometryError("the surface passes through itself, and has no inside.")
    triangles = np.where((back < front)[:, None], triangles[:, ::-1], triangles)
    shell = np.unique(np.minimum(front, back), return_inverse=True)[1]

    vectors = area_vectors(points, triangles)
    areas = np.linalg.norm(vectors, axis=1)
    order = np.lexsort((-areas, shell))
    largest = order[np.unique(shell[order], return_index=True)[1]]
    step = FLAT * np.ptp(points, axis=0).max()
    volumes = np.bincount(shell, np.sum(vectors * (points[triangles[:, 0]] - points[0]), axis=1)) / 3
    if np.any(np.abs(volumes) <= step * np.bincount(shell, areas)):
        raise GeometryError("the surface, or a part of it, encloses no volume.")
    probes = points[triangles[largest]].mean(axis=1) + step * vectors[largest] / areas[largest, None]
    inward = Triangles(points[triangles], step).crossings(probes) % 2 == 1
    return np.where(inward[shell, None], triangles[:, ::-1], triangles)
