"""Problems built so that two grids, two meshes or two networks could agree on a wrong answer.

Most tests hand an estimator the exact solution of the problem without its hidden part, which is what a
network that never saw that part would learn.
"""

import numpy as np
import pytest

import pinnpoint as pp
from pinnpoint.classical.blind_spots import blind_spot
from pinnpoint.classical.fem import FemEstimator, solve_on_mesh
from pinnpoint.classical.fem.adaptive import pairs
from pinnpoint.classical.fem.form import weak_form
from pinnpoint.classical.fem.levels import Levels
from pinnpoint.classical.fem.solver import first_level
from pinnpoint.classical.fem.steady import Accuracy
from pinnpoint.classical.grid import GridEstimator
from pinnpoint.classical.narrow import narrow_places
from pinnpoint.training.second_network import may_amplify
from pinnpoint.training.stretch import Formulas, whole

UNIT = (0, 1)
ROD, SQUARE, STRIP = {"x": UNIT}, {"x": UNIT, "y": UNIT}, {"x": UNIT, "t": UNIT}
HYPERCUBE = dict.fromkeys("abcd", UNIT)
HELD = "u = 0 on boundary"
DISTANCE = "(x - 0.4137)^2 + 4*(y - 0.6211)^2"


def hat(name, width):
    return f"max(0, 1 - abs({name} - 0.4137)/{width})/{width}"


def problem(equation, conditions, domain):
    return pp.Problem(fields=["u"], equations=[equation], conditions=conditions, domain=domain)


def given(stated, text):
    return Formulas(stated.system, {"u": stated.expression(text).item()})


def error_of(estimator, stated, text="0"):
    windows = [whole(stated.system).window(given(stated, text))]
    return estimator(stated.system).estimate(windows, np.ones(1), tol=1e-3)


PULSES_IN_A_ROD = {
    "hat": hat("x", 1e-5),
    "parabola": "0.75e5*max(0, 1 - ((x - 0.4137)/1e-5)^2)",
    "high power": "1.5148e6*sin(pi*x/0.8274)^1e12",
    "two tanh steps": "(tanh((x - 0.4137)/1e-6) - tanh((x - 0.41371)/1e-6))/2e-5",
    "two logistic steps": "1e5/(1 + exp((0.4137 - x)/1e-6)) - 1e5/(1 + exp((0.41371 - x)/1e-6))",
    "denominator": "2e6/pi/(1 + ((x - 0.4137)/1e-6)^2)^2",
}


@pytest.mark.parametrize("estimator", [GridEstimator, FemEstimator])
@pytest.mark.parametrize("shape", PULSES_IN_A_ROD)
def test_a_unit_source_of_any_narrow_shape_is_measured(shape, estimator):
    estimate = error_of(estimator, problem(f"-u_xx = {PULSES_IN_A_ROD[shape]}", [HELD], ROD))
    assert estimate.rms.item() == pytest.approx(0.4137 * (1 - 0.4137) / np.sqrt(3), rel=0.2)


OPEN_SIDES = ["u = 0 at y = 1", "dn(u) = 0 elsewhere"]
HIDDEN = {
    "cone": ("-laplace(u) = 2e6*max(0, 1 - sqrt(" + DISTANCE + ")/1e-3)", [HELD], SQUARE),
    "ellipse": (f"-laplace(u) = where({DISTANCE} < 1e-6, 1e6, 0)", [HELD], SQUARE),
    "product of hats": (f"-laplace(u) = {hat('x', 1e-4)}*{hat('y', 1e-4)}", [HELD], SQUARE),
    "spot on a face": ("laplace(u) = 0", [f"dn(u) = {hat('x', 1e-5)} at y = 0", *OPEN_SIDES], SQUARE),
    "initial spike": ("u_t = u_xx", ["u = where(abs(x - 0.4137) < 1e-5, 5e4, 0) at t = 0", HELD], STRIP),
    "brief flux": ("u_t = u_xx", ["u = 0 at t = 0", f"dn(u) = {hat('t', 1e-4)} on boundary"], STRIP),
}


@pytest.mark.parametrize("estimator", [GridEstimator, FemEstimator])
@pytest.mark.parametrize("name", HIDDEN)
def test_narrow_data_are_seen_by_the_first_grid_and_mesh(name, estimator):
    stated = problem(*HIDDEN[name])
    windows = [whole(stated.system).window(given(stated, "0"))]
    assert estimator(stated.system).estimate(windows, np.ones(1), tol=1e-3, rough=True).rms.item() > 0.02


def test_every_pulse_of_a_train_is_found():
    stated = problem("u_t = exp(-1e10*sin(3*t + 1)^2)", ["u = 0 at t = 0"], {"t": (0, 10)})
    centres = sorted(place.centre.item() for place in narrow_places(stated.system))
    assert centres == pytest.approx((np.pi * np.arange(1, 10) - 1) / 3, abs=1e-5)


def test_ordinary_switches_are_not_narrow():
    source = "abs(sin(300*x)) + max(0, x - y) + where(x*y < 0.3, 1, 0) + tanh(50*(y - 0.5))"
    assert not narrow_places(problem(f"-laplace(u) = {source}", [HELD], SQUARE).system)


