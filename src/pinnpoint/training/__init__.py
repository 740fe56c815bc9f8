"""Training: scales, sampling, stages, windows and the verdict."""

from pinnpoint.training.solve import solve

__all__ = ["solve"]
