"""The standard form means what the user wrote: closed-form solutions satisfy it, and near misses do not."""

import math

import numpy as np
import pytest
from problem.stating import DISC, LAYERS, K, Known, joint_misfit, state

from pinnpoint import Problem
from pinnpoint.notation import field, number
from pinnpoint.problem import Sites, evaluate
from pinnpoint.problem.evaluation import probe_sites

STEP = "where(x < 0.5, 1, 4)"
ENDS = "u = x on boundary"
KINKED, STRAIGHT = ["x", "0.5 + (x - 0.5)/4"], ["x", "x"]
CLAMPED = "u = 0 on boundary; u_x = 0 on boundary"


def misfit(problem, **texts):
    system, fields = problem.system, Known(problem, **texts)
    terms = [(e.residual, None) for e in system.equations] + [(c.residual, c) for c in system.conditions]
    return max(np.abs(evaluate(system, [root], probe_sites(system, c), fields)).max() for root, c in terms)


def value(problem, text, *point, fields=None, piece=None):
    points = problem.standard.clock(np.array([point], dtype=float))
    found = problem.system.geometry.locate(points[:, : len(problem.system.space)])
    sites = Sites(points, found if piece is None else np.array([piece]))
    return evaluate(problem.system, [problem.expression(text).item()], sites, fields).item()


@pytest.mark.parametrize(
    ("domain", "equation", "k", "right", "wrong"),
    [
        ("x", "diff(k*u_x, x) = 0", STEP, KINKED, STRAIGHT),
        ("x", "k*u_xx = 1", STEP, STRAIGHT, KINKED),
        ("x", "k*diff(k*u_x, x) = 1", STEP, KINKED, STRAIGHT),
        (LAYERS, "div(k*grad(u)) = 0", K, KINKED, STRAIGHT),
        (LAYERS, "k*laplace(u) = 0", K, KINKED, STRAIGHT),
        (LAYERS, "div(k*grad(u))/k = 1", K, KINKED, STRAIGHT),
        (LAYERS, "k*div(k*grad(u)) = 1", K, KINKED, STRAIGHT),
        (LAYERS, "div(k*grad(u)) = 0", {"a": "2*u", "b": 4}, KINKED, STRAIGHT),
        ("x", "u_xx = diff(k, x)", STEP, ["x", "4*x - 1.5"], STRAIGHT),
        ("x", "u_xx = u*diff(k, x)", STEP, ["x", "2.5*x - 0.75"], STRAIGHT),
        (LAYERS, "laplace(u) = 2*diff(k, x)", K, ["x", "7*x - 3"], STRAIGHT),
        ("x", "u_xx = diff(abs(x - 0.5), x, 2)", 0, ["x", "3*x - 1"], STRAIGHT),
        ("x", "u_xx = diff(k, x)", "where(x < 0.5, x, 1 - x)", STRAIGHT, KINKED),
        ("x", "diff(k*u, x, 2) = 0", "where(x < 0.5, 1, 2*x)", ["x", "0.5"], STRAIGHT),
        ("x", "-u_xx = 3*delta(x - 0.5)", 0, ["x", "1.5 - 2*x"], STRAIGHT),
        ("x", "-u_xx = 6*delta(1 - 2*x)", 0, ["x", "1.5 - 2*x"], STRAIGHT),
        ("x", "-u_xx = (2 + u)*(x + delta(x - 0.5))", 0, ["x", "1.25 - 1.5*x"], STRAIGHT),
        ("x y", "-laplace(u) = where(y < 2, 3*delta(x - 0.5), 0)", 0, ["x", "1.5 - 2*x"], STRAIGHT),
        ("x", "diff(k*u_x, x) = 3*delta(x - 0.5)", STEP, STRAIGHT, KINKED),
    ],
)
def test_what_is_continuous_at_a_joint(domain, equation, k, right, wrong):
    problem = state("u", domain, equation, ENDS, k=k)
    assert joint_misfit(problem, u=right) < 1e-12
    assert joint_misfit(problem, u=wrong) > 0.1


def test_a_first_order_law_keeps_its_field_continuous():
    problem = state("u p q", LAYERS, "[p, q] = -k*grad(u); div([p, q]) = 0", ENDS, k=K)
    assert joint_misfit(problem, u=KINKED, p=["-1", "-1"], q=["0", "0"]) < 1e-12


