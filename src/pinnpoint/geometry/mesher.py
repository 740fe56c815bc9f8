"""Running netgen: quietly, on geometry of unit size, and never trusting an empty result."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pinnpoint.errors import GeometryError, PinnpointError
from pinnpoint.geometry.simplices import boundary_facets, find_rows, oriented, signed_volumes

# Cells along the longest side of a coarse mesh, by dimension.
COARSE_CELLS = {2: 14, 3: 7}
# netgen fails now and then at one size and succeeds at a slightly smaller one.
RETRY_FACTORS = (1.0, 0.8, 0.5, 0.3)
# Facets cut corners off curved surfaces; a mesh further than this from the true volume has lost a part.
VOLUME_MISMATCH = 0.15

# netgen keeps its state in globals, and the file descriptors belong to the whole process.
_LOCK = threading.RLock()


@contextmanager
def quietly(subject: str) -> Iterator[None]:
    """Silence what netgen and OpenCascade print from C++, and give their failures one type."""
    with _LOCK, open(os.devnull, "w") as sink:
        for stream in (sys.stdout, sys.stderr):
            if stream is not None:
                stream.flush()
        saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        try:
            for descriptor in saved:
                os.dup2(sink.fileno(), descriptor)
            from netgen.meshing import SetMessageImportance

            SetMessageImportance(0)
            yield
        except PinnpointError:
            raise
        except Exception as error:  # netgen and OpenCascade share no base class
            raise GeometryError(f"{subject} could not be meshed: {error}") from error
        finally:
            for descriptor, copy in saved.items():
                os.dup2(copy, descriptor)
                os.close(copy)


def generate(subject: str, attempt: Callable[[float], Any], size: float, volume: float) -> Any:
    """The first netgen mesh `attempt(size)` that is whole, trying smaller sizes in turn."""
    with quietly(subject):
        from netgen.libngpy._meshing import NgException

        for factor in RETRY_FACTORS:
            try:
                mesh = attempt(size * factor)
            except NgException:
                continue
            points, cells, _ = volume_cells(mesh)
            if len(cells) and abs(signed_volumes(points, cells).sum() / volume - 1) < VOLUME_MISMATCH:
                rim = mesh.Elements1D() if mesh.dim == 2 else mesh.Elements2D()
                if np.all(find_rows(boundary_facets(cells)[0], elements(rim, mesh.dim)[0]) >= 0):
                    return mesh
    raise GeometryError(
        f"{subject} could not be meshed: the mesher returned an empty or incomplete mesh. "
        "Look for parts that only just touch, and for very thin walls; or give a mesh file."
    )


def elements(listed: Any, corners: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes and the label of netgen's elements, both counted from 0."""
    if not len(listed):
        return np.zeros((0, corners), dtype=int), np.zeros(0, dtype=int)
    table = listed.NumPy()
    return table["nodes"][:, :corners].astype(int) - 1, table["index"].astype(int) - 1


def volume_cells(mesh: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points, positive cells, and the domain of each cell."""
    cells, domain = elements(mesh.Elements2D() if mesh.dim == 2 else mesh.Elements3D(), mesh.dim + 1)
    if not len(cells):
        return np.zeros((0, mesh.dim)), cells, domain
    points = np.array(mesh.Coordinates())[:, : mesh.dim]
    return points, oriented(points, cells), domain
