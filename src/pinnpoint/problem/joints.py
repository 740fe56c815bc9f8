"""What must hold where pieces meet: continuity, and the balance of fluxes and point loads."""

from __future__ import annotations

from collections.abc import Sequence

from pinnpoint.notation import (
    ZERO,
    Expr,
    coordinates_in,
    derivative,
    expand,
    field,
    has_fields,
    normal,
    slots,
)
from pinnpoint.notation.tree import add, factors, multiply
from pinnpoint.problem.continuity import Joints
from pinnpoint.problem.deltas import Spike, load
from pinnpoint.problem.fluxes import FluxTerm, divergence_form, flux_terms, may_jump, spatial_order
from pinnpoint.problem.system import Equation, Joint, System


def derive_joints(system: System, loads: Sequence[Spike]) -> tuple[Joint, ...]:
    """Continuity of each field, and of each equation's flux but for the loads."""
    space, probe = system.space, Joints(system)
    joints = [Joint(f"joint {name}", field(name)) for name in system.fields if system.order(name, space) > 1]
    for index, equation in enumerate(system.equations):
        own = [spike for spike in loads if spike.equation == index]
        force, moment = (add(*(load(system, s) for s in own if s.order == order)) for order in (0, 1))
        terms = flux_terms(system, equation.written, 1)
        _check_flux(system, probe, equation, terms, own)
        if terms:
            flux = add(*(term.coefficient * normal(term.axis) * term.quantity for term in terms))
            joints.append(Joint(f"joint flux of {equation.name}", expand(flux), force, index))
        if moment is not ZERO:
            _check_moment(system, equation, terms)
        for level, quantity in enumerate(_between(system, probe, equation, terms), 2):
            couple = normal(space[0]) * moment if level == 2 else ZERO
            joints.append(Joint(f"joint {level} of {equation.name}", expand(quantity), couple))
    return tuple(joints)


def _check_flux(
    system: System, probe: Joints, equation: Equation, terms: list[FluxTerm], loads: list[Spike]
) -> None:
    every, rest = divergence_form(equation.written, system.space)
    order, steps = (
        spatial_order(equation.written, system.space),
        [t for t in terms if not has_fields(t.quantity)],
    )
    carried = {term.axis for term in terms if has_fields(term.quantity)}
    driven = {term.axis for term in steps} | {axis for spike in loads for axis in spike.position}
    if driven - carried or spatial_order(rest, system.space) >= max(order, 2):
        equation.fail(
            "cannot tell which flux crosses the jump or carries the delta. "
            "Write the highest derivative as div(...) or diff(..., x)."
        )
    probe.check_unseen(equation, [rest, *(term.coefficient for term in every)])
    # A delta times something that jumps at the same place has no one meaning.
    weights = [(spike.strength, axis) for spike in loads for axis in spike.position]
    weights += [(term.coefficient, term.axis) for term in steps]
    unsure = [term.coefficient for term in terms if driven] + [weight for weight, _ in weights]
    if any(may_jump(system, expr, 1) for expr in unsure):
        equation.fail(
            "a delta, or the flux that carries it, is multiplied by a field or a slope that jumps there. "
            "Write the flux inside diff(..., x), as in diff(u^2/2, x)."
        )
    if any(probe.jumps(term.coefficient, term.axis) for term in steps) or any(
        probe.jumps(load(system, spike), axis) for spike in loads for axis in spike.position
    ):
        equation.fail(
            "a delta lies where a coefficient jumps, so its strength has two values. "
            "Write the highest derivative as div(...), with the coefficient inside."
        )


def _check_moment(system: System, equation: Equation, terms: list[FluxTerm]) -> None:
    """The derivative of a delta makes the moment jump, and nothing else may notice that."""
    order, rest = (
        spatial_order(equation.written, system.space),
        divergence_form(equation.written, system.space)[1],
    )
    varies = any(
        t.coefficient.has("field", "select") or system.space[0] in coordinates_in(t.coefficient)
        for t in terms
    )
    others = flux_terms(system, equation.written, 2) != terms or may_jump(system, rest, 1)
    if order != 4 or len(system.space) > 1 or len(system.fields) > 1 or varies or others:
        equation.fail(
            "the derivative of a delta is supported as a moment on a beam: one field along one coordinate, "
            "with the term diff(EI*w_xx, x, 2) and no third derivative."
        )


def _between(system: System, probe: Joints, equation: Equation, terms: list[FluxTerm]) -> list[Expr]:
    """Above second order, what else is continuous: for a beam, the moment and the slope."""
    found: list[Expr] = []
    order = spatial_order(equation.written, system.space)
    if order > 2 and len(system.space) == 1:
        for level in range(2, order):
            whole = add(*(term.coefficient * term.quantity for term in terms))
            every, rest = divergence_form(whole, system.space)
            probe.check_unseen(equation, [rest, *(term.coefficient for term in every)])
            if not (terms := flux_terms(system, whole, level)):
                break
            lead = multiply(*(part for part in factors(terms[0].coefficient) if part.has("select")))
            terms = [FluxTerm(term.coefficient / lead, term.quantity, term.axis) for term in terms]
            found.append(add(*(term.coefficient * term.quantity for term in terms)))
    elif order > 2 and terms:
        if any((term.coefficient * term.quantity).has("select") for term in terms):
            equation.fail(
                "a coefficient that jumps is supported above second order only along one coordinate. "
                "Write the equation as a system of second-order ones."
            )
        top = max(slots([expand(term.quantity) for term in terms]), key=lambda slot: len(slot.data[1]))
        quantity = field(top.data[0])
        for _ in range(2, order):
            quantity = add(*(normal(axis) * derivative(quantity, [axis]) for axis in system.space))
            found.append(quantity)
    probe.check_unseen(equation, [term.quantity for term in terms])
    return found
