"""A user's own weak form, restated as equations and natural conditions.

`A*v + dot(B, grad(v)) = 0` for every test function v says `A - div(B) = 0` inside, and
`dot(B, normal) + boundary terms = 0` wherever the field's value is not given. The divergence is
kept as written, so Galerkin's method assembles exactly the integrals that the user wrote.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from pinnpoint.errors import ProblemError, suggest
from pinnpoint.notation import (
    TIME,
    ZERO,
    Expr,
    Scope,
    Source,
    expand,
    field,
    find,
    normal,
    partial,
    slots,
    substitute,
)
from pinnpoint.notation.syntax import parse_statement
from pinnpoint.notation.tree import add, node
from pinnpoint.problem.conditions import Stated, state_conditions
from pinnpoint.problem.equations import difference, expanded
from pinnpoint.problem.system import Condition, Equation, System, all_slots


def read_weak_form(
    scope: Scope, fields: tuple[str, ...], tests: Mapping[str, str], sources: dict[str, Source]
) -> tuple[list[Equation], list[Stated]]:
    """An equation for each field, and the form's boundary terms."""
    for test, name in tests.items():
        if name not in fields:
            raise ProblemError(f'tests.{test}: "{name}" is not a field.{suggest(name, fields)}')
    if sorted(tests.values()) != sorted(fields):
        raise ProblemError('tests: give each field one test function, as in { v = "u" }.')
    inside = {name: source for name, source in sources.items() if not parse_statement(source).place}
    on_boundary = state_conditions(scope, {n: s for n, s in sources.items() if n not in inside})
    written = [(s, e) for s in inside.values() for e in difference(scope, s, parse_statement(s)).flat]
    for source, form in written:
        if any(expr.has("where", "regional", "delta") for expr in find(form, "diff")):
            source.fail(
                "a weak form cannot differentiate what jumps. Move the derivative onto the test function."
            )
        if form.has("normal") or any(_holds(expr, tests) for expr in find(form, "integral")):
            source.fail(
                'a normal belongs in a term "on" the boundary, and a test function outside integral(...).'
            )
    forms = [(source, expanded(source, form)) for source, form in written]
    for source, form in [*forms, *((one.source, one.residual) for one in on_boundary)]:
        tested = [slot for slot in slots(form) if slot.data[0] in tests]
        linear = all(set(slots(partial(form, slot))).isdisjoint(tested) for slot in tested)
        if not linear or substitute(form, dict.fromkeys(tested, ZERO)) is not ZERO:
            source.fail(f"every term must hold exactly one test function ({', '.join(tests)}).")
        allowed = [(), *((axis,) for axis in scope.space if source in inside.values())]
        if any(slot.data[1] not in allowed for slot in tested):
            source.fail("a test function may appear as its value, or inside the domain as its gradient.")
    whole = add(*(form for _, form in forms))
    equations = []
    for name in fields:
        test = next(test for test in tests if tests[test] == name)
        source_term = partial(whole, field(test))
        fluxes = {axis: partial(whole, field(test, [axis])) for axis in scope.space}
        divergence = add(*(node("diff", (flux,), axis) for axis, flux in fluxes.items() if flux is not ZERO))
        text = "; ".join(s.text for s, form in forms if any(slot.data[0] == test for slot in slots(form)))
        if not text:
            raise ProblemError(f'tests: "{test}" appears in no equation.')
        equations.append(Equation(f"tested by {test}", text, source_term - divergence))
    return equations, on_boundary


def _holds(root: Expr, names: Mapping[str, str]) -> bool:
    return any(slot.data[0] in names for slot in all_slots([root]))


def natural_conditions(
    system: System, tests: Mapping[str, str], boundary_terms: tuple[Condition, ...]
) -> tuple[Condition, ...]:
    """On each patch where a field's value is free, its flux balances the form's boundary terms."""
    if any(term.kind != "boundary" for term in boundary_terms):
        raise ProblemError("equations: a term of a weak form holds inside the domain, or on its boundary.")
    closed = [system.space.index(name) for name in (*system.periodic, TIME) if name in system.space]
    conditions: dict[tuple[str, Expr], Condition] = {}
    for name, equation in zip(system.fields, system.equations, strict=True):
        test = field(next(test for test in tests if tests[test] == name))
        flux = add(*(normal(expr.data) * expand(expr.args[0]) for expr in find(equation.written, "diff")))
        given = [c.patches for c in system.conditions if c.explicit and c.explicit[0] is field(name)]
        for index, patch in enumerate(system.geometry.patches):
            if flux is ZERO or any(index in p for p in given) or (patch.plane and patch.plane[0] in closed):
                continue
            residual = flux + add(*(partial(t.residual, test) for t in boundary_terms if index in t.patches))
            label = f"natural {name} {len(conditions) + 1}"
            known = conditions.get(
                (name, residual), Condition(label, f"{residual!r} = 0", residual, "boundary")
            )
            conditions[name, residual] = dataclasses.replace(known, patches=known.patches | {index})
    return tuple(conditions.values())
