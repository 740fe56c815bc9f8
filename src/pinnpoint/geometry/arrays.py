"""A geometry that was read from a file, as plain arrays for a model file."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from pinnpoint.errors import GeometryError
from pinnpoint.geometry.base import Geometry
from pinnpoint.geometry.elements import check_cells, check_coordinates
from pinnpoint.geometry.enclosed import Enclosed
from pinnpoint.geometry.meshed import Meshed


def to_arrays(geometry: Geometry) -> dict[str, np.ndarray]:
    """Numbers and fixed-width text only. A partition is not kept: make it again after loading."""
    if isinstance(geometry, Enclosed):
        return {"points": geometry.points, "triangles": geometry.triangles.astype(np.int32)}
    if not isinstance(geometry, Meshed):
        raise GeometryError(
            "only a geometry read from a file is saved as arrays; a shape is saved as its text."
        )
    arrays = {"points": geometry.points, "cells": geometry.cells.astype(np.int32)}
    for kind, named in (("region", geometry.region_cells), ("boundary", geometry.boundary_facets)):
        arrays[f"{kind}_names"] = np.array(list(named), dtype=str)
        arrays |= {f"{kind}_{index}": rows.astype(np.int32) for index, rows in enumerate(named.values())}
    return arrays


def from_arrays(arrays: Mapping[str, np.ndarray]) -> Geometry:
    """The inverse of `to_arrays`."""
    try:
        points = np.asarray(arrays["points"], dtype=float)
        check_coordinates(points)
        count, dimension = points.shape
        if dimension not in (2, 3):
            raise ValueError(f"its points have {dimension} coordinates")
        if "triangles" in arrays and dimension == 3:
            return Enclosed(points, _indices(arrays, "triangles", (3,), count))
        cells = _indices(arrays, "cells", (dimension + 1,), count)
        check_cells(points, cells)
        regions, boundaries = (
            {
                str(name): _indices(arrays, f"{kind}_{k}", row, limit)
                for k, name in enumerate(arrays[f"{kind}_names"])
            }
            for kind, row, limit in (("region", (), len(cells)), ("boundary", (dimension,), count))
        )
        return Meshed(points, cells, regions, boundaries)
    except (KeyError, ValueError, TypeError, GeometryError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise GeometryError(f"the saved geometry is damaged: {cause}.") from error


def _indices(arrays: Mapping[str, np.ndarray], key: str, row: tuple[int, ...], limit: int) -> np.ndarray:
    values = np.asarray(arrays[key])
    fits = values.dtype.kind in "iu" and values.ndim and values.size and values.shape[1:] == row
    if not fits or values.min() < 0 or values.max() >= limit:
        raise ValueError(f'"{key}" does not fit the rest')
    return values.astype(np.int64)
