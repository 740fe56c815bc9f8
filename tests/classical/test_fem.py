"""The finite-element solver against closed forms."""

import math

import numpy as np
import pytest

from pinnpoint.classical.fem import linear, solve_on_mesh
from pinnpoint.classical.fem.form import weak_form
from pinnpoint.classical.fem.levels import Level, Levels
from pinnpoint.classical.fem.steady import Accuracy
from pinnpoint.errors import ClassicalFailure, ProblemError
from pinnpoint.geometry import refine
from pinnpoint.problem import Problem, evaluate, interior_sites

SQUARE = {"x": (0, 1), "y": (0, 1)}
CUBE = {**SQUARE, "z": (0, 1)}
DISC = {"domain": {"shape": "disc"}, "shapes": {"disc": {"ball": [0, 0], "radius": 1}}}
STRESS = {
    "sxx": "(lam + 2*mu)*u_x + lam*v_y",
    "syy": "lam*u_x + (lam + 2*mu)*v_y",
    "sxy": "mu*(u_y + v_x)",
}
ELASTIC = ["diff(sxx, x) + diff(sxy, y) = 0", "diff(sxy, x) + diff(syy, y) = 0"]
STOKES = ["p_x = laplace(u)", "p_y = laplace(v)", "u_x + v_y = 0"]


def problem(equations, conditions, domain=SQUARE, fields="u", **tables):
    return Problem(fields=list(fields), equations=equations, conditions=conditions, domain=domain, **tables)


def error(stated, fields, text, exact):
    """RMS distance between two expressions, over the second's RMS."""
    sites = interior_sites(stated.system, 2000, np.random.default_rng(0))
    found, wanted = evaluate(
        stated.system, [stated.expression(t).item() for t in (text, exact)], sites, fields
    )
    return np.sqrt(np.mean((found - wanted) ** 2) / np.mean(wanted**2))


def on_level(stated, mesh, degree=2, times=None):
    return Levels(weak_form(stated.system), False).solve(Level(mesh, degree, times), Accuracy()).fields


def order(stated, size, degree, text, exact):
    geometry = stated.system.geometry
    coarse = geometry.mesh(size)
    errors = [
        error(stated, on_level(stated, m, degree), text, exact) for m in (coarse, refine(geometry, coarse))
    ]
    return math.log2(errors[0] / errors[1])


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize(("domain", "size"), [({"x": (0, 1)}, 0.1), (SQUARE, 0.1), (CUBE, 0.25)])
def test_order_in_space(domain, size, degree):
    exact = f"exp({' + '.join(domain)})"
    stated = problem(
        [f"laplace(u) = {len(domain)}*{exact}"],
        [f"u_x + 2*u = 3*{exact} at x = 1", f"u = {exact} elsewhere"],
        domain,
    )
    assert order(stated, size, degree, "u", exact) == pytest.approx(degree + 1, abs=0.2)
    assert order(stated, size, degree, "u_x", exact) == pytest.approx(degree, abs=0.2)


@pytest.mark.parametrize("condition", ["u = w", "dn(u) + u = dn(w) + w"])
def test_a_curved_boundary_keeps_third_order(condition):
    stated = problem(
        ["laplace(u) = 0"], [f"{condition} on boundary"], constants={"w": "exp(x)*cos(y)"}, **DISC
    )
    assert order(stated, 0.2, 2, "u", "w") > 2.8


def test_taylor_hood_orders():
    stated = problem(
        [
            "p_x - laplace(u) = diff(r, x) - laplace(a)",
            "p_y - laplace(v) = diff(r, y) - laplace(b)",
            STOKES[2],
        ],
        ["u = a on boundary", "v = b on boundary", "p = r at x = 0.5, y = 0.5"],
        fields="uvp",
        constants={"a": "sin(2*x)*cos(2*y)", "b": "-cos(2*x)*sin(2*y)", "r": "exp(2*x*y)"},
    )
    assert order(stated, 0.125, 2, "u", "a") > 2.8
    assert order(stated, 0.125, 2, "p", "r") > 1.8


