"""Text means what the same text means in Python, and what is not mathematics is refused with its column."""

import json
import math
import re

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from pinnpoint import ProblemError
from pinnpoint.notation import Scope, Source, coordinate, expand, field, program
from pinnpoint.notation.printing import from_rows, to_rows

SCOPE = Scope(("x", "y", "t"), ("u", "v"))
POINT = {"x": 0.7, "y": -1.3, "t": 2.1}
PYTHON = {
    name: getattr(math, name) for name in ["sin", "cos", "tanh", "atan", "atan2", "erf", "erfc", "exp", "pi"]
}
PYTHON["where"] = lambda truth, yes, no: yes if truth else no


def read(text):
    return SCOPE.read(Source("here", text))


def value(expr):
    return program(expand(expr))({coordinate(name): np.float64(v) for name, v in POINT.items()})[0]


def grown(inner):
    # Parts are joined without brackets, so that precedence decides what they mean.
    forms = ["{} + {}", "{} - {}", "{}*{}", "{}/{}", "-{}", "({})", "{}^2", "({})**3", "({})^-1", "2^-({})"]
    forms += ["(1 + abs({}))^0.5^2", "sin({})", "erf({})", "atan({})", "min({}, {})", "max({}, {}, 1)"]
    forms += ["where({} < 0.123 or y > x and t > 1, {}, 3)", "where(-0.123 <= {} < 1.234, 1, {})"]
    return st.builds(str.format, st.sampled_from(forms), inner, inner)


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.recursive(st.sampled_from(["x", "y", "t", "pi", "2.", ".5", "1e-1", "3.0"]), grown, max_leaves=10))
def test_text_has_pythons_value_and_so_has_its_printed_and_saved_form(text):
    try:
        expected = eval(text.replace("^", "**"), PYTHON | POINT)
        expr = read(text).item()
    except (ArithmeticError, ProblemError):  # Python, unlike the notation, skips nothing in a where(...)
        assume(False)
    assume(abs(expected) < 1e6)
    assert value(expr) == pytest.approx(expected, rel=1e-7, abs=1e-9)
    assert value(read(repr(expr)).item()) == pytest.approx(expected, rel=1e-2, abs=1e-3)
    assert from_rows(json.loads(json.dumps(to_rows([expr]))), {}) == [expr]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-2^2", -4),
        ("2^3^2", 512),
        ("8/2/2", 2),
        ("1/2*4", 2),
        ("2^-1*4", 2),
        ("(y^2)^0.5", 1.3),
        ("sqrt(y^2)", 1.3),
        ("2 × 3 − 1", 5),
        ("where(x ≤ 0.7, 1, 2)", 1),
        ("where(x < 0.7, 1, 2)", 2),
        ("dot([1, 2], dot([[1, 2], [3, 4]], [1, 0]))", 7),
        ("dot(dot([1, 2], [[1, 2], [3, 4]]), [0, 1])", 10),
        ("trace(dot([[1, 2], [3, 4]], [[0, 1], [0, 0]]))", 3),
        ("inner([[1, 2], [3, 4]], transpose([[0, 1], [0, 0]]))", 3),
        ("laplace(x^2 + 3*y^2 + t^2)", 8),
        ("dot(dot(grad([y, 5*x]), [0, 1]), [1, 0])", 1),
        ("dot(div([[x, 2*y], [0, 7*y]]), [1, 10])", 73),
    ],
)
def test_values(text, expected):
    assert value(read(text).item()) == pytest.approx(expected)


def test_derivatives_are_spelt_in_any_order():
    assert read("u_txx").item() is expand(read("diff(diff(u, x, 2), t)").item()) is field("u", "xxt")
    assert Scope(("theta", "t"), ("T", "T_a")).slot("T_a_thetat") is field("T_a", ["theta", "t"])


def test_a_long_series_is_read():
    assert len(read(" + ".join(f"sin({n}*x)" for n in range(1, 1200))).item().args) == 1199


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("2x", 2, 'Write a product with "*"'),
        ("x(1 - x)", 1, '"x" is not a function'),
        ("0,5", 2, "Write decimals with a point"),
        ("(x", 3, 'expected ")", but the text ends'),
        ("", 1, "expected a number, a name or a bracket"),
        ("x == 1", 3, 'one "="'),
        ("u'' + u", 2, "Write derivatives as u_x"),
        ("du/dt", 1, "Write a derivative as u_t"),
        ("x²", 1, "Write a power with ^"),
        ("e^x", 1, "write exp(...)"),
        ("1 + U", 5, 'Did you mean "u"?'),
        ("u_z", 1, 'the coordinates are x, y, t, not "z"'),
        ("ln(x)", 1, "Write log(a)"),
        ("sine(x)", 1, 'Did you mean "sin"?'),
        ("sin(x, y)", 1, "sin takes 1 argument(s), not 2"),
        ("open('notes')", 1, "Only mathematics"),
        ("x.real", 2, 'found "."'),
        ("x + 1/0", 5, "not a finite number"),
        ("9^9^9^9", 3, "not a finite number"),
        ("(x < 1)*2", 2, "a comparison belongs in where"),
        ("where(2 - 1, 1, 2)", 7, "expected a comparison"),
        ("where([x, y] < 1, 1, 2)", 7, "expected a number, but this is a vector of 2"),
        ("grad(u) + 1", 1, "cannot add a vector of 2 and a number"),
        ("grad(u)*grad(u)", 1, "multiply vectors with dot"),
        ("[[1, 2], [3, 4]]^-1", 1, "a matrix has no power or inverse"),
        ("dot([u, v], grad([u, v]))", 1, "write dot(grad(v), a)"),
        ("dot(u, v)", 1, "dot takes vectors"),
        ("div([u, v, u])", 1, "expected a vector of 2"),
        ("trace(u)", 1, "square matrix"),
        ("grad(grad(grad(grad(u))))", 1, "grad takes a number, a vector or a matrix"),
        ("[1, [2, 3]]", 1, "a list holds numbers"),
        ("diff(u, v)", 9, "differentiate by a coordinate"),
        ("diff(u, x, 0.5)", 12, "a whole number from 1 to 12"),
        ("u_" + "x" * 13, 1, "above order 12"),
        ("laplace(" * 7 + "u" + ")" * 7, 1, "above order 12"),
        ("(" * 99 + "x" + ")" * 99, 61, "limit of 60 levels"),
        ("u(0, 0, t)", 1, "only inside an integral"),
        ("integral(u, 1, 0, 1)", 13, "the name of the variable"),
        ("integral(u, s, 0, t)", 10, "does not depend on s"),
        ("integral(u(s), s, 0, t)", 10, "a value for each of x, y, t"),
        ("integral(u(t, s, y), s, 0, 1)", 10, "in that order"),
        ("integral(u(v, y, s), s, 0, 1)", 10, "cannot depend on a field"),
        ("integral(s, s, 0, u)", 16, "on the coordinates alone"),
        ("integral(integral(u, x, 0, 1), y, 0, 1)", 10, "an integral inside an integral"),
        ("integral(delta(s), s, -1, 1)", 10, "another integral or a delta"),
        ("integral(diff(where(x < 1, u, 0), x), x, 0, 2)", 10, "the derivative of a where"),
    ],
)
def test_refusals(text, column, message):
    with pytest.raises(ProblemError, match=f"^here, column {column}: .*{re.escape(message)}"):
        read(text)


def test_the_length_of_a_text_is_limited():
    with pytest.raises(ProblemError, match="limit of 20,000 characters"):
        read("x+" * 10_001)
