"""The grid estimator measures errors that are known, and doubts whatever it cannot measure."""

import time

import numpy as np
import pytest
from classical.grid_cases import CASES, RING, XT, XY, Case, T, X

from pinnpoint.classical.grid import GridEstimator
from pinnpoint.errors import ClassicalFailure
from pinnpoint.problem import Timeline, Window


def estimate(case, fields, spreads=None, tol=1e-4, **options):
    window = Window(*(case.system.span or (0, 0)), fields)
    spreads = case.spreads if spreads is None else np.array(spreads)
    return GridEstimator(case.system).estimate([window], spreads, tol=tol, **options)


def objection(case, *texts, tol=1e-3):
    """Why the fields are not vouched for; empty if they are."""
    try:
        result = estimate(
            case, case.formulas(texts), [1.0] * len(texts), tol, deadline=time.perf_counter() + 2
        )
    except ClassicalFailure as failure:
        return str(failure)
    return result.doubt or ("the error is large" if result.rms.max() > tol else "")


@pytest.mark.parametrize("size", [0.05, 1e-8])
@pytest.mark.parametrize("name", CASES)
def test_a_known_error_is_found(name, size):
    case = CASES[name]
    fields = case.perturbed(size)
    result = estimate(case, fields, tol=size)
    assert not result.doubt
    assert result.rms[0] == pytest.approx(case.error(fields), rel=0.05)
    error = case.values(case.truth, result.sites) - case.values(fields, result.sites)
    assert (np.std(result.values.T - error, axis=1) < 0.15 * result.rms[0]).all()


@pytest.mark.parametrize("name", ["oscillator", "heat", "viscous front", "wake"])
def test_exact_fields_have_no_error(name):
    result = estimate(CASES[name], CASES[name].truth, tol=1e-9)
    assert not result.doubt
    assert result.rms.max() < 1e-11


def test_a_rough_estimate_is_close_untested_and_repeatable():
    case = CASES["viscous front"]
    first, second = (estimate(case, case.perturbed(1e-3), rough=True) for _ in range(2))
    assert first.uncertainty == np.inf
    assert first.rms[0] == pytest.approx(case.error(case.perturbed(1e-3)), rel=0.2)
    assert (first.values == second.values).all()


ROD = Case({"u": "sin(pi*x)"}, "u_xx = -pi^2*sin(pi*x)", "u = 0 on boundary", X)
BAR = Case({"u": "exp(-t)*sin(pi*x)"}, "pi^2*u_t = u_xx", "u = sin(pi*x) at t = 0; u = 0 on boundary", XT)
SQUARE = Case({"u": "x*y"}, "laplace(u) = 0", "u = x*y on boundary", XY)


@pytest.mark.parametrize(
    ("case", "error", "rms"),
    [
        (ROD, "sin(200*pi*x)", 0.5**0.5),
        (ROD, "sin(3000*x)*1e-3 + x*(1 - x)", 30**-0.5),
        (ROD, "exp(-x/1e-4)", 5e-5**0.5),
        (ROD, "exp(-((x - 0.37)/3e-3)^2)", (3e-3 * (np.pi / 2) ** 0.5) ** 0.5),
        (ROD, "tanh((x - 0.37)/1e-5)", 1.0),
        (BAR, "sin(40*x)*sin(90*t)", 0.5),
        (BAR, "exp(-t/1e-4)*sin(pi*x)", 2.5e-5**0.5),
        (BAR, "tanh((x - 0.3 - 0.2*t)/3e-3)", 1.0),
        (BAR, "erfc(x/sqrt(t))", 0.469),
        (SQUARE, "sin(30*x)*sin(50*y)", 0.5),
        (SQUARE, "(x^2 + y^2)^0.25", 0.875),
        (SQUARE, "atan2(y, x)", 0.888),
    ],
)
def test_sharp_and_oscillating_errors_do_not_alias(case, error, rms):
    result = estimate(case, case.formulas([f"{case.exact['u']} + 1e-5*({error})"]), tol=1e-7)
    assert not result.doubt
    assert result.rms[0, 0] == pytest.approx(1e-5 * rms, rel=0.25)


def test_a_narrow_source_that_the_fields_ignore_is_found():
    peak = "exp(-((x - 0.31)^2 + (y - 0.62)^2)/4e-3^2)/(pi*4e-3^2)"
    case = Case({"u": "0*x"}, f"-laplace(u) = {peak}", "u = 0 on boundary", XY)
    k = np.arange(1, 200)
    modes = np.outer(np.sin(0.31 * np.pi * k), np.sin(0.62 * np.pi * k)) / np.add.outer(k**2, k**2)
    assert estimate(case, case.truth, [1.0]).rms[0, 0] == pytest.approx(
        2 * np.linalg.norm(modes) / np.pi**2, rel=0.1
    )


def test_a_kink_at_the_seam_is_an_error_although_the_residual_is_zero():
    case = Case({"u": "x^2 + 2*t"}, "u_t = u_xx", "u = x^2 at t = 0; periodic in x", {"x": (-1, 1), **T})
    x, t = np.meshgrid(np.linspace(-1, 1, 201), np.linspace(0, 1, 201))
    exact = 1 / 3 + sum(
        4 * (-1) ** k / (k * np.pi) ** 2 * np.cos(k * np.pi * x) * np.exp(-((k * np.pi) ** 2) * t)
        for k in range(1, 60)
    )
    assert estimate(case, case.truth).rms[0, 0] == pytest.approx(
        np.mean((exact - x**2 - 2 * t) ** 2) ** 0.5, rel=0.02
    )


