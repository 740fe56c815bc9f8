"""The finite-element error estimate, for fields whose error is known."""

from dataclasses import dataclass

import numpy as np
import pytest

from pinnpoint.classical.fem import FemEstimator
from pinnpoint.notation import derivative
from pinnpoint.notation.tree import select
from pinnpoint.problem import Problem, Sites, Timeline, Window, evaluate, interior_sites

SQUARE = {"x": (0, 1), "y": (0, 1)}
WIGGLE = "1e-6*(sin(17*x + 1)*cos(13*y) + 0.3*x)"
ROD = {"x": (0, 1), "t": (0, 1)}


@dataclass
class Formulas:
    """Fields given as text: one for each field, or a list with one for each piece."""

    problem: Problem
    texts: dict

    def read(self, wanted, points, piece):
        def tree(name):
            texts = [self.texts[name]] if isinstance(self.texts[name], str) else self.texts[name]
            return select([self.problem.expression(text).item() for text in texts])

        roots = [derivative(tree(slot.data[0]), slot.data[1]) for slot in wanted]
        return list(evaluate(self.problem.system, roots, Sites(points, piece)))


def problem(equations, conditions, domain=SQUARE, fields="u", **tables):
    return Problem(fields=list(fields), equations=equations, conditions=conditions, domain=domain, **tables)


def estimated(stated, windows, **options):
    spreads = np.ones(len(stated.fields))
    return FemEstimator(stated.system).estimate(windows, spreads, **({"tol": 1e-7} | options))


def assert_close(stated, windows, exact, within=0.1):
    found = estimated(stated, windows)
    assert not found.doubt
    assert found.uncertainty <= 0.25
    slots = [stated.expression(name).item() for name in stated.fields]

    def errors(sites):
        pair = Formulas(stated, exact), Timeline(tuple(windows))
        return np.subtract(*(evaluate(stated.system, slots, sites, fields) for fields in pair)).T

    for rms, window in zip(found.rms, windows, strict=True):
        sites = interior_sites(stated.system, 4000, np.random.default_rng(1), (window.start, window.end))
        assert rms == pytest.approx(np.sqrt(np.mean(errors(sites) ** 2, axis=0)), rel=within)
    true = errors(found.sites)
    assert np.linalg.norm(found.values - true) < 2 * within * np.linalg.norm(true)


def steady(stated, **texts):
    return [Window(0, 0, Formulas(stated, texts))]


def test_a_small_error_beside_curved_boundaries():
    stated = problem(
        ["laplace(u) = 0"],
        ["u = w on plate", "dn(u) = dn(w) on hole"],
        {"shape": "plate - hole"},
        shapes={"plate": {"ball": [0, 0], "radius": 1}, "hole": {"ball": [0.1, 0], "radius": 0.3}},
        constants={"w": "log(x^2 + y^2) + x"},
    )
    assert_close(stated, steady(stated, u=f"w + {WIGGLE}"), {"u": "w"})


def test_a_singular_error_at_a_re_entrant_corner():
    stated = problem(
        ["laplace(u) = 0"],
        ["u = w on boundary"],
        {"shape": "square - cut"},
        shapes={"square": {"box": [[-1, -1], [1, 1]]}, "cut": {"box": [[0, 0], [1, 1]]}},
        constants={"w": "(x^2 + y^2)^(1/3)*sin(2/3*(3*pi/4 - atan2(y - x, -x - y)))"},
    )
    given = "w + 1e-5*(x^2 + y^2)^(1/4)*(1 + x/sqrt(x^2 + y^2))*exp(-9*(x^2 + y^2))"
    assert_close(stated, steady(stated, u=given), {"u": "w"})


@pytest.mark.parametrize("corner", ["cut", "far"])
def test_fields_that_depend_on_direction_at_an_insulated_corner(corner):
    """The residual is like 1/r^2 there, which quadrature alone takes for a point source."""
    stated = problem(
        ["laplace(u) = 0"],
        ["u = w at x = -1", "dn(u) = dn(w) elsewhere"],
        {"shape": "square - cut"},
        shapes={"square": {"box": [[-1, -1], [1, 1]]}, "cut": {"box": [[0, 0], [1, 1]]}},
        constants={"w": "x*y", **({"a": "x", "b": "y"} if corner == "cut" else {"a": "x - 1", "b": "y + 1"})},
    )
    given = "w + 1e-5*(a^2/(a^2 + b^2) + 0.7*a/sqrt(a^2 + b^2))*exp(-30*(a^2 + b^2))"
    assert_close(stated, steady(stated, u=given), {"u": "w"}, within=0.15)


