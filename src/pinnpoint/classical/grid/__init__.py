"""The classical solver for boxes: tensor-product splines in space, and Radau steps in time."""

from pinnpoint.classical.grid.estimator import GridEstimator
from pinnpoint.classical.grid.solver import solve_on_grid

__all__ = ["GridEstimator", "solve_on_grid"]
