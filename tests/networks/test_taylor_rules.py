"""A network's derivatives against nested `jax.jvp`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pinnpoint import NonSmoothActivation, ProblemError
from pinnpoint.networks import Ansatz, Model, Network, check_activation
from pinnpoint.notation import Scope, Source, field

ACTIVATIONS = {"tanh": jnp.tanh, "sin": jnp.sin, "gelu": lambda z: jax.nn.gelu(z, approximate=False)}
DERIVATIVES = ["", "t", "xx", "xt", "xxx", "xxxx", "xxtt", "xxxxt"]
POINTS, PIECE = np.random.default_rng(0).uniform(-1, 1, (7, 2)), np.zeros(7, dtype=int)


def model(activation):
    def trees(*texts):
        return tuple(Scope(("x", "t")).read(Source("here", text)).item() for text in texts)

    network = Network((2, 5, 5, 1), activation)
    ansatz = Ansatz(("x", "t"), ("u",), trees("2*x", "t*x"), trees("x^3*t"), trees("1 - x^2*t"), network)
    return Model(ansatz, np.random.default_rng(1).normal(size=network.size) / 2)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_derivatives_to_fifth_order(activation):
    ours = model(activation)
    *hidden, last = ours.ansatz.network.layers(ours.weights)

    def u(x, t):
        units = jnp.stack([2 * x, t * x])
        for layer in hidden:
            units = ACTIVATIONS[activation](layer[:, :-1] @ units + layer[:, -1:])
        return x**3 * t + (1 - x**2 * t) * (last[0, :-1] @ units + last[0, -1])

    values = ours.read([field("u", by) for by in DERIVATIVES], POINTS, PIECE)
    for by, value in zip(DERIVATIVES, values, strict=True):
        function = u
        for name in by:
            tangents = (np.full(7, float(name == "x")), np.full(7, float(name == "t")))
            function = lambda *at, f=function, tangents=tangents: jax.jvp(f, at, tangents)[1]  # noqa: E731
        with jax.enable_x64(True):
            np.testing.assert_allclose(value, function(*POINTS.T), rtol=1e-9, atol=1e-11, err_msg=by)


def test_a_wider_network_gives_the_same_fields():
    small, wanted = model("tanh"), [field("u"), field("u", "xxt")]
    large = small.with_network(Network((2, 9, 8, 1)), np.random.default_rng(2))
    np.testing.assert_allclose(large.read(wanted, POINTS, PIECE), small.read(wanted, POINTS, PIECE))


@pytest.mark.parametrize(("name", "highest"), [("relu", 1), ("ReLU", 1), ("elu", 2)])
def test_a_rough_activation_is_refused_above_its_order(name, highest):
    check_activation(name, highest)
    with pytest.raises(NonSmoothActivation, match=f'"{name}" has no derivative of order {highest + 1}'):
        check_activation(name, highest + 1)


def test_an_unknown_activation_gets_a_suggestion():
    with pytest.raises(ProblemError, match='Did you mean "tanh"'):
        check_activation("tahn", 1)
