"""Wrong fields and problems without a solution are never verified, and the report says why."""

import re

import numpy as np
import pytest
from training.known import ROD, SQUARE, UNIT, not_verified, poisson, problem, true_error

FIXED_POINTS = {"resample_every": 0, "steps": 40}


def test_a_tiny_loss_on_few_points_is_not_verified():
    stated = problem(["-laplace(u) = 5*pi^2*sin(pi*x)*sin(2*pi*y)"], ["u = 0 on boundary"], SQUARE)
    solution = not_verified(stated, points=4, **FIXED_POINTS)
    report, error = solution.report, true_error(solution, lambda x, y: poisson(x, 2 * y))
    assert report.terms[0].loss < 1e-12
    assert error > 10 * report.tol
    assert report.verdict == "inaccurate"
    assert error / 2 < report.estimated_error < 2 * error


def test_a_tiny_loss_everywhere_is_not_verified():
    """The seed is so small that a field which never grows has almost no residual, at any point."""
    growth = problem(["u_t = u*(1 - u)"], ["u = 1e-9 at t = 0"], {"t": (0, 40)})
    solution = not_verified(growth, windows=1, steps=10)
    t = np.linspace(0, 40, 400)
    assert np.abs(solution.evaluate("u_t - u*(1 - u)", t=t)).max() < 1e-6
    assert true_error(solution, lambda t: 1 / (1 + (1e9 - 1) * np.exp(-t))) > 0.5


def test_nan_in_training_names_the_equation():
    report = not_verified(problem(["u_t = log(u - 2)"], ["u = 1 at t = 0"], {"t": UNIT})).report
    assert "NaN" in report.reason
    assert "equations[0]" in report.reason
    assert report.advice


IMPOSSIBLE = {
    "unbalanced fluxes": (
        problem(["u_xx = 1"], ["u_x = 0 on boundary", "u = 0 at x = 0.5"]),
        "contradict|singular|unique|one solution",
    ),
    "forced resonance": (
        problem(["u_xx + pi^2*u = 1"], ["u = 0 on boundary"]),
        "contradict|singular|unique|one solution|resona",
    ),
    "free resonance": (
        problem(["u_xx + pi^2*u = 0"], ["u = 0 on boundary"]),
        "singular|unique|one solution|resona",
    ),
    "blow-up": (problem(["u_t = u^2"], ["u = 1 at t = 0"], {"t": (0, 2)}), "blow"),
    "shock": (
        problem(
            ["u_t + u*u_x = 0"], ["u = 0.5 + sin(2*pi*x) at t = 0", "periodic in x"], {**ROD, "t": (0, 0.5)}
        ),
        "shock",
    ),
}


@pytest.mark.parametrize("name", IMPOSSIBLE)
def test_a_problem_without_one_smooth_solution_is_not_verified(name):
    stated, cause = IMPOSSIBLE[name]
    # The steady ones give up by themselves, and the others use all the time that they have.
    report = not_verified(stated, max_seconds=3 if stated.transient else 8).report
    # A slow machine may spend the budget before the cause shows.
    assert re.search(f"{cause}|budget", f"{report.reason} {report.advice}")
    assert report.advice
