"""Lagrange bases and quadrature on the reference simplex, from scikit-fem, in barycentric coordinates."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np


@functools.cache
def _element(dimension: int, degree: int) -> Any:
    import skfem

    return getattr(skfem, f"Element{('Line', 'Tri', 'Tet')[dimension - 1]}P{degree}")()


def barycentric(reference: np.ndarray) -> np.ndarray:
    return np.concatenate([1 - reference.sum(axis=-1, keepdims=True), reference], axis=-1)


@functools.cache
def local_nodes(dimension: int, degree: int) -> np.ndarray:
    """(nodes, dimension + 1): the corners, then for degree 2 the middles of the edges."""
    return barycentric(np.array(_element(dimension, degree).doflocs)) if dimension else np.ones((1, 1))


def local_edges(dimension: int) -> np.ndarray:
    """(edges, 2): the corners at the ends of each edge, in the order of the nodes."""
    return np.nonzero(local_nodes(dimension, 2)[dimension + 1 :])[1].reshape(-1, 2)


def basis(degree: int, places: np.ndarray) -> np.ndarray:
    """(m, 1 + dimension, q, nodes): values and reference derivatives at `places` (m, q, dimension + 1)."""
    dimension = places.shape[-1] - 1
    element, count = _element(dimension, degree), len(local_nodes(dimension, degree))
    reference = np.ascontiguousarray(np.moveaxis(places[..., 1:], -1, 0))
    table = np.empty((count, 1 + dimension, *places.shape[:2]))
    for node in range(count):
        table[node, 0], table[node, 1:] = element.lbasis(reference, node)
    return np.ascontiguousarray(table.transpose(2, 1, 3, 0))


@functools.cache
def rule(dimension: int, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Places (q, dimension + 1) and weights (q,), exact to at least this polynomial order.

    Rules with a point on the boundary are passed over, since data may be singular there.
    """
    from skfem.quadrature import get_quadrature

    if not dimension:
        return np.ones((1, 1)), np.ones(1)
    if dimension == 3 and order > 4:  # none of scikit-fem's higher rules passes the tests below
        from scipy.special import roots_sh_jacobi

        (a, wa), (b, wb), (c, wc) = (roots_sh_jacobi(order // 2 + 1, p, 1) for p in (3, 2, 1))
        a, b, c = (axis.ravel() for axis in np.meshgrid(a, b, c, indexing="ij"))
        points = np.column_stack([a, (1 - a) * b, (1 - a) * (1 - b) * c])
        return barycentric(points), np.einsum("i,j,k->ijk", wa, wb, wc).ravel()
    points, weights = get_quadrature(_element(dimension, 1).refdom, order)
    places = barycentric(points.T)
    # The mean of x^n over a simplex is n! / (n + dimension)!
    exact = np.isclose(
        weights @ points[0] ** order, 1 / np.prod(order + np.arange(1.0, dimension + 1)), rtol=1e-9
    )
    return (places, weights) if exact and places.min() > 1e-6 else rule(dimension, order + 1)
