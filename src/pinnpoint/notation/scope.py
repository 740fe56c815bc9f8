"""What names mean: a syntax tree to expressions."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

from pinnpoint.errors import suggest
from pinnpoint.notation import calculus, tensors, tree
from pinnpoint.notation.effort import TooLarge
from pinnpoint.notation.functions import BINARY, UNARY, UserFunction
from pinnpoint.notation.passes import find, has_fields
from pinnpoint.notation.syntax import Source, Syntax, parse_expression
from pinnpoint.notation.tensors import Tensor, TensorError, each, tensor
from pinnpoint.notation.tree import Expr

TIME = "t"
HIGHEST_ORDER = 12
_ARGUMENTS = {
    **dict.fromkeys([*UNARY, "grad", "div", "laplace", "dn", "delta", "trace", "transpose"], (1,)),
    **dict.fromkeys(["atan2", "dot", "inner"], (2,)),
    **dict.fromkeys(["min", "max"], tuple(range(2, 17))),
    "where": (3,),
    "diff": (2, 3),
    "integral": (4,),
}
_OPERATORS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "*": tree.multiply,
    "/": Expr.__truediv__,
    "^": tree.power,
}
_ARITHMETIC = ("+", "-", *_OPERATORS)
_OTHER_SPELLINGS = {
    "ln": "log(a)",
    "log10": "log(a)/log(10)",
    "pow": "a^b",
    "sech": "1/cosh(a)",
    "sign": "where(a < 0, -1, 1)",
    "norm": "sqrt(dot(a, a))",
    **dict.fromkeys(["heaviside", "step"], "where(a < 0, 0, 1)"),
}


@dataclass(frozen=True)
class Scope:
    """The names that a problem declares."""

    coordinates: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    constants: Mapping[str, Tensor] = dataclasses.field(default_factory=dict)
    functions: Mapping[str, UserFunction] = dataclasses.field(default_factory=dict)

    @property
    def space(self) -> tuple[str, ...]:
        return tuple(name for name in self.coordinates if name != TIME)

    def slot(self, name: str) -> Expr | None:
        """The field or derivative that a name such as `u` or `u_xxt` spells, if any."""
        if name in self.fields:
            return tree.field(name)
        for field in sorted(self.fields, key=len, reverse=True):
            rest, by = name.removeprefix(f"{field}_"), list[str]()
            if rest == name:
                continue
            while axis := max((c for c in self.coordinates if rest.startswith(c)), key=len, default=""):
                by.append(axis)
                rest = rest.removeprefix(axis)
            if by and not rest:
                return tree.field(field, by)
        return None

    def read(self, source: Source, syntax: Syntax | None = None) -> Tensor:
        """The value of a text, or of one part of its syntax tree."""
        return _Reader(self, source).value(syntax or parse_expression(source))

    def read_number(self, source: Source, syntax: Syntax | None = None) -> float:
        value = self.read(source, syntax)
        if value.ndim or value.item().op != "number":
            column = syntax.start if syntax else None
            source.fail("this must be a plain number, or text over constants.", column)
        return value.item().data


@dataclass(frozen=True)
class _Reader:
    scope: Scope
    source: Source
    dummy: tuple[str, Expr] | None = None  # inside an integral: its variable, and what that stands for

    def fail(self, syntax: Syntax, message: str) -> NoReturn:
        self.source.fail(message, syntax.start)

    def value(self, syntax: Syntax) -> Tensor:
        try:
            result = getattr(self, f"_{syntax.kind}")(syntax)
        except (TensorError, TooLarge) as error:
            self.fail(syntax, str(error))
        for expr in result.flat:
            if not all(math.isfinite(tree.split_factor(part)[0]) for part in tree.summands(expr)):
                self.fail(syntax, "this is not a finite number.")
            if expr.nesting > HIGHEST_ORDER:
                self.fail(syntax, f"derivatives above order {HIGHEST_ORDER} are past the limit.")
        return result

    def scalar(self, syntax: Syntax) -> Expr:
        value = self.value(syntax)
        if value.ndim:
            self.fail(syntax, f"expected a number, but this is {tensors.describe(value)}.")
        return value.item()

    def _number(self, syntax: Syntax) -> Tensor:
        return tensor(tree.number(float(syntax.text)))

    def _negate(self, syntax: Syntax) -> Tensor:
        return each(Expr.__neg__, self.value(syntax.children[0]))

    def _list(self, syntax: Syntax) -> Tensor:
        items = [self.value(child) for child in syntax.children]
        if len({item.shape for item in items}) > 1 or items[0].ndim > 1:
            self.fail(syntax, "a list holds numbers, or vectors of one length.")
        return tensor([item.tolist() for item in items])

    def _name(self, syntax: Syntax) -> Tensor:
        name, scope = syntax.text, self.scope
        if self.dummy and name == self.dummy[0]:
            return tensor(self.dummy[1])
        if name in scope.constants:
            return scope.constants[name]
        if name in scope.coordinates:
            return tensor(tree.coordinate(name))
        if slot := scope.slot(name):
            return tensor(slot)
        if name in ("pi", "π"):
            return tensor(tree.number(math.pi))
        if name == "normal" and scope.space:
            return tensor([tree.normal(axis) for axis in scope.space])
        stem, _, suffix = name.rpartition("_")
        if stem in scope.fields:
            known = ", ".join(scope.coordinates)
            self.fail(syntax, f'"{name}" is not declared, and the coordinates are {known}, not "{suffix}".')
        if stem in scope.constants and suffix in scope.coordinates:
            self.fail(syntax, f'"{name}" is not declared. For a derivative write diff({stem}, {suffix}).')
        declared = [*scope.constants, *scope.coordinates, *scope.fields, "pi"]
        hint = suggest(name, declared)
        if name == "e":
            hint = " For the exponential write exp(...)."
        elif name[-1] in "²³":
            hint = f" Write a power with ^, as in {name[:-1]}^2."
        elif name[0] == "d" and name[1:] in scope.fields:
            hint = f" Write a derivative as {name[1:]}_{scope.coordinates[-1]}."
        self.fail(syntax, f'"{name}" is not declared.{hint}')

    def _chain(self, syntax: Syntax) -> Tensor:
        operators = syntax.text.split()
        if operators and operators[0] not in _ARITHMETIC:
            self.fail(syntax, "a comparison belongs in where(a < b, p, q).")
        result, *others = (self.value(child) for child in syntax.children)
        if operators and operators[0] in "+-":  # all at once, so that a long series takes linear time
            if odd := [other for other in others if other.ndim != result.ndim]:
                raise TensorError(f"cannot add {tensors.describe(result)} and {tensors.describe(odd[0])}.")
            pairs = zip(operators, others, strict=True)
            return each(tree.add, result, *(v if sign == "+" else each(Expr.__neg__, v) for sign, v in pairs))
        for symbol, other in zip(operators, others, strict=True):
            if symbol == "*" and result.ndim and other.ndim:
                raise TensorError("multiply vectors with dot(a, b).")
            if (symbol != "*" and other.ndim > 1) or (symbol == "^" and result.ndim > 1):
                raise TensorError("a matrix has no power or inverse here. Use dot(a, a), or write it out.")
            result = each(_OPERATORS[symbol], result, other)
        return result

    def _truth(self, syntax: Syntax) -> Expr:
        operators = syntax.text.split()
        if syntax.kind != "chain" or (operators and operators[0] in _ARITHMETIC):
            self.fail(syntax, "expected a comparison, such as x < 0.5.")
        if not operators or operators[0] in ("and", "&", "or", "|"):
            join = "or" if {"or", "|"} & set(operators) else "and"
            parts = [self._truth(child) for child in syntax.children]
        else:
            join, sides = "and", [self.scalar(child) for child in syntax.children]
            parts = [
                tree.call(symbol.replace(">", "<"), *((b, a) if ">" in symbol else (a, b)))
                for symbol, a, b in zip(operators, sides, sides[1:], strict=False)
            ]
        return functools.reduce(functools.partial(tree.call, join), parts)

    def _call(self, syntax: Syntax) -> Tensor:
        name, children, space = syntax.text, syntax.children, self.scope.space
        if name in self.scope.functions:
            arguments = [self.scalar(child) for child in children]
            return tensor(tree.node("user", arguments, (self.scope.functions[name], ())))
        if (slot := self.scope.slot(name)) and (self.dummy or name not in _ARGUMENTS):
            return tensor(self._field_at(syntax, slot))
        if name not in _ARGUMENTS:
            if name in self.scope.constants or name in self.scope.coordinates or name == "pi":
                self.fail(syntax, f'"{name}" is not a function. Write a product with "*".')
            hint = suggest(name, [*_ARGUMENTS, *self.scope.functions])
            if spelling := _OTHER_SPELLINGS.get(name.lower()):
                hint = f" Write {spelling}."
            self.fail(syntax, f'"{name}" is not a known function.{hint}')
        if len(children) not in _ARGUMENTS[name]:
            wanted = " or ".join(map(str, _ARGUMENTS[name][:2]))
            self.fail(syntax, f"{name} takes {wanted} argument(s), not {len(children)}.")
        if name == "diff":
            return self._diff(children)
        if name == "integral":
            return self._integral(syntax)
        if name == "where":
            return each(tree.where, tensor(self._truth(children[0])), *map(self.value, children[1:]))
        values = [self.value(child) for child in children]
        gradient_last = children[-1].kind == "call" and children[-1].text == "grad"
        if name == "dot" and gradient_last and [value.ndim for value in values] == [1, 2] and space[1:]:
            self.fail(
                syntax,
                "books differ on dot(a, grad(v)) for a vector v. For the derivative of v along a, write "
                "dot(grad(v), a). For the other meaning, write dot(transpose(grad(v)), a).",
            )
        if name in UNARY:
            return each(functools.partial(tree.call, name), *values)
        if name in BINARY:
            return functools.reduce(functools.partial(each, functools.partial(tree.call, name)), values)
        operators: dict[str, Callable[..., Tensor]] = {
            "grad": lambda a: tensors.grad(a, space),
            "div": lambda a: tensors.div(a, space),
            "laplace": lambda a: tensors.div(tensors.grad(a, space), space),
            "dn": lambda a: tensors.dot(tensors.grad(a, space), tensor(list(map(tree.normal, space)))),
            "delta": lambda a: each(lambda expr: tree.node("delta", (expr,), 0), a),
            "transpose": lambda a: a.T,
            "dot": tensors.dot,
            "inner": tensors.inner,
            "trace": tensors.trace,
        }
        return operators[name](*values)

    def _diff(self, children: Sequence[Syntax]) -> Tensor:
        by = children[1]
        if by.kind != "name" or by.text not in self.scope.coordinates:
            self.fail(by, f"differentiate by a coordinate: {', '.join(self.scope.coordinates)}.")
        order = self.scope.read_number(self.source, children[2]) if len(children) == 3 else 1
        if order not in range(1, HIGHEST_ORDER + 1):
            self.fail(children[2], f"the order must be a whole number from 1 to {HIGHEST_ORDER}.")
        result = self.value(children[0])
        for _ in range(int(order)):
            result = each(lambda expr: tensors.diff(expr, by.text), result)
        return result

    def _integral(self, syntax: Syntax) -> Tensor:
        body, variable, *limits = syntax.children
        if variable.kind != "name":
            self.fail(variable, "expected the name of the variable to integrate over.")
        if self.dummy:
            self.fail(
                syntax, "an integral inside an integral is not supported. Add a field for the inner one."
            )
        dummy = tree.node("dummy", data=variable.text)
        low, high = map(self.scalar, limits)
        if any(limit.has("field", "integral", "delta", "normal") for limit in (low, high)):
            self.fail(limits[0], "the limits of an integral may depend on the coordinates alone.")
        names = self.scope.coordinates
        # Over a coordinate, the integrand is read as usual and then moved whole, so that its fields,
        # its derivatives and the constants that depend on that coordinate all follow.
        meaning = tree.coordinate(variable.text) if variable.text in names else dummy
        integrand = dataclasses.replace(self, dummy=(variable.text, meaning)).value(body)
        if meaning is not dummy:
            if variable.text != TIME and any(expr.has("regional") for expr in integrand.flat):
                self.fail(body, "a per-region constant cannot be integrated across space. Use where(...).")
            self._check_smooth(body, integrand, variable.text)
            moved = [dummy if name == variable.text else tree.coordinate(name) for name in names]
            integrand = each(lambda expr: calculus.move(expr, names, moved), integrand)
        elif any(has_fields(expr) and not expr.has("dummy") for expr in integrand.flat):
            example = ", ".join([variable.text, *names[1:]])
            self.fail(
                body,
                f"this does not depend on {variable.text}. Say where a field is read, "
                f"as in {self.scope.fields[0]}({example}).",
            )
        if any(expr.has("integral", "delta") for expr in integrand.flat):
            self.fail(body, "an integrand cannot hold another integral or a delta.")
        return each(lambda expr: tree.node("integral", (expr, low, high), dummy), integrand)

    def _check_smooth(self, body: Syntax, integrand: Tensor, name: str) -> None:
        """Moving an integrand carries out its derivatives, and a jump's delta would be lost unseen."""
        for expr in find(integrand.flat, "diff"):
            if expr.data == name and calculus.expand(expr.args[0]).has("where"):
                self.fail(body, "an integrand cannot hold the derivative of a where(...).")

    def _field_at(self, syntax: Syntax, slot: Expr) -> Expr:
        names = self.scope.coordinates
        if not self.dummy:
            self.fail(
                syntax,
                f'"{syntax.text}" takes arguments only inside an integral. Write a product with "*", '
                f'or a condition as "{syntax.text} = ... at {names[0]} = ...".',
            )
        misplaced = TIME in names and any(child.text == TIME for child in syntax.children[:-1])
        if len(syntax.children) != len(names) or misplaced:
            self.fail(syntax, f'"{syntax.text}" takes a value for each of {", ".join(names)}, in that order.')
        values = [self.scalar(child) for child in syntax.children]
        if any(value.has("field", "at") for value in values):
            self.fail(syntax, "the place where a field is read cannot depend on a field.")
        return calculus.at(slot, names, values)
