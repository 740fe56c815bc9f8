"""The fields that Galerkin training gives: a network's values at the nodes, interpolated by the elements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnpoint.classical.fem.fields import MeshFields
from pinnpoint.classical.fem.space import Space
from pinnpoint.classical.fem.stepping import NODES
from pinnpoint.geometry import Mesh
from pinnpoint.networks import Model
from pinnpoint.notation import Expr
from pinnpoint.problem import System

_MESH = ("points", "cells", "piece", "facets", "patch")
_SPACE = ("nodes", "cell_nodes", "bent")


@dataclass(frozen=True, eq=False)
class Nodal:
    """The network is kept only so that training can resume. Between the nodes it is never read."""

    model: Model
    values: MeshFields

    def read(self, wanted: Sequence[Expr], points: np.ndarray, piece: np.ndarray) -> list[np.ndarray]:
        return self.values.read(wanted, points, piece)


def describe_nodal(nodal: Nodal) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """What a model file holds besides the network: no mesher runs when it is read."""
    values, space = nodal.values, nodal.values.space
    arrays = {name: getattr(space.mesh, name) for name in _MESH} | {
        name: getattr(space, name) for name in _SPACE
    }
    arrays["states"] = values.states
    if values.times is not None:
        arrays["times"] = values.times
    return {"kind": "nodal", "degrees": space.degrees}, arrays


def restore_nodal(
    system: System, model: Model, saved: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> Nodal:
    """Raises ValueError or LookupError if the arrays do not fit together."""
    mesh, degrees = Mesh(*(arrays[name] for name in _MESH)), tuple(saved["degrees"])
    space = Space(mesh, degrees, *(arrays[name] for name in _SPACE))
    states, times = arrays["states"], arrays["times"] if system.span else None
    indices = [
        (mesh.cells, mesh.points),
        (space.cell_nodes, space.nodes),
        (mesh.piece, system.geometry.pieces),
    ]
    if not (
        len(degrees) == len(system.fields)
        and set(degrees) <= {1, 2}
        and mesh.points.shape[1:] == space.nodes.shape[1:] == (len(system.space),)
        and len(mesh.cells) == len(mesh.piece) == len(space.cell_nodes) == len(space.bent)
        and all(rows.dtype.kind == "i" and 0 <= rows.min() <= rows.max() < len(of) for rows, of in indices)
        and states.shape == (*((1, 1) if times is None else (len(times) - 1, len(NODES))), space.size)
        and np.isfinite(states).all()
    ):
        raise ValueError("the nodal values do not fit the mesh")
    return Nodal(model, MeshFields(system.fields, system.space, space, times, states))