def test_a_product_of_ridges_is_meshed_only_where_they_cross():
    stated = problem("-laplace(u) = exp(-1e8*(x - 0.41)^2)*exp(-1e8*(y - 0.62)^2)", [HELD], SQUARE)
    assert len(first_level(weak_form(stated.system)).mesh.cells) < 3000


def test_a_moving_source_narrower_than_the_cells_is_doubted():
    stated = problem(f"u_t = u_xx + 1e-9*{hat('x - 0.5*t', 1e-6)}", ["u = 0 at t = 0", HELD], STRIP)
    assert "moving" in error_of(GridEstimator, stated).doubt


@pytest.mark.parametrize(
    ("equation", "conditions"),
    [
        ("u_t + u_x = 0", ["u = 0.2*sin(256*pi*x) + sin(2*pi*x) at t = 0", "periodic in x"]),
        ("u_t + u_x = 1e-8*u_xx", ["u = 0.2*sin(256*pi*x) + sin(2*pi*x) at t = 0", "periodic in x"]),
        ("u_tt = u_xx", ["u = 0.2*sin(150*pi*x) + sin(pi*x) at t = 0", "u_t = 0 at t = 0", HELD]),
    ],
)
def test_a_wave_that_both_levels_damp_still_counts(equation, conditions):
    found = solve_on_mesh(problem(equation, conditions, STRIP).system, tol=0.5)
    assert found.error > 0.1


def test_galerkin_measures_a_tiny_field_against_itself():
    stated = pp.Problem(
        fields=["u", "v"],
        equations=["-u_xx = 1e6", "-v_xx = 81e-9*sin(9*x)"],
        conditions=[HELD, "v = 1e-9*sin(9*x) on boundary"],
        domain=ROD,
    )
    x = np.linspace(0, 1, 500)
    wrong = 1e9 * pp.solve(stated, method="galerkin").predict(x=x)["v"] - np.sin(9 * x)
    assert np.sqrt(np.mean(wrong**2)) < 1e-3 * np.sin(9 * x).std()


def test_a_thin_band_in_a_field_is_not_verified():
    """The field all but stops in the band, and a solver that steps over it finds u = t."""
    stated = problem("u_t = where(abs(u - 0.4137) < 1e-6, 1e-5, 1)", ["u = 0 at t = 0"], {"t": UNIT})
    with pytest.raises(pp.NotConverged, match="too thin"):
        pp.solve(stated, tol=1e-2)


@pytest.mark.parametrize(
    ("equation", "doubted"),
    [
        ("(1 + 1e4*exp(-((u - 0.41)/1e-4)^2))*u_x = u_xx", True),
        ("(1 + 10*exp(-((u - 0.41)/0.1)^2))*u_x = u_xx", False),
        ("u_xx = where(abs(u - 0.41) < 1e-8, 1, sin(u - 0.41)/(u - 0.41))", False),
        ("u_xx = integral(1e6*exp(-((x - s)/1e-6)^2)*u(s), s, 0, 1)", True),
        ("u_xx = integral(u(s)/(x - s)^0.9, s, 0, x)", True),
        ("u_xx = integral(u(s)/sqrt(x - s), s, 0, x)", False),
        ("u_xx = integral(log(abs(x - s))*u(s), s, 0, 1)", False),
    ],
)
def test_blind_spots(equation, doubted):
    stated = problem(equation, ["u = x on boundary"], ROD)
    assert bool(blind_spot(stated.system, given(stated, "x"), None, 1e-3)) == doubted


@pytest.mark.parametrize(
    ("equation", "conditions", "amplifies"),
    [
        ("laplace(u) + 5*u = 1", [HELD], False),
        ("laplace(u) + 39.4*u = 1", [HELD], True),
        ("laplace(u) - u = a", ["dn(u) = 0 on boundary"], False),
        ("laplace(u) - 1e-4*u = a", ["dn(u) = 0 on boundary"], True),
        ("u_t = laplace(u) + 10*u", [HELD, "u = a at t = 0"], False),
        ("u_t = 0.01*laplace(u) + 10*u", [HELD, "u = a at t = 0"], True),
    ],
)
def test_one_more_network_is_not_enough_where_errors_are_amplified(equation, conditions, amplifies):
    stated = problem(equation, conditions, HYPERCUBE | ({"t": UNIT} if "u_t" in equation else {}))
    assert may_amplify(stated.system, given(stated, "0")) == amplifies


def test_more_pulses_than_can_be_followed_are_doubted():
    stated = problem("-u_xx = 1e9*max(0, sin(1000*pi*x) - 0.999999)", [HELD], ROD)
    assert "too many" in blind_spot(stated.system, given(stated, "0"), None, 1e-3)


def test_a_mesh_does_not_step_over_fast_growth():
    """Long implicit steps damp the seed, so every coarse level agrees that u = x."""
    conditions = ["u = x + 1e-4 at t = 0", "u_x = 1 on boundary"]
    stated = problem("u_t = 1e-3*u_xx + 3000*(u - x)*(1 - u + x)", conditions, STRIP)
    levels = Levels(weak_form(stated.system), correcting=False)
    coarse = levels.solve(first_level(levels.form), Accuracy())
    pair = next(pairs(levels, coarse, Accuracy()))
    assert pair.distance < 1e-3
    assert pair.premature
    assert "grow faster" in pair.doubt