@pytest.mark.parametrize(
    ("equation", "start", "exact"),
    [
        ("u_t = u_xx - 3*u", ["u = 1 at t = 0"], "exp(-3*t)"),
        ("u_tt = u_xx - 9*u", ["u = 1 at t = 0", "u_t = 0 at t = 0"], "cos(3*t)"),
        ("u_t = u_xx - u^2", ["u = 1 at t = 0"], "1/(1 + t)"),
    ],
)
def test_order_in_time(equation, start, exact):
    """Between its nodes, the method's polynomial is of fourth order."""
    stated = problem([equation], [*start, "dn(u) = 0 on boundary"], {"x": (0, 1), "t": (0, 1)})
    mesh = stated.system.geometry.mesh(0.5)
    errors = [error(stated, on_level(stated, mesh, 1, np.linspace(0, 1, n + 1)), "u", exact) for n in (8, 16)]
    assert math.log2(errors[0] / errors[1]) == pytest.approx(4, abs=0.2)


ROD = {"x": (0, 1)}
CASES = {
    "radiation": (
        problem(["2*u_xx = 0"], ["2*dn(u) = 500 at x = 0", "-2*u_x = 5e-8*(u^4 - 300^4) at x = 1"], ROD),
        {"u": "(1e10 + 300^4)^0.25 + 250*(1 - x)"},
    ),
    "conductivity that follows the field": (
        problem(["diff(u*u_x, x) = 0"], ["u = 1 at x = 0", "u_x = 0.75 at x = 1"], ROD),
        {"u": "sqrt(1 + 3*x)"},
    ),
    "not in divergence form": (
        problem(["(1 + x)*u_xx = 1"], ["u = 0 at x = 0", "u_x = log(2) + 1 at x = 1"], ROD),
        {"u": "(1 + x)*log(1 + x)"},
    ),
    "point load": (
        problem(["-u_xx = delta(x - 0.25)"], ["u = 0 on boundary"], ROD),
        {"u": "min(0.75*x, 0.25*(1 - x))"},
    ),
    "a source narrower than the first mesh": (
        problem(["-u_xx = 1 + 1e4*exp(-((x - 0.437)/2e-4)^2)"], ["u = 0 on boundary"], ROD),
        {"u": "x*(1 - x)/2 + 2*sqrt(pi)*min(0.563*x, 0.437*(1 - x))"},
    ),
    "a pulse shorter than the first steps": (
        problem(
            ["u_t = u_xx + 1 + 1e5*exp(-((t - 0.437)/1e-5)^2)"],
            ["u = 0 at t = 0", "dn(u) = 0 on boundary"],
            {**ROD, "t": (0, 1)},
        ),
        {"u": "t + sqrt(pi)/2*(1 + erf((t - 0.437)/1e-5))"},
    ),
    "boundary layer": (
        problem(["u_x = 1e-3*u_xx"], ["u = 0 at x = 0", "u = 1 at x = 1"], ROD),
        {"u": "exp(1000*(x - 1))"},
    ),
    "transport alone": (
        problem(["-u_x - u_y = 0"], ["u = sin(3*x - 3*y) at x = 0", "u = sin(3*x - 3*y) at y = 0"]),
        {"u": "sin(3*x - 3*y)"},
    ),
    "periodic": (
        problem(["laplace(u) = 0"], ["periodic in x", "u = sin(2*pi*x + 1)*exp(-2*pi*y) elsewhere"]),
        {"u": "sin(2*pi*x + 1)*exp(-2*pi*y)"},
    ),
    "a pinned level": (
        problem(["laplace(u) = -pi^2*cos(pi*x)"], ["dn(u) = 0 on boundary", "u = 3 at x = 0, y = 0"]),
        {"u": "2 + cos(pi*x)"},
    ),
    "a round inclusion": (
        problem(
            ["div(k*grad(u)) = 0"],
            ["u = x on disc"],
            {"shape": "disc + core"},
            shapes={**DISC["shapes"], "core": {"ball": [0, 0], "radius": 0.5}},
            constants={"k": {"core": 3, "disc": 1}},
        ),
        {"u": "where(x^2 + y^2 < 0.25, x/2, x*(1 - 0.125/(x^2 + y^2)))/0.875"},
    ),
    "a pressed ring, by symmetry planes": (
        problem(
            ELASTIC,
            [
                "dot([[sxx, sxy], [sxy, syy]], normal) = -1e6*normal on bore",
                "dot([[sxx, sxy], [sxy, syy]], normal) = [0, 0] on ring",
                *("dot([u, v], normal) = 0 on quarter", "sxy = 0 on quarter"),
            ],
            {"shape": "(ring - bore) & quarter"},
            "uv",
            shapes={
                "ring": {"ball": [0, 0], "radius": 2},
                "bore": {"ball": [0, 0], "radius": 1},
                "quarter": {"box": [[0, 0], [3, 3]]},
            },
            constants={"lam": 1e11, "mu": 8e10, **STRESS},
        ),
        {"u": "1e6/6*x*(1/(lam + mu) + 4/mu/(x^2 + y^2))"},
    ),
    "elasticity held at points": (
        problem(
            ELASTIC,
            [
                "dot([[sxx, sxy], [sxy, syy]], normal) = [dot([y, 0], normal), 0] on boundary",
                *("u = 0 at x = 0, y = 0", "v = 0 at x = 0, y = 0", "v = 0 at x = 1, y = 0"),
            ],
            fields="uv",
            constants={"lam": 0, "mu": 0.5, **STRESS},
        ),
        {"u": "x*y - y/2", "v": "(x - x^2)/2"},
    ),
    **{
        f"channel with {outlet[0]}": (
            problem(
                STOKES,
                ["u = y*(1 - y) elsewhere", "v = 0 elsewhere", *(f"{one} at x = 1" for one in outlet)],
                fields="uvp",
            ),
            {"u": "y*(1 - y)", "p": "2*(1 - x)"},
        )
        for outlet in (
            ["u_x - p = 0", "v_x = 0"],
            ["p = 0", "v = 0", "u_x = 0"],
            ["2*u_x - p = 0", "u_y + v_x = 1 - 2*y"],
        )
    },
    "a field without a time derivative": (
        problem(
            ["w = u_xx", "u_t = w"],
            ["u = sin(pi*x) at t = 0", "u = 0 on boundary"],
            {**ROD, "t": (0, 0.2)},
            "uw",
        ),
        {"u": "sin(pi*x)*exp(-pi^2*t)", "w": "-pi^2*sin(pi*x)*exp(-pi^2*t)"},
    ),
    "a source that is switched off": (
        problem(
            ["u_t = u_xx + where(t < 0.3, 1, 0)"],
            ["u = 0 at t = 0", "dn(u) = 0 on boundary"],
            {**ROD, "t": (0, 1)},
        ),
        {"u": "min(t, 0.3)"},
    ),
    "the user's own weak form": (
        problem(
            ["dot(grad(u), grad(w)) + u*w = 0", "(u - 2*exp(1))*w = 0 at x = 1"],
            ["u = 1 at x = 0"],
            tests={"w": "u"},
        ),
        {"u": "exp(x)"},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_closed_forms(name):
    stated, exact = CASES[name]
    found = solve_on_mesh(stated.system, 1e-3)
    assert found.error <= 1e-3
    for field, text in exact.items():
        assert error(stated, found.fields, field, text) <= 1.2 * found.error + 1e-8


def test_navier_stokes():
    stated = problem(
        ["u*u_x + v*u_y + p_x = laplace(u)/40", "u*v_x + v*v_y + p_y = laplace(v)/40", STOKES[2]],
        ["u = a on boundary", "v = k/(2*pi)*exp(k*x)*sin(2*pi*y) on boundary", "p = 0 at x = 0, y = 0"],
        fields="uvp",
        constants={"k": "20 - sqrt(400 + 4*pi^2)", "a": "1 - exp(k*x)*cos(2*pi*y)"},
    )
    fields = on_level(stated, stated.system.geometry.mesh())
    assert error(stated, fields, "u", "a") < 1e-3
    assert error(stated, fields, "p", "(1 - exp(2*k*x))/2") < 3e-3


def test_a_layer_too_thin_for_the_mesh_does_not_spread():
    stated = problem(["u_x + u_y = 1e-6*laplace(u) + 1"], ["u = 0 on boundary"])
    fields = on_level(stated, stated.system.geometry.mesh(1 / 24))
    points = np.array([[0.5, 0.2], [0.2, 0.5]])
    (found,) = fields.read([stated.expression("u").item()], points, np.zeros(2, dtype=int))
    assert found == pytest.approx(0.2, abs=0.01)


def test_units_do_not_matter():
    def solved(metre, pascal):
        stated = problem(
            [f"p_{a} = {pascal}*laplace({w})" for a, w in ("xu", "yv")] + [STOKES[2]],
            [
                f"u = x*sin(y/{metre}) on boundary",
                f"v = {metre}*cos(y/{metre}) on boundary",
                "p = 0 at x = 0, y = 0",
            ],
            {"x": (0, metre), "y": (0, metre)},
            "uvp",
        )
        return solve_on_mesh(stated.system, 1e-2)

    first, second = solved(1, 1), solved(1e-4, 1e9)
    assert first.method == second.method
    assert first.error == pytest.approx(second.error, rel=1e-4)


@pytest.mark.parametrize("time", [False, True])
def test_multigrid_agrees_with_a_direct_solve(monkeypatch, time):
    stated = problem(
        ["u_t = laplace(u) + 1" if time else "laplace(u) = 1"],
        ["u = x*y on boundary", *["u = x*y at t = 0"] * time],
        CUBE | ({"t": (0, 1)} if time else {}),
    )
    mesh, times = stated.system.geometry.mesh(0.2), np.array([0, 1.0]) if time else None
    direct = on_level(stated, mesh, 2, times)
    monkeypatch.setitem(linear.DIRECT_UNKNOWNS, 3, 0)
    monkeypatch.setitem(linear.FALLBACK_UNKNOWNS, 3, 0)
    assert on_level(stated, mesh, 2, times).states == pytest.approx(direct.states, abs=1e-8)


@pytest.mark.parametrize(
    ("equation", "conditions", "words"),
    [
        ("u_xxxx = 1", ["u = 0 on boundary", "u_x = 0 on boundary"], "above second order"),
        ("u_xx = integral(u(s), s, 0, 1) + 1", ["u = 0 on boundary"], "integral"),
        ("u_xx = 1", ["u = 0 at x = 0", "u_x = 0 at x = 0"], "neither the value"),
        ("u_xx + u_xx^3 = 1", ["u = 0 on boundary"], "not a divergence"),
    ],
)
def test_no_weak_form(equation, conditions, words):
    with pytest.raises(ProblemError, match=f"no weak form.*{words}"):
        solve_on_mesh(problem([equation], conditions, ROD).system, 1e-3)


@pytest.mark.parametrize(
    ("stated", "words"),
    [
        (problem(["laplace(u) = 1"], ["dn(u) = 0 on boundary", "u = 0 at x = 0, y = 0"]), "do not balance"),
        (problem(["u_xx + 4*exp(u) = 0"], ["u = 0 on boundary"], ROD), "Newton"),
        (problem(["u_xx + pi^2*u = 1"], ["u = 0 on boundary"], ROD), "resonance"),
        (problem(["u_xx + pi^2*u = sin(2*pi*x)"], ["u = 0 on boundary"], ROD), "resonance"),
        (
            problem(
                ELASTIC,
                [
                    "dot([[sxx, sxy], [sxy, syy]], normal) = normal on boundary",
                    *("u = 0 at x = 0, y = 0", "v = 0 at x = 0, y = 0"),
                ],
                fields="uv",
                constants={"lam": 1, "mu": 1, **STRESS},
            ),
            "rigid motion",
        ),
    ],
)
def test_no_single_solution(stated, words):
    with pytest.raises(ClassicalFailure, match=words):
        solve_on_mesh(stated.system, 1e-3)
