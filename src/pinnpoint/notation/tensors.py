"""Vectors and matrices of expressions, as NumPy object arrays, and the operators over space."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from pinnpoint.notation import tree
from pinnpoint.notation.calculus import derivative
from pinnpoint.notation.effort import spend
from pinnpoint.notation.passes import has_fields
from pinnpoint.notation.tree import Expr

Tensor = np.ndarray  # of Expr; a scalar has shape ()


class TensorError(Exception):
    """Shapes that do not fit. The caller adds the place."""


def tensor(items: Expr | Sequence) -> Tensor:
    return np.array(items, dtype=object)


def describe(value: Tensor) -> str:
    return ["a number", f"a vector of {value.size}", "a matrix"][min(value.ndim, 2)]


def each(function: Callable[..., Expr], *values: Tensor) -> Tensor:
    """Apply a scalar function by component. Numbers combine with any shape."""
    if len({value.shape for value in values if value.ndim}) > 1:
        raise TensorError(f"cannot combine {' with '.join(describe(value) for value in values)}.")
    shape = max((value.shape for value in values), key=len)
    arrays = [value if value.shape == shape else np.broadcast_to(value, shape) for value in values]
    spend(arrays[0].size)
    results = [function(*items) for items in zip(*(array.flat for array in arrays), strict=True)]
    return tensor(results).reshape(arrays[0].shape)


def diff(expr: Expr, name: str) -> Expr:
    """A derivative, left as written wherever it may say what is conserved."""
    if has_fields(expr) or expr.has("where", "regional", "delta", "diff"):
        return tree.node("diff", (expr,), name)
    return derivative(expr, [name])


def grad(value: Tensor, space: Sequence[str]) -> Tensor:
    """The new index comes last: row i of a vector's gradient is the gradient of component i."""
    if not space:
        raise TensorError("this problem has no space coordinates.")

    if value.ndim > 2:
        raise TensorError("grad takes a number, a vector or a matrix.")

    def slope(expr: Expr, name: str) -> Expr:
        return derivative(expr, [name]) if expr.op == "field" else diff(expr, name)

    slopes = [[slope(expr, name) for name in space] for expr in value.flat]
    return tensor(slopes).reshape(*value.shape, len(space))


def _rows(value: Tensor, length: int, combine: Callable[[Sequence[Expr]], Expr]) -> Tensor:
    if value.shape[-1:] != (length,):
        raise TensorError(f"expected a vector of {length}, but this is {describe(value)}.")
    return tensor([combine(row) for row in value.reshape(-1, length)]).reshape(value.shape[:-1])


def div(value: Tensor, space: Sequence[str]) -> Tensor:
    return _rows(value, len(space), lambda row: tree.add(*map(diff, row, space)))


def dot(left: Tensor, right: Tensor) -> Tensor:
    """Contract the last index of `left` with the first of `right`."""
    if right.ndim == 0:
        raise TensorError("dot takes vectors or matrices. Multiply numbers with *.")
    if right.ndim > 1:
        return np.stack([dot(left, right[..., i]) for i in range(right.shape[-1])], axis=-1)
    return _rows(left, len(right), lambda row: tree.add(*map(tree.multiply, row, right)))


def inner(left: Tensor, right: Tensor) -> Tensor:
    """The sum of the products of matching components."""
    return tensor(tree.add(*each(tree.multiply, left, right).flat))


def trace(value: Tensor) -> Tensor:
    if value.ndim != 2 or value.shape[0] != value.shape[1]:
        raise TensorError(f"trace takes a square matrix, but this is {describe(value)}.")
    return tensor(tree.add(*value.diagonal()))
