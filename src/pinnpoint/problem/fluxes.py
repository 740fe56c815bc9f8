"""An equation as the divergence of fluxes, and from those what must hold where pieces meet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pinnpoint.errors import ProblemError
from pinnpoint.notation import ONE, ZERO, Expr, derivative, expand, field, has_fields, normal, slots
from pinnpoint.notation.tree import add, factors, multiply
from pinnpoint.problem.system import Joint, System, highest_order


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
        elif expr.op == "diff" and has_fields(expr):
            if expr.data in space:
                terms.append(FluxTerm(coefficient, expr.args[0], expr.data))
            else:
                visit(expand(expr), coefficient)
        elif expr.op == "field" and (axes := [axis for axis in space if axis in expr.data[1]]):
            for axis in axes:
                by = list(expr.data[1])
                by.remove(axis)
                terms.append(FluxTerm(coefficient / len(axes), field(expr.data[0], by), axis))
        elif expr.op == "multiply" and spatial_order(expr, space):
            lead = max(expr.args, key=lambda part: (spatial_order(part, space), part.op != "power"))
            visit(lead, multiply(coefficient, *(part for part in expr.args if part is not lead)))
        else:
            rest.append(coefficient * expr)

    visit(written, ONE)
    return terms, add(*rest)


def jumping_factor(coefficient: Expr) -> Expr:
    return multiply(*(part for part in factors(coefficient) if part.has("select")))


def flux_terms(system: System, written: Expr, level: int) -> list[FluxTerm]:
    """The terms whose quantity could jump, were it not for the `level`-th condition at a joint."""

    def can_jump(quantity: Expr) -> bool:
        return quantity.has("select") or any(
            highest_order([slot], axes=system.space) >= system.order(slot.data[0], system.space) - level
            for slot in slots(expand(quantity))
        )

    return [term for term in divergence_form(written, system.space)[0] if can_jump(term.quantity)]


def derive_joints(system: System, loads: Sequence[Expr]) -> tuple[Joint, ...]:
    """Continuity of each field and of each equation's flux; `loads` has the deltas of each equation."""
    space = system.space
    joints = [Joint(f"joint {name}", field(name)) for name in system.fields if system.order(name, space) > 1]
    for index, (equation, load) in enumerate(zip(system.equations, loads, strict=True)):
        order, terms = spatial_order(equation.written, space), flux_terms(system, equation.written, 1)
        hidden = spatial_order(divergence_form(equation.written, space)[1], space)
        if (load is not ZERO and not terms) or hidden >= max(order, 2):
            raise ProblemError(
                f"{equation.name}: cannot tell which flux crosses the jump or carries the delta. "
                "Write the highest derivative as div(...) or diff(..., x)."
            )
        if terms:
            flux = add(*(term.coefficient * normal(term.axis) * term.quantity for term in terms))
            joints.append(Joint(f"joint flux of {equation.name}", expand(flux), load, index))
        for level, quantity in enumerate(_between(system, equation.name, terms, order), 2):
            joints.append(Joint(f"joint {level} of {equation.name}", expand(quantity)))
    return tuple(joints)


def _between(system: System, name: str, terms: list[FluxTerm], order: int) -> list[Expr]:
    """Above second order, what else is continuous: for a beam, the moment and the slope."""
    found: list[Expr] = []
    if order <= 2:
        return found
    if len(system.space) == 1:
        for level in range(2, order):
            terms = flux_terms(system, add(*(term.coefficient * term.quantity for term in terms)), level)
            if not terms:
                break
            lead = jumping_factor(terms[0].coefficient)
            terms = [FluxTerm(term.coefficient / lead, term.quantity, term.axis) for term in terms]
            found.append(add(*(term.coefficient * term.quantity for term in terms)))
        return found
    if any((term.coefficient * term.quantity).has("select") for term in terms):
        raise ProblemError(
            f"{name}: a coefficient that jumps is supported above second order only along one coordinate. "
            "Write the equation as a system of second-order ones."
        )
    lead = max(slots([expand(term.quantity) for term in terms]), key=lambda slot: len(slot.data[1]))
    quantity = field(lead.data[0])
    for _ in range(2, order):
        quantity = add(*(normal(axis) * derivative(quantity, [axis]) for axis in system.space))
        found.append(quantity)
    return found
