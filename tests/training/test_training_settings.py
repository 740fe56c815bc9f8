"""Each setting of a solve does what it says."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from training.known import (
    FIN,
    HEAT,
    POISSON,
    SQUARE,
    fin,
    heat,
    not_verified,
    poisson,
    problem,
    true_error,
    uniform_points,
)

import pinnpoint as pp

BRIEFLY = {"verify": False, "steps": 3}


def values(solution):
    return solution.predict(uniform_points(solution.problem, 200))["u"]


def weights(solution):
    return int(solution.report.network.split()[-2].replace(",", ""))


def test_a_seed_gives_the_same_result_twice():
    first, again, other = (pp.solve(HEAT, seed=seed) for seed in (5, 5, 6))
    assert np.array_equal(values(first), values(again))
    assert first.report.estimated_error == again.report.estimated_error
    assert not np.array_equal(values(first), values(other))


@pytest.mark.parametrize("activation", ["tanh", "sin", "gelu"])
def test_each_activation_solves(activation):
    solution = pp.solve(FIN, activation=activation)
    assert activation in solution.report.network
    assert true_error(solution, fin) < 1e-3


def test_a_rough_activation_is_refused():
    with pytest.raises(pp.NonSmoothActivation, match="order 2"):
        pp.solve(FIN, activation="relu")


def test_width_and_depth():
    solution = pp.solve(FIN, width=7, depth=3)
    assert solution.report.network.startswith("3 x 7 ")
    assert weights(solution) == 2 * 7 + 2 * 8 * 7 + 8
    assert true_error(solution, fin) < 1e-3


def test_each_fourier_feature_adds_a_sine_and_a_cosine():
    without, slow, fast = (
        pp.solve(FIN, width=6, fourier_features=count, fourier_scale=scale, **BRIEFLY)
        for count, scale in [(0, None), (4, 1), (4, 20)]
    )
    assert weights(slow) == weights(fast) == weights(without) + 2 * 4 * 6
    x = np.linspace(0, 1, 2000)
    assert fast.evaluate("u_xxxx", x=x).std() > 10 * slow.evaluate("u_xxxx", x=x).std()


def test_few_fixed_points_are_fitted_and_many_are_needed():
    few, many = (
        pp.solve(POISSON, points=count, resample_every=0, verify=False, steps=20, tol=1e-9).report.terms[0]
        for count in (8, 800)
    )
    assert few.held_out > 1e3 * few.loss
    assert many.held_out < 10 * many.loss


@pytest.mark.parametrize("name", ["points", "boundary_points", "initial_points"])
def test_point_counts_change_what_is_trained_on(name):
    few, many = (pp.solve(HEAT, exact_conditions=False, **{name: count}, **BRIEFLY) for count in (20, 200))
    assert not np.allclose(values(few), values(many), rtol=0, atol=1e-8)


def test_each_kind_of_sampling_solves():
    solutions = [pp.solve(HEAT, sampling=kind) for kind in ("sobol", "latin", "uniform")]
    assert all(true_error(solution, heat) < 1e-3 for solution in solutions)
    assert len({values(solution).tobytes() for solution in solutions}) == 3


def test_conditions_may_be_penalties():
    solution = pp.solve(HEAT, exact_conditions=False)
    assert not any(term.exact for term in solution.report.terms)
    assert true_error(solution, heat) < 1e-3


def test_steps():
    report = not_verified(POISSON, steps=7, tol=1e-9).report
    assert report.steps == 7
    assert "steps" in report.reason


def test_adam_steps_and_lbfgs_steps():
    report = not_verified(FIN, adam_steps=30, lbfgs_steps=12, tol=1e-9).report
    assert (report.optimizer, report.steps) == ("adam-lbfgs", 42)
    assert [report.history[0].stage, report.history[-1].stage] == ["Adam", "L-BFGS"]


@pytest.mark.parametrize("count", [1, 3])
def test_windows(count):
    solution = pp.solve(HEAT, windows=count)
    assert solution.report.windows == count
    assert true_error(solution, heat) < 1e-3


def test_auto_leaves_gauss_newton_when_the_network_is_huge():
    assert pp.solve(FIN, **BRIEFLY).report.optimizer == "gauss-newton"
    assert pp.solve(FIN, width=100, depth=3, **BRIEFLY).report.optimizer == "adam-lbfgs"


def test_adam_lbfgs_converges():
    solution = pp.solve(POISSON, optimizer="adam-lbfgs", adam_steps=100, width=10, depth=2, points=300)
    assert solution.report.optimizer == "adam-lbfgs"
    assert true_error(solution, poisson) < 1e-3


PENALISED = {"exact_conditions": False, "verify": False, "tol": 1e-9, "width": 16, "depth": 2, "points": 200}


def test_weights_adapt_unless_they_are_fixed():
    adaptive, fixed = (
        pp.solve(FIN, adam_steps=200, lbfgs_steps=0, weights=given, **PENALISED).report.history[-1].weights
        for given in (None, {"conditions[1]": 7})
    )
    assert fixed == {"equations[0]": 1, "conditions[0]": 1, "conditions[1]": 7}
    assert adaptive["equations[0]"] == 1
    assert 1 not in (adaptive["conditions[0]"], adaptive["conditions[1]"])


@pytest.mark.parametrize("given", [{"equations[0]": 1}, None], ids=["equal", "adaptive"])
def test_adam_lbfgs_converges_with_conditions_as_penalties(given):
    solution = pp.solve(POISSON, adam_steps=600, lbfgs_steps=300, weights=given, **PENALISED)
    assert true_error(solution, poisson) < 1e-2


@pytest.mark.parametrize("seed", range(3))
def test_adaptive_weights_succeed_where_equal_ones_fail(seed):
    """Short waves make the equation's gradients swamp the boundary's, so the field stays near zero."""
    ripple = problem(["laplace(u) = 0"], ["u = sin(7*pi*x) at y = 0", "u = 0 elsewhere"], SQUARE)
    settings = {"adam_steps": 800, "lbfgs_steps": 0, "points": 300, "width": 12, "depth": 2, "tol": 0.06}
    settings |= {"exact_conditions": False, "seed": seed}
    solutions = pp.solve(ripple, **settings), not_verified(ripple, weights={}, **settings)
    adaptive, equal = (
        true_error(s, lambda x, y: np.sin(7 * np.pi * x) * np.exp(-7 * np.pi * y)) for s in solutions
    )
    assert adaptive < 0.06
    assert equal > 0.1


def test_a_weight_for_no_term_is_refused():
    with pytest.raises(pp.ProblemError, match=r"conditions\[1\]"):
        pp.solve(FIN, weights={"walls": 10})


def test_a_jax_device_gives_the_same_answer():
    before = jax.config.jax_enable_x64
    own, through_jax = (pp.solve(FIN, device=device) for device in ("cpu", "cpu:0"))
    assert values(through_jax) == pytest.approx(values(own), abs=1e-7)
    assert jax.config.jax_enable_x64 == before


def test_an_absent_device_is_named_beside_those_present():
    with pytest.raises(pp.ProblemError, match=r'"cpu:99".*cpu:0'):
        pp.solve(FIN, device="cpu:99")


def test_importing_and_solving_leave_jax_in_single_precision(monkeypatch):
    monkeypatch.delenv("JAX_ENABLE_X64", raising=False)
    script = """
import jax, pinnpoint as pp
stated = pp.Problem(
    fields=["u"], equations=["u_t = f(u)"], conditions=["u = 1 at t = 0"], domain={"t": (0, 1)},
    functions={"f": lambda u: -u},
)
pp.solve(stated, device="cpu:0", verify=False, steps=1)
print(jax.numpy.ones(1).dtype)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "float32", done.stderr
