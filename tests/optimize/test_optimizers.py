"""The optimizers against SciPy and closed forms, on small least-squares problems."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.optimize import least_squares

from pinnpoint.optimize import LBFGS, Adam, GaussNewton, Linearised, NotFinite, Objective, rebalanced


class Rows(Linearised):
    def __init__(self, residual, matrix):
        self.residual, self.matrix = residual[None], matrix

    def pull_back(self, signal):
        return signal[0] @ self.matrix

    def jacobian(self, scales):
        return scales[0] * self.matrix.T


class PrimalRows(Rows):
    """A block with a Gram matrix of its own is always solved in the space of the weights."""

    def gram(self, term_weights, product):
        return term_weights[0] * self.matrix.T @ self.matrix


@dataclass
class Block:
    names: tuple
    function: object
    kind: type = Rows

    def at(self, weights):
        columns = [self.function(weights + 1e-30j * unit).imag / 1e-30 for unit in np.eye(len(weights))]
        return self.kind(self.function(weights), np.column_stack(columns))


TIMES = np.linspace(0, 3, 20)
PROBLEMS = {
    "Rosenbrock": (lambda w: np.array([10 * (w[1] - w[0] ** 2), 1 - w[0]]), [-1.2, 1.0]),
    "decay": (lambda w: w[0] * np.exp(-w[1] * TIMES) + w[2] - 2 / (1 + TIMES), [1.0, 2.0, 0.0]),
}


def after(steps, optimizer, objective, start):
    here = objective.at(np.array(start))
    for _ in range(steps):
        here = optimizer.step(here)
    return here


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize(
    ("optimizer", "steps", "error"),
    [(GaussNewton, 25, 1e-6), (LBFGS, 70, 1e-6), (lambda: Adam(0.05), 2000, 2e-2)],
)
def test_reaches_scipys_minimum(name, optimizer, steps, error):
    function, start = PROBLEMS[name]
    expected = least_squares(function, start, jac="cs", xtol=1e-14, ftol=1e-14, gtol=1e-14).x
    found = after(steps, optimizer(), Objective([Block(("a",), function)]), start)
    np.testing.assert_allclose(found.weights, expected, atol=error)


def test_the_primal_and_the_dual_take_the_same_step():
    matrix = np.random.default_rng(0).normal(size=(2, 3, 10))

    def step(kind):
        blocks = [
            Block((name,), lambda w, m=m: np.tanh(m @ w) - 0.3, kind)
            for name, m in zip("ab", matrix, strict=True)
        ]
        return after(1, GaussNewton(), Objective(blocks, {"b": 7.0}), np.full(10, 0.05))

    np.testing.assert_allclose(step(Rows).weights, step(PrimalRows).weights, rtol=1e-8)
    assert step(Rows).loss < 1e-2


@pytest.mark.parametrize("optimizer", [GaussNewton, LBFGS])
def test_term_weights_give_the_weighted_mean(optimizer):
    objective = Objective([Block(("a",), lambda w: w - 1), Block(("b",), lambda w: w - 5)], {"b": 3.0})
    assert after(12, optimizer(), objective, [0.0]).weights == pytest.approx([4])


def test_adams_first_step_is_its_rate():
    found = after(1, Adam(0.01), Objective([Block(("a",), lambda w: w * [1e3, -1e-2])]), [1.0, -1.0])
    assert found.weights == pytest.approx([0.99, -0.99])


@pytest.mark.parametrize("optimizer", [GaussNewton, LBFGS, lambda: Adam(0.1)])
def test_a_term_that_is_not_a_number_is_named(optimizer):
    with pytest.raises(NotFinite, match=r"^b$"):
        after(1, optimizer(), Objective([Block(("a",), lambda w: w), Block(("b",), np.sqrt)]), [-1.0])


def test_balancing_follows_its_formula():
    slopes = {"equation": [3, 1], "wall": [0.1, 0.2], "held": [1, 1]}
    here = Objective([Block((name,), lambda w, s=s: w * s) for name, s in slopes.items()]).at(np.ones(2))
    weights = rebalanced(here, {"wall": 2.0, "held": 5.0}, ["equation"], fixed=["held"])
    # The gradients are 2 s^2: at most 18 for the equation, and 0.05 on average for the wall.
    assert weights == pytest.approx({"wall": 0.9 * 2 + 0.1 * 18 / 0.05, "held": 5})