def test_a_stepped_beam_keeps_its_moment():
    problem = state("u", "x", "diff(k*u_xx, x, 2) = 0", CLAMPED, k=STEP)
    assert joint_misfit(problem, u=["4*(x - 0.5)^2", "(x - 0.5)^2"]) < 1e-12
    assert joint_misfit(problem, u=["(x - 0.5)^2", "(x - 0.5)^2"]) > 1


@pytest.mark.parametrize("load", ["12*diff(delta(x - 0.5), x)", "diff(24*delta(1 - 2*x), x)"])
def test_a_moment_load_is_macaulays_bracket(load):
    problem = state("u", "x", f"3*u_xxxx = {load}", CLAMPED)
    assert joint_misfit(problem, u=["x^3", "x^3 + 2*(x - 0.5)^2"]) < 1e-12
    assert joint_misfit(problem, u=["x^3", "x^3 - 2*(x - 0.5)^2"]) > 1


def test_a_source_of_zero_strength_is_no_source():
    assert not state("u", "x y", "laplace(u) = Q*delta(x - 0.5)*delta(y - 0.5)", ENDS, Q=0).system.sources


@pytest.mark.parametrize(
    ("domain", "flux", "constants"),
    [("x y", ["2*u_x", "8*u_y"], {"Q": 3}), (LAYERS, ["k*u_x", "k*u_y"], {"k": K, "Q": {"a": 9, "b": 3}})],
)
def test_the_flux_out_of_a_point_source_is_its_strength(domain, flux, constants):
    equation = f"-div([{', '.join(flux)}]) = Q*delta(x - 0.75)*delta(y - 0.5)"
    problem = state("u", domain, equation, ENDS, **constants)
    angle = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    normal = np.array([np.cos(angle), np.sin(angle)])
    points = [0.75, 0.5] + 0.1 * normal.T
    sites = Sites(points, problem.system.geometry.locate(points))
    roots = [problem.expression(text).item() for text in flux]
    outward = (evaluate(problem.system, roots, sites, Known(problem, u="0")) * normal).sum(axis=0)
    assert -outward.mean() * 2 * np.pi * 0.1 == pytest.approx(3)


def test_a_point_source_in_space_is_coulombs():
    problem = state("u", "x y z", "-2*laplace(u) = delta(x - 0.5)*delta(y - 0.5)*delta(z - 0.5)", ENDS)
    assert value(problem, "u", 0.5, 0.5, 0.75, fields=Known(problem, u="0")) == pytest.approx(0.5 / math.pi)


def test_an_impulse_changes_the_velocity():
    problem = state("u", "t", "2*u_tt = 6*delta(t - 0.25)", "u = 0 at t = 0; u_t = 0 at t = 0")
    assert problem.system.breaks == (0.25,)
    assert misfit(problem, u="0") == 0
    assert [value(problem, "u", t, fields=Known(problem, u="0")) for t in (0.2, 0.75)] == [0, 1.5]


def test_conditions_at_the_end_turn_time_round():
    conditions = "u = x^2 - 6 at t = 3; u = x^2 - 2*t on boundary"
    problem = state("u", {"x": (0, 1), "t": (1, 3)}, "u_t + diff(u, t) + 2*u_xx = 0", conditions)
    fields = Known(problem, u="x^2 - 2*t")  # `Known` reads its text in the user's time
    assert problem.standard.mirror == 4
    assert misfit(problem, u="x^2 - 2*t") < 1e-12
    assert value(problem, "u_t + u*t", 1, 1.5, fields=fields) == pytest.approx(-5)
    assert value(problem, "integral(u(x, s) + u_t(x, s), s, 1, t)", 0, 1.5, fields=fields) == pytest.approx(
        -2.25
    )


@pytest.mark.parametrize(
    ("equation", "conditions"),
    [
        ("u_tt = 2", "u = 0 at t = 0; u = 1 at t = 1"),
        ("u_t = 2*t", "u = 0.25 at t = 0.5"),
        ("u_t = 6*t*integral(u(s), s, 0, 1)", "u = 0 at t = 0"),
        ("u_t = 2*t", "u = integral(u, t, 0, 1) - 1/3 at t = 0"),
        ("u_t = 6*integral(u(s), s, 0, t)/t^2", "u = 1 at t = 1"),
    ],
)
def test_time_is_an_axis_where_no_march_will_do(equation, conditions):
    problem = state("u", "t", equation, conditions)
    assert (problem.system.space, problem.system.span) == (("t",), None)
    assert misfit(problem, u="t^2") < 1e-9


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("integral(w*u, x, 0, 1)", 1 / 4),  # the constant w = x moves with the variable
        ("integral(diff(x*u, x), x, 0, 1)", 1),
        ("integral(x*u(s), s, 0, 1)", 0.5 / 3),
        ("integral(abs(x - s), s, 0, 1)", 0.25),
        ("integral(where(x < 0.3, 1, 5), x, 0, 1)", 3.8),
        ("integral(u(s), s, x, 0)", -(0.5**3) / 3),
        ("diff(integral(x*u(s), s, 0, x), x)", 4 / 3 * 0.5**3),
        ("diff(integral(u(s), s, x/2, x), x)", 0.25 - 0.0625 / 2),
    ],
)
def test_integrals(text, expected):
    problem = state("u", "x", "u_xx = 2", ENDS, w="x")
    assert value(problem, text, 0.5, fields=Known(problem, u="x^2")) == pytest.approx(expected)


