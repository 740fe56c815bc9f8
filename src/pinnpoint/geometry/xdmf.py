"""XDMF files. meshio reads one grid only, while DOLFINx writes the mesh and each set of tags as its own."""

from __future__ import annotations

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from pinnpoint.errors import GeometryError
from pinnpoint.geometry.elements import MeshFile
from pinnpoint.geometry.formats import tagged

SPELLINGS = {
    "polyline": "line",
    "edge": "line",
    "polyvertex": "vertex",
    "tri": "triangle",
    "tet": "tetra",
    "hex": "hexahedron",
}
NODES = {"line": 2, "vertex": 1, "triangle": 3, "quadrilateral": 4, "tetrahedron": 4, "hexahedron": 8}


def read_xdmf(path: Path) -> MeshFile:
    root = ElementTree.parse(path).getroot()
    geometry = root.find(".//Geometry/DataItem")
    if geometry is None:
        raise GeometryError("it has no Geometry, so it holds no mesh.")
    points, blocks = _array(geometry, path), []
    # The steps of a time series repeat the mesh.
    grids = [grid for grid in root.iter("Grid") if grid.find("Topology") is not None]
    for grid in [grid for grid in grids if grid.find("Time") is None] or grids[:1]:
        own = grid.find("Geometry/DataItem")
        if own is not None and own is not geometry and not np.array_equal(_array(own, path), points):
            raise GeometryError(
                "it holds several meshes with different nodes; save one in a file of its own."
            )
        cells = _cells(grid.findall("Topology")[0], path)
        ends = np.cumsum([len(nodes) for _, nodes in cells])[:-1]
        data = {
            attribute.get("Name", ""): np.split(_array(attribute.findall("DataItem")[0], path), ends)
            for attribute in grid.findall("Attribute")
            if attribute.get("Center") == "Cell"
        }
        blocks += tagged(points, cells, data).blocks
    return MeshFile(points, blocks)


def _cells(topology: ElementTree.Element, path: Path) -> list[tuple[str, np.ndarray]]:
    kind = (topology.get("TopologyType") or topology.get("Type", "")).lower().split("_")[0]
    nodes = _array(topology.findall("DataItem")[0], path).astype(np.int64)
    if kind == "mixed":
        from meshio.xdmf.common import translate_mixed_cells

        return [(block.type, block.data) for block in translate_mixed_cells(nodes.ravel())]
    kind = SPELLINGS.get(kind, kind)
    if nodes.ndim == 1:
        nodes = nodes.reshape(-1, int(topology.get("NodesPerElement", NODES.get(kind, 1))))
    return [(kind, nodes)]


def _array(item: ElementTree.Element, path: Path) -> np.ndarray:
    text, storage = (item.text or "").strip(), item.get("Format", "XML")
    if storage == "XML":
        whole = "Int" in (item.get("DataType") or item.get("NumberType", ""))
        shape = [int(size) for size in item.attrib["Dimensions"].split()]
        return np.array(text.split(), dtype=int if whole else float).reshape(shape)
    if storage != "HDF":
        raise GeometryError(f'its arrays are stored as "{storage}"; save them as HDF or XML.')
    import h5py

    name, dataset = text.rsplit(":", 1)
    store = path.parent / name
    if not store.is_file():
        raise GeometryError(f'its arrays are in "{name}", which is missing. Keep the two files together.')
    with h5py.File(store, "r") as opened:
        return opened[dataset][()]
