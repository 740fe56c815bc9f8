"""Gmsh and VTU files, through meshio."""

from __future__ import annotations

import codecs
import contextlib
import io
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from pinnpoint.errors import GeometryError
from pinnpoint.geometry.elements import Label, MeshFile, by_tag, elements

# Cell data that holds tags, as the common writers call it, in order of preference.
TAG_NAMES = ("gmsh:physical", "MaterialIDs", "CellEntityIds", "cell_tags", "medit:ref")
# An integer array with more values than this numbers the cells; it does not tag them.
MAX_TAGS = 1000


def read_gmsh(path: Path) -> MeshFile:
    import meshio

    content = path.read_bytes().removeprefix(codecs.BOM_UTF8).strip()
    header = re.search(rb"\$MeshFormat\s+(\S+)\s+(\d)", content)
    if not header:
        raise GeometryError("it does not start with $MeshFormat, so it is not a Gmsh mesh.")
    if b"$EndElements" not in content:
        raise GeometryError("it is cut short: $EndElements is missing. Export it again.")
    if header[2] == b"0":
        content = b"\n".join(line.strip() for line in content.splitlines() if line.strip())
        if header[1] == b"4.1":
            content = re.sub(rb"(?s)(?<=\$Entities\n).*?(?=\n\$EndEntities)", _tag_every_entity, content)
    # meshio keeps one group of each name, though a curve and a surface may share one.
    section = re.search(rb"(?s)\$PhysicalNames.*?\$EndPhysicalNames", content)
    titles = re.findall(r'(\d+)\s+(\d+)\s+"(.*)"', section[0].decode() if section else "")
    with tempfile.TemporaryDirectory() as folder, _silence():
        copy = Path(folder) / "mesh.msh"
        copy.write_bytes(content + b"\n")
        mesh = meshio.gmsh.read(copy)
    blocks = []
    for index, block in enumerate(mesh.cells):
        labels = by_tag(mesh.cell_data["gmsh:physical"][index]) if "gmsh:physical" in mesh.cell_data else {}
        labels.pop(0, None)
        for name, rows in mesh.cell_sets.items():
            if not name.startswith("gmsh:") and rows[index] is not None:
                labels[name] = rows[index].astype(int)
        blocks.append(elements(block.type, block.data, labels))
    return MeshFile(mesh.points, blocks, tags={(int(dim), int(tag)): name for dim, tag, name in titles})


def _tag_every_entity(section: re.Match[bytes]) -> bytes:
    """Give the tag 0 to entities in no physical group: meshio fails when only some are in one."""
    counts, *entities = (line.split() for line in section[0].splitlines())
    for index, words in enumerate(entities):
        column = 4 if index < int(counts[0]) else 7
        if words[column] == b"0":
            words[column] = b"1 0"
    return b"\n".join(b" ".join(words) for words in (counts, *entities))


def read_vtu(path: Path) -> MeshFile:
    import meshio

    with _silence() as printed:
        mesh = meshio.vtu.read(path)
    if "cannot handle" in printed.getvalue():
        raise GeometryError("it has cells of a kind that cannot be read, such as voxels or strips.")
    return tagged(mesh.points, [(block.type, block.data) for block in mesh.cells], mesh.cell_data)


def tagged(points: np.ndarray, cells: list[tuple[str, np.ndarray]], data: dict[str, Any]) -> MeshFile:
    """Blocks of cells, labelled by the array of `data` (one part for each block) that holds tags."""
    labels: Iterable[dict[Label, np.ndarray]] = [{} for _ in cells]
    for name in [*(name for name in TAG_NAMES if name in data), *data]:
        values = np.concatenate([np.ravel(part) for part in data[name]])
        scalar = len(values) == sum(len(nodes) for _, nodes in cells)
        whole = values.dtype.kind in "iu" or (name in TAG_NAMES and np.all(values == np.round(values)))
        if scalar and whole and not name.startswith("vtk") and len(np.unique(values)) <= MAX_TAGS:
            labels = [by_tag(np.ravel(part)) for part in data[name]]
            break
    return MeshFile(points, [elements(*block, found) for block, found in zip(cells, labels, strict=True)])


@contextlib.contextmanager
def _silence() -> Any:
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        yield printed
