"""Text to a syntax tree that remembers columns. Names mean nothing yet, and nothing is executed."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NoReturn, TypeVar

from pinnpoint.errors import ProblemError
from pinnpoint.notation.functions import UNARY

LONGEST_TEXT = 20_000
DEEPEST_NESTING = 60
RESERVED = frozenset(["pi", "normal", "at", "on", "boundary", "elsewhere", "periodic"])
NAME = re.compile(r"[^\W\d]\w*")
_TOKEN = re.compile(
    r"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<name>[^\W\d]\w*)|(?P<quoted>"[^"]*"|'[^']*')|(?P<symbol>\*\*|<=|>=|==|\S))""",
    re.VERBOSE,
)
# What a word processor makes of an operator; one character for one, so that columns hold.
_TYPESET = str.maketrans("−–×·⋅∗÷“”‘’", "--****/\"\"''")
_SPELLINGS = {"≤": "<=", "≥": ">="}
T = TypeVar("T")


@dataclass(frozen=True)
class Source:
    """A piece of the user's text, and the name of the place where they wrote it."""

    label: str
    text: str

    def fail(self, message: str, column: int | None = None) -> NoReturn:
        if column is None:
            raise ProblemError(f'{self.label}, "{self.text[:200]}": {message}')
        start = max(0, column - 60)
        shown = re.sub(r"\s", " ", self.text[start : column + 60])
        pointer = " " * (column - start) + "^"
        raise ProblemError(f"{self.label}, column {column + 1}: {message}\n  {shown}\n  {pointer}")


@dataclass(frozen=True)
class Syntax:
    """A `chain` joins its children with the operators in `text`, separated by spaces."""

    kind: Literal["number", "name", "call", "list", "negate", "chain"]
    text: str
    start: int
    end: int
    children: tuple[Syntax, ...] = ()


@dataclass(frozen=True)
class Statement:
    """`left = right`, then where it holds."""

    left: Syntax | None  # None for `periodic in ...`
    right: Syntax | None
    place: Literal["", "at", "on", "elsewhere", "periodic"] = ""
    names: tuple[Syntax, ...] = ()  # boundary names, or the coordinates after `at` or `periodic in`
    values: tuple[Syntax, ...] = ()  # after `at`


_LEVELS = (("or", "|"), ("and", "&"), ("<", "<=", ">", ">=", *_SPELLINGS), ("+", "-"), ("*", "/"))
_SUMS = 3  # the first level that holds no comparison