def test_a_flux_on_a_joint_takes_coefficient_and_slope_from_one_side():
    problem = state("u", "x", "diff(k*u_x, x) = 0", ENDS, k=STEP)
    assert [value(problem, "k*u_x", 0.5, fields=Known(problem, u=KINKED), piece=k) for k in (0, 1)] == [1, 1]


def test_a_flux_condition_takes_the_material_inside():
    conditions = "u = 0 at x = 0; k*u_x = 1 at x = 1"
    problem = state("u", "x", "diff(k*u_x, x) = 0", conditions, k="where(0.5 < x < 1, 4, 1)")
    assert misfit(problem, u=KINKED) < 1e-12


def test_a_where_in_boundary_data_is_read_point_by_point():
    problem = state("u", "x y", "laplace(u) = 0", "u = where(y >= 1, 1, 0) on boundary")
    sites = probe_sites(problem.system, condition := problem.system.conditions[0])
    assert (evaluate(problem.system, [condition.explicit[1]], sites)[0] == (sites.points[:, 1] == 1)).all()


def test_elsewhere_is_what_no_other_condition_on_the_field_covers():
    conditions = "u = 1 at x = 0; dn(u) = 0 elsewhere; v = 0 elsewhere; periodic in y"
    system = state("u v", "x y", "laplace(u) = v; laplace(v) = u", conditions).system
    planes = [{system.geometry.patches[i].plane for i in c.patches} for c in system.conditions]
    assert planes == [{(0, 0)}, {(0, 1)}, {(0, 0), (0, 1)}]


def test_conditions_that_agree_are_kept_once():
    conditions = "u = sin(pi*x) on boundary; 2*u = 0 at x = 1; u = 1 at x = 0.5, y = 0"
    assert len(state("u", "x y", "laplace(u) = 0", conditions).system.conditions) == 1


def test_a_place_near_the_start_of_a_wide_range_stays_where_it_is():
    system = state("u", {"x": (1e-3, 1e4)}, "u_xx = 0", "u = 0 at x = 0.005; u = 1 at x = 1e4").system
    assert system.conditions[0].fixed == (("x", 0.005),)


def test_a_rounded_end_finds_its_face():
    system = state("u", {"x": (0, "2*pi")}, "u_x = 1", "u = 0 at x = 6.283185").system
    assert system.conditions[0].kind == "boundary"


def test_a_narrow_pulse_is_found():
    system = state(
        "u", {"t": (0, 3600)}, "u_t = where(abs(t - 100.02) < 1e-4, 1, 0)", "u = 0 at t = 0"
    ).system
    assert system.breaks == pytest.approx((100.0199, 100.0201), abs=1e-9)


@pytest.mark.parametrize("radius", [0.5, 0.001])
def test_a_circle_becomes_a_piece(radius):
    equation = f"laplace(u) = where((x - 0.1)^2 + y^2 < {radius}^2, 1, 0)"
    volumes = [piece.volume for piece in state("u", DISC, equation, ENDS).system.geometry.pieces]
    assert min(volumes) == pytest.approx(math.pi * radius**2, rel=1e-2)


def test_terms_on_both_sides_cancel():
    assert state("u", "x", "u_xx + u_x = u_xx + 1", "u = 0 at x = 0").system.equations[0].residual is (
        field("u", "x") - number(1)
    )


def test_a_weak_form_gives_its_equation_and_natural_conditions():
    problem = Problem(
        fields=["u"],
        tests={"v": "u"},
        equations=["dot(grad(u), grad(v)) = -2*v", "3*u*v = 5*v at x = 1"],
        conditions=["u = 0 at x = 0"],
        domain={"x": (0, 1), "y": (0, 1)},
    )
    assert misfit(problem, u="x^2") < 1e-12 < misfit(problem, u="x^2 + x")
