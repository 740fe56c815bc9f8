"""A verified answer is within its tolerance, and about as far off as its estimate says."""

import numpy as np
import pytest
from numpy import cos, exp, pi, sin
from scipy.special import erf
from training.known import ROD, SPRING, SQUARE, UNIT, problem, spring, true_error, uniform_points

import pinnpoint as pp


def corner(x, y):
    angle = np.arctan2(y, x) % (2 * pi)
    return np.where(angle <= 1.5 * pi, np.hypot(x, y) ** (2 / 3) * sin(2 * angle / 3), np.nan)


CASES = {
    "windows": (SPRING, spring),
    "periodic": (
        problem(
            ["u_t + u_x = 0.1*u_xx"],
            ["u = sin(x) at t = 0", "periodic in x"],
            {"x": (0, 2 * pi), "t": (0, 2)},
        ),
        lambda x, t: exp(-0.1 * t) * sin(x - t),
    ),
    "Robin": (
        problem(["u_xx = u"], ["dn(u) + 3*u = 2 at x = 0", "dn(u) + u = 2*exp(1) at x = 1"]),
        lambda x: exp(x),
    ),
    "system in unlike units": (
        problem(["u_x = 1e-6*v", "v_x = -9e6*u"], ["u = 0 at x = 0", "v = 3e6*cos(3) at x = 1"], fields="uv"),
        lambda x: (sin(3 * x), 3e6 * cos(3 * x)),
    ),
    "joint": (
        problem(["diff(where(x < 0.5, 1, 9)*u_x, x) = 0"], ["u = 0 at x = 0", "u = 5 at x = 1"]),
        lambda x: np.minimum(9 * x, 4 + x),
    ),
    "point load": (
        problem(["u_xxxx = 48*delta(x - 0.5)"], ["u = 0 on boundary", "u_xx = 0 on boundary"]),
        lambda x: 3 * np.minimum(x, 1 - x) - 4 * np.minimum(x, 1 - x) ** 3,
    ),
    "integral": (
        problem(["u_t = -integral(u(s), s, 0, t)"], ["u = 1 at t = 0"], {"t": (0, 4)}),
        lambda t: cos(t),
    ),
    "algebraic": (
        problem(["u_t = -v", "v = u^2"], ["u = 1 at t = 0"], {"t": (0, 3)}, "uv"),
        lambda t: (1 / (1 + t), 1 / (1 + t) ** 2),
    ),
    "boundary layer": (
        problem(["0.005*u_xx = u_x"], ["u = 0 at x = 0", "u = 1 at x = 1"]),
        lambda x: exp(200 * (x - 1)),
    ),
    "quench": (
        problem(
            ["u_t = u_xx"], ["u = 1 at t = 0", "u = 0 at x = 0", "u_x = 0 at x = 1"], {**ROD, "t": (0, 0.02)}
        ),
        lambda x, t: erf(x / np.sqrt(4 * t)),
    ),
    "hole": (
        problem(
            ["laplace(u) = 0"],
            ["u = 0 on bore", "u = log(4) on pipe"],
            {"shape": "pipe - bore"},
            shapes={"pipe": {"ball": [0, 0], "radius": 1}, "bore": {"ball": [0, 0], "radius": 0.25}},
        ),
        lambda x, y: np.where(abs(np.hypot(x, y) - 0.625) < 0.375, np.log(4 * np.hypot(x, y)), np.nan),
    ),
    "re-entrant corner": (
        problem(
            ["laplace(u) = 0"],
            ["u = 0 on notch", "u = (x^2 + y^2)^(1/3)*cos(2/3*atan2(-x - y, y - x)) elsewhere"],
            {"shape": "plate - notch"},
            shapes={"plate": {"box": [[-1, -1], [1, 1]]}, "notch": {"box": [[0, -2], [2, 0]]}},
        ),
        corner,
    ),
    "four dimensions": (
        problem(["laplace(u) = 2"], ["u = a^2 + b*c + d on boundary"], dict.fromkeys("abcd", UNIT)),
        lambda a, b, c, d: a**2 + b * c + d,
    ),
    "terminal condition": (
        problem(
            ["u_t + 0.1*u_xx = 0"], ["u = sin(pi*x) at t = 3", "u = 0 on boundary"], {**ROD, "t": (2, 3)}
        ),
        lambda x, t: sin(pi * x) * exp(0.1 * pi**2 * (t - 3)),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_true_error_is_within_tol_and_near_the_estimate(name):
    stated, answer = CASES[name]
    solution = pp.solve(stated, tol=3e-3)
    report, error = solution.report, true_error(solution, answer)
    assert report.verdict == "verified"
    assert max(error, report.estimated_error) <= report.tol
    # Far below tol, an estimate need be no more than a bound.
    assert report.estimated_error == pytest.approx(1.25 * error, abs=max(0.75 * error, report.tol / 10))
    assert report.windows > 1 or name != "windows"
    assert "network" in report.estimator or name != "four dimensions"


def wall(metre, freezing):
    """A wall warmed by the air on one side, with lengths in 1/metre of a metre."""
    return problem(
        ["u_t = alpha*u_xx"],
        ["u = cold at t = 0", "u = cold at x = 0", "k*u_x = h*(cold + 30*t/3600 - u) at x = L"],
        {"x": (0, "L"), "t": (0, 3600)},
        constants={
            "L": 0.1 * metre,
            "alpha": 1e-6 * metre**2,
            "k": 2 / metre,
            "h": 25 / metre**2,
            "cold": freezing + 5,
        },
    )


@pytest.mark.parametrize(("metre", "freezing"), [(1000, 0), (1, 273.15), (1000, 273.15)])
def test_units_change_neither_the_answer_nor_the_work(metre, freezing):
    plain, other = pp.solve(wall(1, 0)), pp.solve(wall(metre, freezing))
    points = uniform_points(plain.problem)
    expected = plain.predict(points)["u"]
    found = other.predict(x=metre * points["x"], t=points["t"])["u"] - freezing
    assert np.sqrt(np.mean((found - expected) ** 2)) < 2e-3 * expected.std()
    assert other.report.steps == pytest.approx(plain.report.steps, rel=0.3, abs=5)


FACE = np.linspace(0, 1, 17)
BUILT_IN = {
    "values and a start": (
        problem(
            ["u_t = u_xx"],
            ["u = x^2 at t = 0", "u = sin(t) at x = 0", "u = exp(t) at x = 1"],
            {**ROD, "t": UNIT},
        ),
        lambda read: [
            read("u - x^2", x=FACE, t=0),
            read("u - sin(t)", x=0, t=FACE),
            read("u - exp(t)", x=1, t=FACE),
        ],
    ),
    "values all round": (
        problem(["laplace(u) = 1"], ["u = exp(x*y) on boundary"], SQUARE),
        lambda read: [read("u - exp(x*y)", **{a: FACE, b: end}) for a, b in ("xy", "yx") for end in UNIT],
    ),
    "a starting speed": (SPRING, lambda read: [read("u - 1", t=0), read("u_t", t=0)]),
    "periodic": (
        CASES["periodic"][0],
        lambda read: [
            read(text, x=0, t=FACE) - read(text, x=2 * pi, t=FACE) for text in ("u", "u_x", "u_xx")
        ],
    ),
}


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize("seed", [0, 1])
def test_built_in_conditions_hold_to_rounding_whatever_the_weights(name, seed):
    stated, misfits = BUILT_IN[name]
    # Two huge steps of Adam scatter the weights.
    solution = pp.solve(stated, verify=False, adam_steps=2, lbfgs_steps=0, learning_rate=0.5, seed=seed)
    equation, *conditions = solution.report.terms
    assert equation.loss > 1e-4
    assert all(term.exact for term in conditions)
    assert np.abs(misfits(solution.evaluate)).max() < 1e-10
