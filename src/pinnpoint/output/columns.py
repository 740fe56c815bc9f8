"""Vectors and matrices as the plain columns that a table can hold."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np


def split_components(
    values: Mapping[str, np.ndarray], axes: int, space: Sequence[str]
) -> dict[str, np.ndarray]:
    """An array for each component, named as in `grad(u)[x]`. The first `axes` axes count the points."""
    columns = {}
    for name, array in values.items():
        shape = array.shape[axes:]
        for index in np.ndindex(shape):
            labels = [space[i] if size == len(space) else i + 1 for i, size in zip(index, shape, strict=True)]
            columns[name + "".join(f"[{label}]" for label in labels)] = array[(..., *index)]
    return columns
