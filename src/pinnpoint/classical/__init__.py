"""Grid and finite-element solvers: the classical solution, and the error of a network."""

from __future__ import annotations

import math

from pinnpoint.classical.results import ClassicalSolution
from pinnpoint.errors import ClassicalFailure, ProblemError
from pinnpoint.geometry import Box
from pinnpoint.problem import System

MOST_AXES = 3  # of space, for a grid or a mesh


def solve_classically(system: System, tol: float, deadline: float = math.inf) -> ClassicalSolution:
    """On a grid for a box, and on a mesh otherwise. `deadline` is on `time.perf_counter`'s clock.

    The result's own `error` says whether `tol` was reached. Raises ClassicalFailure if there is none.
    """
    if len(system.space) > MOST_AXES:
        raise ClassicalFailure(f"no grid or mesh can cover {len(system.space)} space coordinates.")
    if isinstance(system.geometry, Box):
        from pinnpoint.classical.grid import solve_on_grid

        return solve_on_grid(system, tol, deadline)
    from pinnpoint.classical.fem import solve_on_mesh

    try:
        return solve_on_mesh(system, tol, deadline)
    except ProblemError as error:  # the equations have no weak form
        raise ClassicalFailure(str(error)) from None
