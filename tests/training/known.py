"""Small problems with closed-form answers, and the means to measure a solution against them."""

import numpy as np
import pytest

import pinnpoint as pp

UNIT = (0, 1)
ROD, SQUARE = {"x": UNIT}, {"x": UNIT, "y": UNIT}


def problem(equations, conditions, domain=ROD, fields="u", **tables):
    return pp.Problem(
        fields=list(fields), equations=equations, conditions=conditions, domain=domain, **tables
    )


def not_verified(stated, **settings):
    with pytest.raises(pp.NotConverged) as raised:
        pp.solve(stated, **settings)
    assert raised.value.solution.report.verdict != "verified"
    return raised.value.solution


def best(stated, **settings):
    try:
        return pp.solve(stated, **settings)
    except pp.NotConverged as raised:
        return raised.solution


def uniform_points(stated, count=20_000):
    rng = np.random.default_rng(1)
    return {name: rng.uniform(*stated.bounds[name], count) for name in stated.coordinates}


def true_error(solution, answer):
    """For the worst field. `answer` gives the fields in their order, and NaN outside the domain."""
    points = uniform_points(solution.problem)
    truth = np.atleast_2d(answer(**points))
    inside = np.isfinite(truth[0])
    found = solution.predict({name: values[inside] for name, values in points.items()})
    pairs = zip(solution.problem.fields, truth[:, inside], strict=True)
    return np.max([np.sqrt(np.mean((found[name] - true) ** 2)) / true.std() for name, true in pairs])


FIN = problem(["u_xx = 9*u"], ["u = 1 at x = 0", "u_x = 0 at x = 1"])
HEAT = problem(["u_t = u_xx"], ["u = sin(pi*x) at t = 0", "u = 0 on boundary"], {**ROD, "t": (0, 0.2)})
POISSON = problem(["-laplace(u) = 2*pi^2*sin(pi*x)*sin(pi*y)"], ["u = 0 on boundary"], SQUARE)
SPRING = problem(["u_tt + 25*u = 0"], ["u = 1 at t = 0", "u_t = 0 at t = 0"], {"t": (0, 10)})


def fin(x):
    return np.cosh(3 * (1 - x)) / np.cosh(3)


def heat(x, t):
    return np.sin(np.pi * x) * np.exp(-(np.pi**2) * t)


def poisson(x, y):
    return np.sin(np.pi * x) * np.sin(np.pi * y)


def spring(t):
    return np.cos(5 * t)
