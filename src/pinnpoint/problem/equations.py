"""Reading the equations."""

from __future__ import annotations

from pinnpoint.errors import ProblemError
from pinnpoint.notation import ZERO, Expr, Scope, Source, expand, has_fields
from pinnpoint.notation.syntax import Statement, Syntax, parse_statement
from pinnpoint.notation.tensors import Tensor, TensorError, each
from pinnpoint.notation.tree import add, split_factor, summands
from pinnpoint.problem.system import Equation, all_slots


def difference(scope: Scope, source: Source, statement: Statement) -> Tensor:
    """Left side minus right side. A vector may equal a number, which then holds for each component."""
    try:
        return each(_subtract, scope.read(source, statement.left), scope.read(source, statement.right))
    except TensorError as error:
        source.fail(str(error).replace("combine", "equate"))


def _subtract(left: Expr, right: Expr) -> Expr:
    """A term on both sides cancels, or it would count towards the order and say nothing."""
    shared = {split_factor(term)[1] for term in summands(left) if has_fields(term)}
    if shared.isdisjoint(split_factor(term)[1] for term in summands(right)):
        return left - right
    return add(left, *(-term for term in summands(right)))


def components(name: str, value: Tensor) -> list[tuple[str, Expr]]:
    return [(f"{name}[{i}]" if value.ndim else name, expr) for i, expr in enumerate(value.flat)]


def expanded(source: Source, expr: Expr) -> Expr:
    try:
        return expand(expr)
    except ProblemError as error:
        source.fail(str(error))


def read_equations(scope: Scope, sources: dict[str, Source]) -> list[Equation]:
    equations = []
    for name, source in sources.items():
        statement = parse_statement(source)
        if statement.place:
            source.fail("an equation holds everywhere. Move this one to the conditions.")
        written = difference(scope, source, statement)
        terms = [
            (source.text[part.start : part.end], value)
            for side in (statement.left, statement.right)
            for part in _additive_parts(side)
            if (value := scope.read(source, part)).shape in ((), written.shape)
        ]
        for index, (label, expr) in enumerate(components(name, written)):
            if not has_fields(expanded(source, expr)):
                source.fail("no field is left in this equation.")
            if expr.has("normal"):
                source.fail("normal and dn(...) have a meaning only in a boundary condition.")
            own = [(text, expand(value.flat[index if value.ndim else 0])) for text, value in terms]
            shown = tuple((text, term) for text, term in own if term is not ZERO and not term.has("delta"))
            equations.append(Equation(label, source.text, expr, shown))
    return equations


def _additive_parts(side: Syntax | None) -> tuple[Syntax, ...]:
    if side is None:
        return ()
    return side.children if side.kind == "chain" and side.text[:1] in ("+", "-") else (side,)


def check_one_per_field(fields: tuple[str, ...], equations: list[Equation]) -> None:
    used = {slot.data[0] for slot in all_slots([equation.residual for equation in equations])}
    if unused := [name for name in fields if name not in used]:
        raise ProblemError(f'fields: "{unused[0]}" appears in no equation, so nothing determines it.')
    if len(equations) != len(fields):
        kind = "under" if len(equations) < len(fields) else "over"
        raise ProblemError(
            f"equations: {len(equations)} equation(s) for {len(fields)} field(s) leave the problem "
            f"{kind}-determined. Give one for each field."
        )
