"""The text of a shape, such as "(plate + tab) - hole", as a tree."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import NoReturn, TypeVar

from pinnpoint.errors import GeometryError, suggest

# Far above any shape that a person writes, and well below Python's recursion limit.
MAX_NESTING = 50
MAX_TERMS = 2000

T = TypeVar("T")


@dataclass(frozen=True)
class Chain:
    """`first`, then each operator applied with its operand, from left to right."""

    first: Tree
    rest: tuple[tuple[str, Tree], ...]


Tree = str | Chain


def fold(tree: Tree, leaf: Callable[[str], T], operators: Mapping[str, Callable[[T, T], T]]) -> T:
    if isinstance(tree, str):
        return leaf(tree)
    value = fold(tree.first, leaf, operators)
    for operator, operand in tree.rest:
        value = operators[operator](value, fold(operand, leaf, operators))
    return value


def names_in(tree: Tree) -> frozenset[str]:
    return fold(tree, lambda name: frozenset([name]), dict.fromkeys("+-&", frozenset.union))


def parse(text: str, known: Collection[str]) -> Tree:
    """`&` binds tighter than `+` and `-`, as a product does."""
    tokens = [(match.group(), match.start() + 1) for match in re.finditer(r"\w+|\S", text)]
    if sum(token in known for token, _ in tokens) > MAX_TERMS:
        raise GeometryError(f"domain.shape: the limit is {MAX_TERMS} terms.")
    tokens = [("", len(text) + 1), *reversed(tokens)]

    def fail(message: str) -> NoReturn:
        raise GeometryError(f"domain.shape, column {tokens[-1][1]}: {message}")

    def expected(what: str) -> NoReturn:
        found = f'"{tokens[-1][0]}"' if tokens[-1][0] else "the end"
        fail(f"expected {what}, but found {found}.")

    def chain(operators: tuple[str, ...], operand: Callable[[], Tree]) -> Tree:
        first, rest = operand(), []
        while tokens[-1][0] in operators:
            rest.append((tokens.pop()[0], operand()))
        return Chain(first, tuple(rest)) if rest else first

    def whole(depth: int) -> Tree:
        return chain(("+", "-"), lambda: chain(("&",), lambda: atom(depth)))

    def atom(depth: int) -> Tree:
        token = tokens[-1][0]
        if token == "(":
            if depth == MAX_NESTING:
                fail(f"brackets are nested more than {MAX_NESTING} deep.")
            tokens.pop()
            inner = whole(depth + 1)
            if tokens[-1][0] != ")":
                expected('")"')
            tokens.pop()
            return inner
        if not re.fullmatch(r"\w+", token):
            expected("the name of a shape")
        if token not in known:
            listed = f"The shapes are {', '.join(known)}." if known else "Define it under [shapes]."
            fail(f'"{token}" is not a shape. {listed}{suggest(token, known)}')
        return tokens.pop()[0]

    tree = whole(0)
    if tokens[-1][0]:
        expected("+ (union), - (difference) or & (intersection)")
    return tree
