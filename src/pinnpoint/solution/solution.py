"""`Solution`: the trained fields behind a guard, with the verdict on them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from pinnpoint.notation import Expr
from pinnpoint.problem import Problem, Settings, Timeline, Window, evaluate
from pinnpoint.problem.problem import Functions
from pinnpoint.solution import storage
from pinnpoint.solution.queries import locate, query_points
from pinnpoint.solution.report import Report

Outside = Literal["raise", "nan"]


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    problem: Problem
    windows: tuple[Window, ...]
    report: Report
    settings: Settings
    # The estimated error (exact minus predicted) at a sample of points; empty if there is no estimate.
    error_points: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))  # (n, coordinates)
    error_values: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))  # (n, fields)

    def predict(
        self, points: Any = None, /, *, outside: Outside = "raise", **coordinates: Any
    ) -> dict[str, np.ndarray]:
        """Each field at the given coordinates, which broadcast together.

        Instead of keywords, `points` may be a mapping or a DataFrame with the coordinates as columns, or
        an array whose last axis lists them in order. A point outside the domain raises DomainViolation,
        or with `outside="nan"` gives NaN.
        """
        fields = self.problem.fields
        roots = [self.problem.expression(name).item() for name in fields]
        values = self._values(roots, points, coordinates, outside)
        return {name: values[index, ...] for index, name in enumerate(fields)}

    def evaluate(
        self, text: str, points: Any = None, /, *, outside: Outside = "raise", **coordinates: Any
    ) -> np.ndarray:
        """Any expression of the fields, their derivatives and the constants, at points as for `predict`.

        The components of a vector or a matrix are the last axes of the result.
        """
        value = self.problem.expression(text)
        values = self._values(list(value.flat), points, coordinates, outside)
        return np.moveaxis(values, 0, -1).reshape(values.shape[1:] + value.shape)

    def _values(
        self, roots: Sequence[Expr], points: Any, named: Mapping[str, Any], outside: Outside
    ) -> np.ndarray:
        flat, shape = query_points(self.problem.coordinates, points, named)
        sites, inside = locate(self.problem, flat, outside)
        values = np.full((len(roots), len(flat)), np.nan)
        values[:, inside] = evaluate(self.problem.system, roots, sites, Timeline(self.windows))
        return values.reshape(len(roots), *shape)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained file. An existing file is replaced only by a complete new one."""
        storage.write(Path(path), **vars(self))

    def __repr__(self) -> str:
        return f"<Solution for {', '.join(self.problem.fields)}; {self.report.headline}>"


def load(path: str | os.PathLike[str], functions: Functions | None = None) -> Solution:
    """Read a model file. Code is never stored, so pass the problem's own `functions` again."""
    return Solution(**storage.read(Path(path), functions))
