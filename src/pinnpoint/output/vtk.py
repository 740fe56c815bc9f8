"""VTK's XML files: an unstructured grid (.vtu), and a collection of them over time (.pvd)."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Mapping

import numpy as np

from pinnpoint.geometry import Mesh
from pinnpoint.output.sections import escaped

_CELL_TYPES = {2: 3, 3: 5, 4: 10}  # by the number of corners: line, triangle, tetrahedron
_TYPES = {"f": ("Float64", "<f8"), "i": ("Int32", "<i4"), "u": ("UInt8", "u1")}
_OPENING = (
    '<?xml version="1.0" encoding="UTF-8"?>\n<VTKFile type="{}" version="1.0" byte_order="LittleEndian"'
)


def mesh_xml(mesh: Mesh) -> str:
    """The part that every file of a time series shares."""
    count, corners = mesh.cells.shape
    cells = {
        "connectivity": mesh.cells.ravel().astype(int),
        "offsets": corners * np.arange(1, count + 1),
        "types": np.full(count, _CELL_TYPES[corners], dtype=np.uint8),
    }
    return (
        f'<Piece NumberOfPoints="{len(mesh.points)}" NumberOfCells="{count}">\n'
        f"<Points>{_arrays({'Points': _in_three(mesh.points)})}</Points>\n<Cells>{_arrays(cells)}</Cells>\n"
        f"<CellData>{_arrays({'piece': mesh.piece.astype(int)})}</CellData>\n"
    )


def vtu(mesh: str, values: Mapping[str, np.ndarray], facts: Mapping[str, float]) -> bytes:
    """`mesh` comes from `mesh_xml`. `values` are (nodes, ...), and `facts` hold for the whole file."""
    nodal = {name: _in_three(array) if array.ndim > 1 else array for name, array in values.items()}
    whole = {name: np.array([value], dtype=float) for name, value in facts.items()}
    return (
        f'{_OPENING.format("UnstructuredGrid")} header_type="UInt64" compressor="vtkZLibDataCompressor">\n'
        f"<UnstructuredGrid>\n<FieldData>{_arrays(whole)}</FieldData>\n{mesh}"
        f'<PointData Scalars="{escaped(next(iter(values)))}">{_arrays(nodal)}</PointData>\n'
        "</Piece>\n</UnstructuredGrid>\n</VTKFile>\n"
    ).encode()


def pvd(files: Mapping[str, float]) -> bytes:
    """`files` gives the time of each file, by its path relative to this one."""
    sets = "".join(f'<DataSet timestep="{time!r}" file="{escaped(name)}"/>\n' for name, time in files.items())
    return f"{_OPENING.format('Collection')}>\n<Collection>\n{sets}</Collection>\n</VTKFile>\n".encode()


def _in_three(array: np.ndarray) -> np.ndarray:
    """VTK knows a vector by its three components, and a tensor by its nine."""
    return np.pad(array, [(0, 0), *((0, max(3 - size, 0)) for size in array.shape[1:])]).reshape(
        len(array), -1
    )


def _arrays(arrays: Mapping[str, np.ndarray]) -> str:
    elements = []
    for name, array in arrays.items():
        kind, code = _TYPES[array.dtype.kind]
        raw = array.astype(code).tobytes()
        packed = zlib.compress(raw, 1)
        header = np.array([1, len(raw), len(raw), len(packed)], dtype="<u8").tobytes()  # of a single block
        components = f' NumberOfComponents="{array.shape[1]}"' if array.ndim > 1 else ""
        elements.append(
            f'\n<DataArray type="{kind}" Name="{escaped(name)}" NumberOfTuples="{len(array)}"{components} '
            f'format="binary">{(base64.b64encode(header) + base64.b64encode(packed)).decode()}</DataArray>'
        )
    return "".join(elements)