class _Parser:
    def __init__(self, source: Source) -> None:
        if len(source.text) > LONGEST_TEXT:
            raise ProblemError(f"{source.label} is longer than the limit of {LONGEST_TEXT:,} characters.")
        self.source, self.position, self.depth = source, 0, 0
        text = source.text.translate(_TYPESET).rstrip()
        found = [(m.lastgroup or "", m) for m in _TOKEN.finditer(text)]
        self.tokens = [(kind, m[kind], m.start(kind)) for kind, m in found] + [("end", "", len(text))]

    @property
    def ahead(self) -> str:
        return self.tokens[self.position][1]

    @property
    def behind(self) -> int:
        """The column just after the last token taken."""
        _, text, start = self.tokens[self.position - 1]
        return start + len(text)

    def take(self, *texts: str) -> bool:
        self.position += (found := self.ahead in texts)
        return found

    def expect(self, text: str) -> None:
        if not self.take(text):
            self.unexpected(f'"{text}"' if text else "the end")

    def unexpected(self, wanted: str) -> NoReturn:
        kind, text, start = self.tokens[self.position]
        message = f"expected {wanted}, but " + (f'found "{text[:40]}".' if text else "the text ends.")
        before = self.tokens[self.position - 1] if self.position else ("", "", 0)
        after_value = before[0] in ("number", "name") or before[1] == ")"
        if text == "==":
            message += ' Write an equation with one "=", and compare with < or >.'
        elif text in ("'", "′", "∂", "∇") or (kind == "quoted" and after_value):
            message += " Write derivatives as u_x, diff(u, x) or grad(u)."
        elif before[1] == "boundary" and wanted == '"="' and self.tokens[self.position - 2][1] == "at":
            message += ' Write "on boundary".'
        elif text == "=" and self.position > 1 and self.tokens[self.position - 2][1] == "on":
            message += f' Write "at {before[1]} = ..." for a position, and "on" before a name.'
        elif text in ("when", "for", "if") and after_value:
            message += ' Write "at t = 0" for where a condition holds, and where(a < b, p, q) for cases.'
        elif wanted == "a name" and any(token[1] == "at" for token in self.tokens[: self.position]):
            message += ' After "at", give each coordinate one value, as in "at x = 0, y = 1".'
        elif before[1] in UNARY and kind in ("number", "name") and text not in RESERVED:
            message += f" Write {before[1]}({text[:40]})."
        elif text == "," and before[0] == "number":
            message += " Write decimals with a point."
        elif after_value and (kind in ("number", "name") or text == "(") and text not in RESERVED:
            message += ' Write a product with "*".'
        self.source.fail(message, start)

    def separated(self, item: Callable[[], T], *words: str) -> tuple[T, ...]:
        items = [item()]
        while self.take(",", *words):
            items.append(item())
        return tuple(items)

    def expression(self, level: int = 0) -> Syntax:
        if level == len(_LEVELS):
            return self.signed()
        start = self.tokens[self.position][2]
        children, operators = [self.expression(level + 1)], []
        while self.ahead in _LEVELS[level]:
            operators.append(_SPELLINGS.get(self.ahead, self.ahead))
            self.position += 1
            children.append(self.expression(level + 1))
        if not operators:
            return children[0]
        return Syntax("chain", " ".join(operators), start, self.behind, tuple(children))

    def signed(self) -> Syntax:
        start = self.tokens[self.position][2]
        self.depth += 1
        if self.depth > DEEPEST_NESTING:
            self.source.fail(f"nested deeper than the limit of {DEEPEST_NESTING} levels.", start)
        if self.take("-"):
            operand = self.signed()
            result = Syntax("negate", "-", start, self.behind, (operand,))
        elif self.take("+"):
            result = self.signed()
        else:
            result = self.atom()
            if self.take("^", "**"):
                exponent = self.signed()
                result = Syntax("chain", "^", start, self.behind, (result, exponent))
        self.depth -= 1
        return result

    def atom(self) -> Syntax:
        kind, text, start = self.tokens[self.position]
        if self.take("("):
            inner = self.expression()
            self.expect(")")
            return Syntax("chain", "", start, self.behind, (inner,))
        if self.take("["):
            items = self.separated(self.expression)
            self.expect("]")
            return Syntax("list", "", start, self.behind, items)
        if kind not in ("number", "name") or text in ("at", "on", "elsewhere"):
            self.unexpected("a number, a name or a bracket")
        self.position += 1
        if kind == "name" and self.take("("):
            if self.tokens[self.position][0] == "quoted":
                self.source.fail(
                    f'"{text}" is called with text. Only mathematics can be written here.', start
                )
            arguments = self.separated(self.expression)
            self.expect(")")
            return Syntax("call", text, start, self.behind, arguments)
        return Syntax("number" if kind == "number" else "name", text, start, self.behind)

    def name(self) -> Syntax:
        kind, text, start = self.tokens[self.position]
        if kind not in ("name", "quoted"):
            self.unexpected("a name")
        self.position += 1
        return Syntax("name", text[1:-1] if kind == "quoted" else text, start, self.behind)

    def assignment(self) -> tuple[Syntax, Syntax]:
        name = self.name()
        self.expect("=")
        return name, self.expression(_SUMS)

    def statement(self) -> Statement:
        if self.take("periodic"):
            self.expect("in")
            return Statement(None, None, "periodic", self.separated(self.name, "and"))
        left = self.expression()
        self.expect("=")
        right = self.expression()
        if self.take("at"):
            names, values = zip(*self.separated(self.assignment, "and"), strict=True)
            return Statement(left, right, "at", names, values)
        if self.take("on"):
            return Statement(left, right, "on", self.separated(self.name, "and"))
        return Statement(left, right, "elsewhere" if self.take("elsewhere") else "")


def parse_expression(source: Source) -> Syntax:
    parser = _Parser(source)
    result = parser.expression()
    parser.expect("")
    return result


def parse_statement(source: Source) -> Statement:
    parser = _Parser(source)
    result = parser.statement()
    parser.expect("")
    return result