def test_fields_that_jump_at_a_joint():
    stated = problem(
        ["div(k*grad(u)) = 0"],
        ["u = 0 at y = 0", "k*dn(u) = 1 at y = 1", "dn(u) = 0 elsewhere"],
        constants={"k": "where(y < 0.5, 1, 300)"},
    )
    exact = ["y", "0.5 + (y - 0.5)/300"]
    given = [f"{exact[0]} + {WIGGLE}", f"{exact[1]} + 1e-6*(1 + sin(5*x) + y^2)"]
    assert_close(stated, steady(stated, u=given), {"u": exact})


def test_fields_that_are_not_quite_periodic():
    stated = problem(["laplace(u) = 0"], ["periodic in x", "u = y elsewhere"])
    assert_close(stated, steady(stated, u=f"y + {WIGGLE}"), {"u": "y"})


@pytest.mark.parametrize("size", [1e-6, 0.3])
def test_a_nonlinear_equation(size):
    stated = problem(["div(u*grad(u)) = 0"], ["u = sqrt(1 + 3*x) on boundary"])
    assert_close(stated, steady(stated, u=f"sqrt(1 + 3*x) + {size}*sin(5*x + 7*y)"), {"u": "sqrt(1 + 3*x)"})


def test_flow_with_a_pinned_pressure():
    stated = problem(
        ["u*u_x + v*u_y + p_x = laplace(u)/20", "u*v_x + v*v_y + p_y = laplace(v)/20", "u_x + v_y = 0"],
        ["u = y*(1 - y) on boundary", "v = 0 on boundary", "p = 0 at x = 0, y = 0"],
        fields="uvp",
    )
    exact = {"u": "y*(1 - y)", "v": "0", "p": "-x/10"}
    given = {name: f"{text} + 1e-6*cos({k}*x + 5*y)" for k, (name, text) in enumerate(exact.items(), 3)}
    assert_close(stated, steady(stated, **given), exact)


@pytest.mark.parametrize(
    ("equation", "more", "exact"),
    [
        ("u_t = u_xx/10", [], "sin(pi*x)*exp(-pi^2*t/10)"),
        ("u_tt = u_xx", ["u_t = 0 at t = 0"], "sin(pi*x)*cos(pi*t)"),
    ],
)
def test_windows_that_jump_at_the_hand_over(equation, more, exact):
    stated = problem([equation], ["u = sin(pi*x) at t = 0", "u = 0 on boundary", *more], ROD)
    windows = [
        Window(0, 0.4, Formulas(stated, {"u": f"{exact} + 1e-6*sin(9*x + 20*t)"})),
        Window(0.4, 1, Formulas(stated, {"u": f"{exact} + 3e-6*cos(4*x - 11*t)"})),
    ]
    assert_close(stated, windows, {"u": exact})


def test_earlier_windows_can_be_taken_as_exact():
    stated = problem(["u_t = u_xx"], ["u = 0 at t = 0", "dn(u) = 0 on boundary"], ROD)
    windows = [
        Window(0, 0.5, Formulas(stated, {"u": "1"})),
        Window(0.5, 0.75, Formulas(stated, {"u": "1.25"})),
    ]
    found = estimated(stated, windows, since=1)
    assert found.rms == pytest.approx(np.array([[0.25]]))
    assert found.final == pytest.approx(np.array([[0.25]]))


def test_a_rough_estimate_is_near_but_untested():
    stated = problem(["laplace(u) = 0"], ["u = x*y on boundary"])
    windows = steady(stated, u=f"x*y + {WIGGLE}")
    rough = estimated(stated, windows, rough=True)
    assert rough.uncertainty == np.inf
    assert rough.rms == pytest.approx(estimated(stated, windows).rms, rel=0.1)


def test_a_flow_that_leaks_over_time_is_doubted():
    stated = problem(
        ["u_t + p_x = laplace(u)", "v_t + p_y = laplace(v)", "u_x + v_y = 0"],
        [
            "u = x*t on boundary",
            "v = 0 on boundary",
            "u = 0 at t = 0",
            "v = 0 at t = 0",
            "p = 0 at x = 0, y = 0",
        ],
        {"x": (0, 1), "y": (0, 0.25), "t": (0, 1)},
        "uvp",
    )
    windows = [Window(0, 1, Formulas(stated, {"u": "x*t", "v": "0", "p": "0"}))]
    assert "do not balance" in estimated(stated, windows).doubt


def test_doubts():
    stated = problem(["laplace(u) = 0"], ["u = 0 on boundary"])
    assert "time" in estimated(stated, steady(stated, u="1e-3*sin(90*x)"), deadline=0).doubt
    leaking = problem(["laplace(u) = 1e-6"], ["dn(u) = 0 on boundary", "u = 0 at x = 0, y = 0"])
    assert "do not balance" in estimated(leaking, steady(leaking, u="0")).doubt
    ringing = problem(["u_xx + pi^2*u = 0"], ["u = 0 on boundary"], {"x": (0, 1)})
    assert "resonance" in estimated(ringing, steady(ringing, u="sin(pi*x)")).doubt
