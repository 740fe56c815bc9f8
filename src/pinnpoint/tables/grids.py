"""Arrays on a grid, on a mesh of coordinates or at scattered points, as flat columns."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from pinnpoint.errors import TableError

Arrays = Mapping[str, np.ndarray]  # here, always without axes of length one


def fits(values: np.ndarray, points: Arrays) -> bool:
    """Whether an array has one value for each point, in some index order."""
    return _pointwise(values, points) or bool(_orders(values, points))


def flatten(
    points: Arrays, values: Arrays, axes: Sequence[str] | None, source: str
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Coordinates and fields, all of shape (n,). A coordinate that is one number holds everywhere."""
    if all(_pointwise(array, points) for array in values.values()):
        shape = next(iter(values.values())).shape
    else:
        spanned = [name for name, array in points.items() if array.ndim]
        orders = {name: _order(name, array, points, axes, source) for name, array in values.items()}
        values = {
            name: values[name].transpose([*map(order.index, spanned)]) for name, order in orders.items()
        }
        mesh = np.meshgrid(*(points[name] for name in spanned), indexing="ij", sparse=True)
        points = {**points, **dict(zip(spanned, mesh, strict=True))}
        shape = next(iter(values.values())).shape
    flat_points = {name: np.broadcast_to(array, shape).flatten() for name, array in points.items()}
    return flat_points, {name: array.flatten() for name, array in values.items()}


def _pointwise(values: np.ndarray, points: Arrays) -> bool:
    shapes = {array.shape for array in points.values() if array.ndim}
    return (shapes or {()}) == {values.shape}


def _orders(values: np.ndarray, points: Arrays) -> list[tuple[str, ...]]:
    """The orders of the axis vectors that give the array's shape."""
    vectors = {name: array.shape for name, array in points.items() if array.ndim}
    shape = [(length,) for length in values.shape]
    if sorted(vectors.values()) != sorted(shape):
        return []
    return [order for order in itertools.permutations(vectors) if [vectors[name] for name in order] == shape]


def _order(
    name: str, values: np.ndarray, points: Arrays, axes: Sequence[str] | None, source: str
) -> tuple[str, ...]:
    orders = _orders(values, points)
    shapes = ", ".join(f"{other} {array.shape}" for other, array in points.items())
    if not orders:
        raise TableError(
            f'{source}: "{name}" has shape {values.shape}, which does not fit {shapes}. Give a vector for '
            "each axis of the field, or coordinates and fields that all have one shape."
        )
    choices = " or ".join(f'"{",".join(order)}"' for order in orders)
    if axes is not None:
        stated = tuple(axis for axis in axes if points[axis].ndim)
        if stated not in orders:
            raise TableError(
                f'{source}: axes "{",".join(axes)}" do not fit "{name}", of shape {values.shape}, '
                f"with {shapes}. Use {choices}."
            )
        return stated
    if len(orders) > 1:
        raise TableError(
            f'{source}: the index order of "{name}" is ambiguous, because its shape {values.shape} has axes '
            f"of equal length. Set axes to {choices}."
        )
    return orders[0]
