"""Derivatives of trees against JAX's derivatives of the same text."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pinnpoint.notation import Scope, Source, UserFunction, coordinate, derivative, field, partial, program


def law(a, b):
    return jnp.sin(a) * b**3


SCOPE = Scope(("x", "y"), ("u",), functions={"law": UserFunction("law", law)})
JAX = {
    name: getattr(jnp, name)
    for name in ["sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "exp"]
}
JAX |= {"log": jnp.log, "sqrt": jnp.sqrt, "abs": jnp.abs, "where": jnp.where, "law": law}
JAX |= {"min": jnp.minimum, "max": jnp.maximum, "erf": jax.scipy.special.erf, "erfc": jax.scipy.special.erfc}
X, Y = np.array([0.2, 0.45, 0.8]), np.array([0.7, 0.3, 0.6])
UNARY = [
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "exp",
    "log",
    "sqrt",
    "erf",
    "erfc",
]
TEXTS = [f"{name}(x*y)" for name in UNARY] + [
    "abs(x - y)**3",
    "min(x**2*y, y**3) + max(x**3, x*y)",
    "atan2(y*x, -x - y**2)",
    "x**y + 2**(x*y) + (x - 2)**3/(x + y)**2.5",
    "where(x < y, x**3*y, exp(x*y))",
    "law(x*y, x + y)",
]


def read(text):
    return SCOPE.read(Source("here", text)).item()


def along(function, by):
    for name in by:
        tangents = (np.full(3, float(name == "x")), np.full(3, float(name == "y")))
        function = lambda *at, f=function, tangents=tangents: jax.jvp(f, at, tangents)[1]  # noqa: E731
    with jax.enable_x64(True):
        return np.asarray(function(X, Y))


@pytest.mark.parametrize("text", TEXTS)
def test_functions(text):
    for by in ("x", "xxy"):
        ours = program(derivative(read(text), by))({coordinate("x"): X, coordinate("y"): Y})[0]
        theirs = along(lambda x, y: eval(text, JAX | {"x": x, "y": y}), by)
        np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-12)


def test_the_chain_rule_through_a_field():
    def u(x, y):
        return jnp.sin(x * y)

    def flux(x, y):
        return (1 + u(x, y) ** 2) * y * jnp.cos(x * y)

    code = program(derivative(read("diff((1 + u^2)*u_x, x)"), "y"))
    ours = code({slot: along(u, slot.data[1]) for slot in code.inputs})[0]
    np.testing.assert_allclose(ours, along(flux, "xy"), rtol=1e-12)


def test_a_partial_derivative_holds_the_other_slots_fixed():
    assert partial(read("x*u^2*u_x + u_y"), field("u")) is read("2*x*u*u_x")
