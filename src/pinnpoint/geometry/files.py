"""Reading a geometry from a mesh file or an STL surface."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from pinnpoint.errors import GeometryError, suggest
from pinnpoint.geometry.abaqus import read_abaqus
from pinnpoint.geometry.base import Geometry
from pinnpoint.geometry.elements import MeshFile, assemble
from pinnpoint.geometry.formats import read_gmsh, read_vtu
from pinnpoint.geometry.skin import FLAT
from pinnpoint.geometry.stl import read_stl
from pinnpoint.geometry.xdmf import read_xdmf

READERS = {".msh": read_gmsh, ".inp": read_abaqus, ".vtu": read_vtu, ".xdmf": read_xdmf, ".xmf": read_xdmf}
# Several times the file of the largest mesh that is accepted.
MAX_BYTES = 4 * 2**30
# A folder with more XDMF files than this holds results, and is not searched for facet tags.
MAX_SIBLINGS = 16


def read_geometry(
    path: str | Path, boundaries: str | Path | None = None, names: Mapping[str, int] | None = None
) -> Geometry:
    """The domain in a Gmsh, Abaqus, VTU, XDMF or STL file.

    `boundaries` is a second file of tagged facets; beside an XDMF mesh it is found unaided when only
    one file fits. `names` gives names to integer tags, which are otherwise called `tag_9` and so on.
    """
    path = Path(path)
    with _reading(path):
        if path.suffix.lower() == ".stl":
            if boundaries is not None or names:
                raise GeometryError(
                    'an STL surface has no tags to name. Place conditions by plane: "at z = 0".'
                )
            return read_stl(path)
        file = READERS[path.suffix.lower()](path)
    if boundaries is not None:
        with _reading(Path(boundaries)):
            if Path(boundaries).suffix.lower() not in READERS:
                raise GeometryError("an STL surface has no tags, so it cannot name boundaries.")
            file = _with_facets(file, READERS[Path(boundaries).suffix.lower()](Path(boundaries)))
    elif READERS[path.suffix.lower()] is read_xdmf and not _has_facets(file):
        siblings = _facet_files(path, file)
        file = _with_facets(file, siblings[0]) if len(siblings) == 1 else file
    with _reading(path):
        return assemble(file, names or {})


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Check that a file can be opened, and put its name on whatever goes wrong with it."""
    try:
        if not path.is_file():
            near = [other.name for other in path.parent.glob("*")]
            raise GeometryError(f"there is no such file.{suggest(path.name, near)}")
        if path.suffix.lower() not in (*READERS, ".stl"):
            raise GeometryError(
                f'"{path.suffix}" is not a supported format. '
                "Use Gmsh (.msh), Abaqus (.inp), .vtu, .xdmf or .stl."
            )
        if not 0 < path.stat().st_size <= MAX_BYTES:
            raise GeometryError(
                f"it is larger than {MAX_BYTES >> 30} GiB." if path.stat().st_size else "it is empty."
            )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except GeometryError as error:
        raise GeometryError(f"{path}: {error}") from error
    except PermissionError as error:
        raise GeometryError(f"{path}: there is no permission to read it.") from error
    except (Exception, SystemExit) as error:  # on a damaged file, the readers raise nearly anything
        detail = " ".join(str(error).split())[:200]
        raise GeometryError(
            f"{path}: it is damaged or cut short{f' ({detail})' if detail else ''}. Export it again."
        ) from error


def _has_facets(file: MeshFile) -> bool:
    return any(block.dimension == file.dimension - 1 and block.labels for block in file.blocks)


def _facet_files(path: Path, file: MeshFile) -> list[MeshFile]:
    """The files beside `path` that hold tagged facets on the very same nodes."""
    siblings = [other for other in sorted(path.parent.glob(f"*{path.suffix}")) if other != path]
    found = []
    for sibling in siblings if len(siblings) <= MAX_SIBLINGS else ():
        with contextlib.suppress(GeometryError), _reading(sibling):
            other = read_xdmf(sibling)
            fits = other.dimension == file.dimension - 1 and np.array_equal(other.points, file.points)
            if fits and any(block.labels for block in other.blocks):
                found.append(other)
    return found


def _with_facets(file: MeshFile, other: MeshFile) -> MeshFile:
    blocks = [block for block in other.blocks if block.dimension == file.dimension - 1 and block.labels]
    if not blocks:
        raise GeometryError(f"it has no tagged facets for a {file.dimension}-D mesh.")
    if not np.array_equal(other.points, file.points):
        from scipy.spatial import KDTree

        axes = slice(file.dimension)
        gap, nearest = KDTree(file.points[:, axes]).query(other.points[:, axes])
        if max(gap[block.nodes].max() for block in blocks) > FLAT * np.ptp(file.points, axis=0).max():
            raise GeometryError("its nodes are not those of the mesh. Export both files from the same mesh.")
        blocks = [replace(block, nodes=nearest[block.nodes]) for block in blocks]
    return replace(file, blocks=file.blocks + blocks, tags={**other.tags, **file.tags})
