"""A mesh for viewing: fine wherever straight lines between its nodes would misdraw the fields."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pinnpoint.errors import ProblemError
from pinnpoint.geometry import Box, Geometry, Mesh, refine
from pinnpoint.notation import Expr
from pinnpoint.problem import Sites, Timeline, evaluate
from pinnpoint.solution import Solution

_CELLS_ALONG = {1: 256, 2: 48, 3: 12}  # the longest side of a box, to begin with
_FEWEST_CELLS = 1500
_MOST_CELLS, _MOST_CELLS_IN_TIME = 300_000, 50_000  # every file of a series repeats the mesh
_MISDRAWN = 5e-3  # of a field's standard deviation: less than one shade of a colour map
_MOST_ROUNDS = 8  # refinement towards a singular point never ends by itself
_PROBED_TIMES = 6


def read_at(
    solution: Solution, roots: Sequence[Expr], points: np.ndarray, piece: np.ndarray, time: float | None
) -> np.ndarray:
    """(roots, n) at points of a mesh, with no guard: a flat cell may reach past a curved boundary."""
    problem = solution.problem
    points = points if time is None else np.column_stack([points, np.full(len(points), time)])
    return evaluate(
        problem.system, roots, Sites(problem.standard.clock(points), piece), Timeline(solution.windows)
    )


def node_pieces(mesh: Mesh) -> np.ndarray:
    piece = np.zeros(len(mesh.points), dtype=int)
    piece[mesh.cells] = mesh.piece[:, None]
    return piece


def viewing_mesh(solution: Solution, size: float | None, times: Sequence[float | None]) -> Mesh:
    """With no space coordinates, the mesh lies along time."""
    system = solution.problem.system
    if len(system.space) not in (0, *_CELLS_ALONG):
        raise ProblemError(
            f"a VTU file holds at most 3 space coordinates, not {len(system.space)}. Use csv or npz."
        )
    geometry = system.geometry if system.space else Box(*system.bounds)
    if size is not None:
        return geometry.mesh(size)
    mesh, growth = _first_mesh(geometry), 2**geometry.dimension
    most = _MOST_CELLS if len(times) == 1 else _MOST_CELLS_IN_TIME
    probed = [times[index] for index in sorted(set(np.linspace(0, len(times) - 1, _PROBED_TIMES, dtype=int)))]
    for _ in range(_MOST_ROUNDS):
        # Keeping the mesh conforming divides about as many cells again as are marked.
        if (affordable := (most - len(mesh.cells)) // (2 * growth)) < len(mesh.cells) // 50 + 1:
            break
        misfit = np.max([_misfit(solution, mesh, time) for time in probed], axis=0)
        worst = np.argsort(-misfit)[: min(affordable, int((misfit > _MISDRAWN).sum()))]
        if not len(worst):
            break
        mesh = refine(geometry, mesh, worst)
    return mesh


def _first_mesh(geometry: Geometry) -> Mesh:
    longest = float(np.ptp(geometry.bounds, axis=0).max())
    mesh = geometry.mesh(longest / _CELLS_ALONG[geometry.dimension] if isinstance(geometry, Box) else None)
    while geometry.dimension > 1 and len(mesh.cells) < _FEWEST_CELLS:
        mesh = refine(geometry, mesh)
    return mesh


def _misfit(solution: Solution, mesh: Mesh, time: float | None) -> np.ndarray:
    """For each cell, how far the worst field at its centre is from the mean at its corners."""
    fields = solution.problem.fields
    roots = [solution.problem.expression(name).item() for name in fields]
    spreads = np.array([solution.report.scales[name]["spread"] or np.inf for name in fields])
    corners = read_at(solution, roots, mesh.points, node_pieces(mesh), time)[:, mesh.cells]
    centres = read_at(solution, roots, mesh.points[mesh.cells].mean(axis=1), mesh.piece, time)
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.abs(centres - corners.mean(axis=2)) / spreads[:, None]).max(axis=0)
