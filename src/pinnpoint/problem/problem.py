"""`Problem`: what the user states, validated once and never changed."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from pinnpoint import geometry as shapes
from pinnpoint.errors import DomainViolation, ProblemError
from pinnpoint.geometry import Geometry
from pinnpoint.notation import TIME, Expr, Source
from pinnpoint.notation.effort import bounded
from pinnpoint.notation.tensors import Tensor, each
from pinnpoint.problem.declarations import Declarations, declare
from pinnpoint.problem.settings import Settings
from pinnpoint.problem.spec import Spec, make_spec, read_tables
from pinnpoint.problem.standard import Standard, standardise
from pinnpoint.problem.system import System, all_slots

Functions = Mapping[str, Callable[..., Any]]


class Problem:
    """Differential equations with their conditions and domain, written as on paper.

    The arguments are the keys and tables of a problem file; docs/problems.md describes them.
    `functions` gives JAX-traceable functions that the text may call by name.
    """

    __slots__ = ("_declared", "_settings", "_spec", "_standard")
    _spec: Spec
    _settings: Settings
    _declared: Declarations
    _standard: Standard

    def __init__(
        self,
        *,
        fields: Sequence[str],
        equations: Sequence[str] | Mapping[str, str],
        domain: Mapping[str, Any],
        conditions: Sequence[str] | Mapping[str, str] = (),
        functions: Functions | None = None,
        **tables: Mapping[str, Any],
    ) -> None:
        """`tables` may be `constants`, `shapes`, `tests` and `solver`."""
        given = {"fields": fields, "equations": equations, "domain": domain, "conditions": conditions}
        self._build(given | {name: table for name, table in tables.items() if table is not None}, functions)

    def _build(
        self,
        tables: Mapping[str, Any],
        functions: Functions | None,
        folder: Path = Path(),
        geometry: Geometry | None = None,
    ) -> None:
        self._spec = make_spec(tables)
        self._settings = self._spec.settings()
        if not isinstance(functions, Mapping | None):
            raise ProblemError('functions must give each function a name, as in {"f": f}.')
        try:
            with bounded():
                self._declared = declare(self._spec, functions or {}, folder, geometry)
                self._standard = standardise(self._spec, self._declared)
        except DomainViolation as error:
            raise ProblemError(str(error)) from None

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], functions: Functions | None = None) -> Problem:
        """Read a TOML problem file. Paths in it are relative to its folder."""
        if not isinstance(path, str | os.PathLike):
            raise ProblemError(f"give the path of a problem file, not {type(path).__name__}.")
        problem = cls.__new__(cls)
        try:
            problem._build(read_tables(Path(path)), functions, Path(path).parent)
        except ProblemError as error:
            raise type(error)(f"{os.fspath(path)}: {error}") from None
        return problem

    @classmethod
    def from_saved(
        cls, tables: Mapping[str, Any], arrays: Mapping[str, np.ndarray], functions: Functions | None
    ) -> Problem:
        """The inverse of `to_dict` and `to_arrays`. No file is read."""
        problem = cls.__new__(cls)
        geometry = shapes.from_arrays(arrays) if "mesh" in tables["domain"] else None
        problem._build(tables, functions, geometry=geometry)
        return problem

    def to_dict(self) -> dict[str, Any]:
        """The problem as stated, in the shape of its file."""
        return msgspec.to_builtins(self._spec)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The mesh, if the domain came from a file."""
        return shapes.to_arrays(self._declared.geometry) if "mesh" in self._spec.domain else {}

    @property
    def fields(self) -> tuple[str, ...]:
        return self.system.fields

    @property
    def coordinates(self) -> tuple[str, ...]:
        """The space coordinates in the order given, then `t`."""
        return self.system.coordinates

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        return dict(zip(self.coordinates, map(tuple, self.system.bounds.T.tolist()), strict=True))

    @property
    def transient(self) -> bool:
        return TIME in self.coordinates

    @property
    def settings(self) -> Settings:
        """The `[solver]` table, with defaults for what it leaves out."""
        return self._settings

    @property
    def declared(self) -> Declarations:
        return self._declared

    @property
    def standard(self) -> Standard:
        return self._standard

    @property
    def system(self) -> System:
        return self._standard.system

    def expression(self, text: str) -> Tensor:
        """Any text in the problem's names, as expanded trees over the standard form's fields."""
        if not isinstance(text, str):
            raise ProblemError(f'the expression must be text, such as "{self.fields[0]}^2".')
        source = Source("the expression", text)

        def translated(expr: Expr) -> Expr:
            tested = self._spec.tests.keys() & {slot.data[0] for slot in all_slots([expr])}
            if expr.has("delta", "normal") or tested:
                source.fail("a delta, a normal or a test function has no value at a point.")
            return self._standard.translate(expr)

        with bounded():
            return each(translated, self._declared.scope.read(source))

    def same_as(self, other: Problem) -> bool:
        """Whether both state the same equations on the same domain. Settings may differ."""

        def essence(problem: Problem) -> tuple:
            system, tables = problem.system, problem.to_dict()
            return (
                system.fields,
                system.coordinates,
                system.periodic,
                system.bounds.tolist(),
                [equation.residual for equation in system.equations],
                [(c.residual, c.kind, c.patches, c.fixed) for c in system.conditions],
                [(joint.quantity, joint.load) for joint in system.joints],
                problem.standard.offsets,
                system.geometry.pieces,
                system.geometry.patches,
                (tables["domain"].get("shape"), tables.get("shapes")),
                {name: array.tobytes() for name, array in problem.to_arrays().items()},
            )

        return essence(self) == essence(other)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Problem) and self.same_as(other) and self.settings == other.settings

    def __hash__(self) -> int:
        return hash(tuple(equation.residual for equation in self.system.equations))

    def __repr__(self) -> str:
        return f"Problem({', '.join(f'{key}={value!r}' for key, value in self.to_dict().items())})"