def test_a_velocity_that_jumps_in_a_corner_drives_no_false_pressure():
    case = CASES["wake"]
    u, v, p = case.exact.values()
    fields = case.formulas(
        [f"{u} + 0.05*(1 - x)*(1 - y)/((1 - x)^2 + (1 - y)^2 + 30*((1 - x)^2 + (1 - y)^2)^2)", v, p]
    )
    result = estimate(case, fields, tol=1e-2)
    assert not result.doubt
    assert (result.rms[0] / case.spreads).max() == pytest.approx(
        case.error(fields)[0] / case.spreads[0], rel=0.2
    )


def test_a_jump_at_a_joint_is_cancelled():
    case = CASES["two materials"]
    fields = case.formulas([f"{case.exact['u']} + where(x < 0.5, 1e-4*x, 0)"])
    assert estimate(case, fields).rms[0] == pytest.approx(case.error(fields), rel=0.02)


@pytest.mark.parametrize("name", ["oscillator", "vibrating beam", "heat as a pair", "vortex"])
def test_windows_that_jump_are_measured_one_by_one(name):
    case = CASES[name]
    windows = [
        Window(0, 0.3, case.truth),
        Window(0.3, 0.7, case.perturbed(1e-4)),
        Window(0.7, 1, case.perturbed(-1e-3, 3)),
    ]
    for since in (0, 1):
        result = GridEstimator(case.system).estimate(windows, case.spreads, tol=1e-4, since=since)
        assert not result.doubt
        assert result.final.shape == result.rms.shape == (3 - since, len(case.exact))
        total = np.sqrt(np.array([0.3, 0.4, 0.3])[since:] @ result.rms**2)
        assert total == pytest.approx(case.error(Timeline(tuple(windows))), rel=0.1)


def test_earlier_windows_are_taken_as_exact():
    case = Case({"u": "exp(t)"}, "u_t = u", "u = 1 at t = 0", T)
    windows = [Window(0, 0.5, case.formulas(["2*exp(t)"])), Window(0.5, 1, case.formulas(["2.001*exp(t)"]))]
    result = GridEstimator(case.system).estimate(windows, case.spreads, tol=1e-4, since=1)
    assert result.final[0, 0] == pytest.approx(1e-3 * np.e, rel=1e-3)


@pytest.mark.parametrize(("length", "period", "size"), [(1e-9, 1e-12, 1e9), (1e6, 1e9, 1e-9)])
def test_units_do_not_matter(length, period, size):
    def quotients(length, period, size):
        exact = {"u": f"{size}*exp(-t/{period})*cos(x/{length})", "q": f"exp(-t/{period})*sin(x/{length})"}
        case = Case(
            exact,
            f"{period / size}*u_t = -{length}*q_x; q = -{length / size}*u_x",
            f"u = {exact['u']} at t = 0; q = 0 at x = 0; u = {exact['u']} at x = {length}",
            {"x": (0, length), "t": (0, period)},
        )
        return estimate(case, case.perturbed(1e-5)).rms[0] / case.spreads

    assert quotients(length, period, size) == pytest.approx(quotients(1, 1, 1), rel=1e-2)


@pytest.mark.parametrize(
    ("equation", "conditions", "domain", "fields", "reason"),
    [
        ("u_xx + pi^2*u = 0", "u = 0 on boundary", X, "sin(pi*x)", "singular"),
        ("laplace(u) + 5*pi^2*u = 0", "u = 0 on boundary", XY, "0*x", "singular"),
        ("u_xxxx = 0", "u = 0 at x = 0; u_xx = 0 on boundary; u_xxx = 0 at x = 1", X, "x", "singular"),
        ("u = 3*integral(x*s*u(s), s, 0, 1) + u_xx", "u = x*u_x at x = 1; u = 0 at x = 0", X, "x", ""),
        ("laplace(u) = 1", "dn(u) = 0 on boundary; u = 0 at x = 0, y = 0", XY, "0*x", "No solution"),
        ("u_xx = 0.1 - sin(x)", "periodic in x; u = 0 at x = 0", {"x": RING["x"]}, "sin(x)", "No solution"),
        ("u_xx + 5*exp(u) = 0", "u = 0 on boundary", X, "4*x*(1 - x)", "Newton"),
        ("u_t = u^2", "u = 2 at t = 0", T, "2/(1 - 2*t*(1 - t))", "blows up"),
        ("u_t + u_x = 0", "u = sin(x) at t = 0; u = sin(-t) on boundary", XT, "sin(x - t)", "No solution"),
        ("u_t + u*u_x = 0", "u = 1 + x at t = 0", XT, "(1 + x)/(1 + t)", "under-determined"),
        ("u_t = 1e9*u", "u = 1e-30 at t = 0", T, "0*t", "No two grids"),
        ("u_t = 500*u*(1 - u)", "u = 1e-12 at t = 0", T, "0*t", "large"),
        ("u_t = u_xx + 500*u*(1 - u)", "u = 1e-12 at t = 0; u_x = 0 on boundary", XT, "0*t", "large"),
        (
            "u_t + u*u_x = 0",
            "u = -sin(pi*x) at t = 0; u = 0 on boundary",
            {"x": (-1, 1), **T},
            "(x - tanh(300*x))/(t + 0.3)",
            "",
        ),
        ("u_t + u*u_x = 0", "u = tanh(1e4*x) at t = 0", {"x": (-1, 1), **T}, "tanh(1e4*x)", ""),
    ],
)
def test_what_cannot_be_right_is_not_vouched_for(equation, conditions, domain, fields, reason):
    found = objection(Case({"u": fields}, equation, conditions, domain), fields)
    assert found
    assert reason in found


def test_a_passed_deadline_is_a_failure_with_its_reason():
    with pytest.raises(ClassicalFailure, match="time ran out"):
        estimate(CASES["heat"], CASES["heat"].truth, deadline=0.0)
