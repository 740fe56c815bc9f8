"""Quadrature points in groups of cells or facets, with the basis functions there."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnpoint.classical.fem.elements import basis, rule
from pinnpoint.classical.fem.space import Space
from pinnpoint.geometry import Geometry
from pinnpoint.problem import Sites

# Points in a batch: enough to hide the interpreter, and few enough for temporaries to stay small.
BATCH_POINTS = 1 << 15
# Beyond this many points in all, tables of basis functions are recomputed rather than kept.
KEPT_POINTS = 600_000

Rule = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Batch:
    """q points in each of m cells."""

    space: Space
    cells: np.ndarray  # (m,)
    places: np.ndarray  # (m or 1, q, dimension + 1)
    inverse: np.ndarray  # (m, q or 1, axis, reference axis)
    weights: np.ndarray  # (m, q)
    sites: Sites  # m * q of them, in space alone
    tables: dict[int, np.ndarray] | None

    def table(self, degree: int) -> np.ndarray:
        """(m, 1 + dimension, q, local nodes): the basis functions' values and gradients."""
        if self.tables is not None and degree in self.tables:
            return self.tables[degree]
        reference = basis(degree, self.places)
        count, dimension = len(self.cells), self.space.dimension
        table = np.empty((count, *reference.shape[1:]))
        table[:, 0] = reference[:, 0]
        if self.inverse.shape[1] == 1:
            flat = reference[:, 1:].reshape(len(reference), dimension, -1)
            table[:, 1:] = (self.inverse[:, 0] @ flat).reshape(table[:, 1:].shape)
        else:
            table[:, 1:] = (self.inverse @ reference[:, 1:].transpose(0, 2, 1, 3)).transpose(0, 2, 1, 3)
        if self.tables is not None:
            self.tables[degree] = table
        return table

    def entries(self, row: int) -> np.ndarray:
        """(m, local nodes): where the cells' values of one field lie in a state."""
        return self.space.parts[row].start + self.space.layout(row).of_cell[self.cells]


def timed(sites: Sites, time: float | None) -> Sites:
    if time is None:
        return sites
    return dataclasses.replace(sites, points=np.column_stack([sites.points, np.full(len(sites), time)]))


def batch_at(
    space: Space, cells: np.ndarray, places: np.ndarray, weights: np.ndarray | float = 1.0, keep: bool = True
) -> Batch:
    points, jacobian = space.mapping(cells, places)
    count = places.shape[1]
    sites = Sites(points.reshape(-1, space.dimension), np.repeat(space.mesh.piece[cells], count))
    scaled = np.broadcast_to(weights * np.abs(np.linalg.det(jacobian)), (len(cells), count))
    return Batch(space, cells, places, np.linalg.inv(jacobian), scaled, sites, {} if keep else None)


def cell_batches(space: Space, order: int) -> list[Batch]:
    places, weights = rule(space.dimension, order)
    size, keep = BATCH_POINTS // len(weights), len(space.bent) * len(weights) <= KEPT_POINTS
    # Straight cells are cheaper, so they are kept apart unless everything fits in one batch.
    cells = np.argsort(space.bent, kind="stable")
    groups = [cells[start : start + size] for start in range(0, len(cells), size)]
    return [batch_at(space, group, places[None], weights, keep) for group in groups]


def facet_batch(space: Space, facets: np.ndarray, cells: np.ndarray, facet_rule: Rule) -> Batch:
    """Points on facets (m, dimension) of the cells, in an order that is the same from both sides."""
    corner = facets[:, :, None] == space.mesh.cells[cells][:, None, :]
    batch = batch_at(space, cells, facet_rule[0] @ corner, facet_rule[1])
    # The barycentric coordinate of the opposite corner falls outward, at one over the cell's height.
    opposite = 1.0 - corner.sum(axis=1)
    outward = (batch.inverse @ (opposite[:, :1] - opposite[:, 1:])[:, None, :, None])[..., 0]
    steepness = np.linalg.norm(outward, axis=2)
    normals = np.broadcast_to(outward / steepness[..., None], (*batch.weights.shape, space.dimension))
    sites = dataclasses.replace(batch.sites, normals=normals.reshape(-1, space.dimension))
    return dataclasses.replace(batch, weights=batch.weights * steepness, sites=sites)


def side_batch(geometry: Geometry, space: Space, patches: Sequence[int], facet_rule: Rule) -> Batch:
    """Its sites lie on the true boundary, with the true normals."""
    chosen = np.flatnonzero(np.isin(space.mesh.patch, patches))
    batch = facet_batch(space, space.mesh.facets[chosen], space.facet_cells[chosen], facet_rule)
    patch = np.repeat(space.mesh.patch[chosen], len(facet_rule[1]))
    return _moved(batch, *geometry.snap(batch.sites.points, patch))


def joint_batch(geometry: Geometry, space: Space, facet_rule: Rule) -> tuple[Batch, np.ndarray]:
    """The joints seen from the near side, and the piece on the far side of each site."""
    facets, near, far = space.joints
    batch = facet_batch(space, facets, near, facet_rule)
    across = np.repeat(space.mesh.piece[far], len(facet_rule[1]))
    return _moved(batch, *geometry.snap_joint(batch.sites.points, batch.sites.piece, across)), across


def _moved(batch: Batch, points: np.ndarray, normals: np.ndarray | None) -> Batch:
    sites = Sites(points, batch.sites.piece, batch.sites.normals if normals is None else normals)
    return dataclasses.replace(batch, sites=sites)
