"""Collocation blocks: residuals against plain evaluation, and their derivatives against differences."""

import numpy as np
import pytest
from problem.stating import state

from pinnpoint.networks import Ansatz, Model, Network
from pinnpoint.notation import coordinate
from pinnpoint.optimize import Objective
from pinnpoint.problem import Timeline, Window, condition_sites, evaluate, interior_sites, joint_sites
from pinnpoint.terms.collocation import collocate
from pinnpoint.terms.readings import Past

COUPLED = (
    "u v",
    "x t",
    "u_t = diff(where(x < 0.4, 1 + v^2, 3)*u_x, x) + u*delta(x - 0.7); v_tt + v_xxxx = sin(u*v_x)",
    "[u, v, v_t] = 0 at t = 0; [v, v_xx] = 0 on boundary; dn(u) = -u^4*v on boundary",
)
MEMORY = ("u", "x t", "u_t = u_x*integral(exp(s - t)*u(x, s)^2*u + u_x(x/2, s), s, 0, t)", "u = 0 at t = 0")
MEAN = ("u", "x", "diff(where(x < 0.5, 1, 2)*u_x, x) = integral(x*u^3, x, 0, 1)^2", "u = 0 on boundary")


def random_model(system, rng):
    count, x = len(system.fields), coordinate("x")
    network = Network((len(system.coordinates), 4, 3, count * len(system.geometry.pieces)))
    features = tuple(map(coordinate, system.coordinates))
    ansatz = Ansatz(system.coordinates, system.fields, features, (x**2,) * count, (1 + x,) * count, network)
    return Model(ansatz, rng.normal(size=network.size) / 2)


@pytest.mark.parametrize(
    ("statement", "where"),
    [
        (COUPLED, "inside"),
        (COUPLED, "boundary"),
        (COUPLED, "joints"),
        (MEMORY, "inside"),
        (MEMORY, "past"),
        (MEAN, "inside"),
    ],
)
def test_blocks(statement, where):
    system, rng = state(*statement).system, np.random.default_rng(0)
    fields = model = random_model(system, rng)
    past = Past(random_model(system, rng), 0.3, (0.3,)) if where == "past" else None
    sides = [([e.residual for e in system.equations], interior_sites(system, 12, rng, past and (0.3, 1)))]
    if where == "boundary":
        sides = [([system.conditions[-1].residual], condition_sites(system, system.conditions[-1], 12, rng))]
    if where == "joints":
        near, far = joint_sites(system, 12, rng)
        sides = [
            ([j.load - j.quantity for j in system.joints], near),
            ([j.quantity for j in system.joints], far),
        ]
    names = [str(index) for index in range(len(sides[0][0]))]
    scale = rng.uniform(0.5, 2, (len(names), len(sides[0][1])))
    (block,) = collocate(system, model.ansatz, names, sides, scale, 0.25, past)
    here = block.at(model.weights)

    if past:
        fields = Timeline((Window(0, 0.3, past.fields), Window(0.3, 1, model)))
    plain = sum(evaluate(system, roots, sites, fields) for roots, sites in sides)
    # Plain evaluation has no panel that ends where the past does, so it meets that jump less exactly.
    expected = scale * (plain - 0.25) / np.sqrt(scale.shape[1])
    np.testing.assert_allclose(here.residual, expected, atol=0.05 * np.abs(expected).max() if past else 1e-9)

    steps = 1e-6 * np.eye(len(model.weights))
    slopes = np.array(
        [block.at(model.weights + s).residual - block.at(model.weights - s).residual for s in steps]
    )
    slopes, factors = slopes / 2e-6, rng.uniform(1, 2, len(names))
    close = {"rtol": 1e-6, "atol": 1e-7 * np.abs(slopes).max()}
    np.testing.assert_allclose(
        here.jacobian(factors), (slopes * factors[:, None]).reshape(len(steps), -1), **close
    )
    gradient = Objective([block], dict(zip(names, factors, strict=True))).at(model.weights).gradient()
    np.testing.assert_allclose(
        gradient,
        2 * np.einsum("wtn,tn,t->w", slopes, here.residual, factors),
        rtol=1e-5,
        atol=1e-6 * np.abs(gradient).max(),
    )


def test_the_loss_of_many_blocks_is_one_mean_square():
    system, rng = state(*COUPLED).system, np.random.default_rng(0)
    model, sites, root = (
        random_model(system, rng),
        interior_sites(system, 9000, rng),
        system.equations[0].residual,
    )
    blocks = collocate(system, model.ansatz, ["heat"], [([root], sites)], np.ones(1))
    assert len(blocks) > 1
    expected = np.mean(evaluate(system, [root], sites, model) ** 2)
    assert Objective(blocks).at(model.weights).losses == pytest.approx({"heat": expected})
