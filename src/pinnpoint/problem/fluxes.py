"""An equation as the divergence of fluxes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pinnpoint.notation import ONE, Expr, expand, field, find, has_fields, slots
from pinnpoint.notation.tree import add, multiply
from pinnpoint.problem.system import System, highest_order


@dataclass(frozen=True)
class FluxTerm:
    """coefficient * diff(quantity, axis)"""

    coefficient: Expr
    quantity: Expr  # may still hold a `diff`
    axis: str


def spatial_order(expr: Expr, space: Sequence[str]) -> int:
    return highest_order(slots(expand(expr)), axes=space)


def divergence_form(written: Expr, space: Sequence[str]) -> tuple[list[FluxTerm], Expr]:
    """The terms that are a multiple of a derivative in space, and the sum of the others.

    A `diff` as the user wrote it is one term. A mixed derivative such as `u_xy` is shared equally.
    """
    terms, rest = list[FluxTerm](), list[Expr]()

    def visit(expr: Expr, coefficient: Expr) -> None:
        if expr.op == "add":
            for part in expr.args:
                visit(part, coefficient)
        elif expr.op == "diff" and (has_fields(expr) or _steps(expr, space)):
            if expr.data in space:
                terms.append(FluxTerm(coefficient, expr.args[0], expr.data))
            else:
                visit(expand(expr), coefficient)
        elif expr.op == "field" and (axes := [axis for axis in space if axis in expr.data[1]]):
            for axis in axes:
                by = list(expr.data[1])
                by.remove(axis)
                terms.append(FluxTerm(coefficient / len(axes), field(expr.data[0], by), axis))
        elif expr.op == "multiply" and (spatial_order(expr, space) or _steps(expr, space)):
            lead = max(expr.args, key=lambda a: (spatial_order(a, space), _steps(a, space), a.op != "power"))
            visit(lead, multiply(coefficient, *(part for part in expr.args if part is not lead)))
        else:
            rest.append(coefficient * expr)

    visit(written, ONE)
    return terms, add(*rest)


def _steps(expr: Expr, space: Sequence[str]) -> bool:
    """Whether it holds a derivative in space of something that differs between pieces."""
    return any(part.data in space and part.has("select", "regional") for part in find(expr, "diff"))


def may_jump(system: System, expr: Expr, level: int) -> bool:
    """Whether it reads a slot that could jump, were it not for the `level`-th condition at a joint."""
    return any(
        highest_order([slot], axes=system.space) >= system.order(slot.data[0], system.space) - level
        for slot in slots(expand(expr))
    )


def flux_terms(system: System, written: Expr, level: int) -> list[FluxTerm]:
    """The terms whose quantity could jump, were it not for the `level`-th condition at a joint."""
    return [
        term
        for term in divergence_form(written, system.space)[0]
        if term.quantity.has("select", "regional") or may_jump(system, term.quantity, level)
    ]
