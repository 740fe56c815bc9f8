"""Predicting and evaluating: closed forms, shapes, and the guard on the domain."""

import numpy as np
import pandas as pd
import pytest
from solution.solved import heat, solved

import pinnpoint as pp

X, T = np.linspace(0, 1, 7), np.linspace(0, 1, 5)


def test_coordinates_broadcast():
    u = solved("heat").predict(x=X[:, None], t=T)["u"]
    np.testing.assert_allclose(u, heat(X[:, None], T), atol=3e-4)
    assert solved("heat").predict(x=0.5, t=0)["u"].shape == ()
    assert solved("heat").predict(x=[], t=0.5)["u"].shape == (0,)


@pytest.mark.parametrize(
    "points",
    [np.column_stack([X, X / 2]), {"t": X / 2, "x": X}, pd.DataFrame({"t": X / 2, "x": X, "note": "a"})],
)
def test_points_come_in_any_container(points):
    np.testing.assert_allclose(solved("heat").predict(points)["u"], heat(X, X / 2), atol=3e-4)


def test_many_points_agree_with_few():
    x = np.linspace(0, 1, 100_001)
    many, few = (solved("heat").predict(x=part, t=0.3)["u"] for part in (x, x[::9973]))
    np.testing.assert_allclose(many[::9973], few, atol=1e-13)


@pytest.mark.parametrize(
    ("points", "named", "message"),
    [
        (None, {"x": X}, "no values for t"),
        (None, {"x": X, "t": T}, "do not broadcast"),
        (None, {"x": 0, "T": 0}, 'Did you mean "t"'),
        (None, {"x": "0.5", "t": 0}, "real number"),
        (None, {"x": 1j, "t": 0}, "real number"),
        (None, {"x": [[0], [0, 1]], "t": 0}, "regular array"),
        (np.zeros((2, 3)), {}, "last axis of 2"),
    ],
)
def test_wrong_shapes_are_explained(points, named, message):
    with pytest.raises(pp.ShapeMismatch, match=message):
        solved("heat").predict(points, **named)


def test_the_boundary_within_rounding_is_inside():
    np.testing.assert_allclose(solved("heat").predict(x=[-1e-9, 1 + 1e-7], t=1 + 1e-7)["u"], 0, atol=1e-12)
    angle = np.linspace(0, 2 * np.pi, 50)
    x, y = (0.5 + 0.25 * np.array([np.cos(angle), np.sin(angle)])).round(6)
    np.testing.assert_allclose(solved("plate").predict(x=x, y=y)["u"], x * y + x, atol=0.01)


@pytest.mark.parametrize(
    ("name", "point", "message"),
    [
        ("heat", {"x": 1.001, "t": 0.5}, "x is 0 to 1"),
        ("heat", {"x": 0.5, "t": -0.001}, "t is 0 to 1"),
        ("heat", {"x": np.nan, "t": 0.5}, "x = nan"),
        ("plate", {"x": 0.5, "y": 0.749}, "not in the shape"),
    ],
)
def test_a_point_outside_is_refused(name, point, message):
    with pytest.raises(pp.DomainViolation, match=message):
        solved(name).predict(**point)
    assert np.isnan(solved(name).predict(**point, outside="nan")["u"])


def test_only_the_points_outside_are_nan():
    x = np.ma.masked_equal([3, 0.5, 1.5, 0.1, 1.2], 1.2)
    u = solved("plate").predict(x=x, y=0.5, outside="nan")["u"]
    np.testing.assert_allclose(u, [np.nan, np.nan, 2.25, 0.15, np.nan], atol=0.01)


def test_evaluate_differentiates():
    solution = solved("heat")
    flux = 0.1 * np.pi * np.cos(np.pi * X) * heat(0.5, 0.4)
    np.testing.assert_allclose(solution.evaluate("k*u_x", x=X, t=0.4), flux, atol=1e-3)
    np.testing.assert_allclose(solution.evaluate("k", x=X, t=0.4), np.full(7, 0.1))
    area = solution.evaluate("integral(u(s, t), s, 0, 1)", x=0.5, t=T)
    np.testing.assert_allclose(area, 2 / np.pi * heat(0.5, T), atol=2e-4)
    with pytest.raises(pp.ProblemError, match="not declared"):
        solution.evaluate("q*u", x=0, t=0)


def test_components_are_the_last_axis():
    x = np.array([1.0, 1.2, 1.7])
    expected = np.column_stack([np.full(3, 1.4), x])
    np.testing.assert_allclose(solved("plate").evaluate("grad(u)", x=x, y=0.4), expected, atol=0.02)


def test_windows_joints_and_reversed_time_are_invisible():
    t = np.linspace(0, 4, 9)
    np.testing.assert_allclose(solved("spring").predict(t=t)["v"], -np.sin(t), atol=1e-3)
    np.testing.assert_allclose(solved("wall").evaluate("k*T_x", x=[0.5, 1, 1.5]), 4, atol=0.01)
    np.testing.assert_allclose(solved("backward").evaluate("u_t", t=1 + T), np.exp(T - 1), atol=2e-3)
