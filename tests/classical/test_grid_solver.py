"""The classical solution on a box meets its tolerance, and converges at the orders of its parts."""

import numpy as np
import pytest
from classical.grid_cases import CASES, XY, Case, X

from pinnpoint.classical.grid import solve_on_grid
from pinnpoint.classical.grid.assembly import Assembly
from pinnpoint.classical.grid.marching import march
from pinnpoint.classical.grid.newton import Goal
from pinnpoint.classical.grid.radau import radau
from pinnpoint.classical.grid.rules import make_scheme
from pinnpoint.classical.grid.spaces import Space
from pinnpoint.classical.grid.splines import Axis
from pinnpoint.classical.grid.steady import solve_steady
from pinnpoint.classical.grid.task import Task
from pinnpoint.errors import ClassicalFailure
from pinnpoint.notation import field

PLAIN = Task((), 0, Goal(0, 1e-13, np.inf), np.zeros(1), 0, jump=np.inf)


@pytest.mark.parametrize(
    "name", [name for name in CASES if name not in ("viscous front", "heat with memory")]
)
def test_the_solution_is_within_its_tolerance(name):
    case, tol = CASES[name], 1e-3 if len(CASES[name].domain) > 2 else 1e-5
    solution = solve_on_grid(case.system, tol)
    assert solution.error <= tol
    assert (case.error(solution.fields) / case.spreads).max() < 2 * tol


def test_a_front_that_forms_is_followed():
    case = Case(
        {"u": "0*x"},
        "u_t + u*u_x = 0.005*u_xx",
        "u = -sin(pi*x) at t = 0; u = 0 on boundary",
        {"x": (-1, 1), "t": (0, 1)},
    )
    x, shift = np.linspace(-0.05, 0.05, 21)[:, None], np.linspace(-1.5, 1.5, 3001)
    weights = np.exp(
        -np.cos(np.pi * (x - shift)) / (0.01 * np.pi) - shift**2 / 0.02
    )  # Cole and Hopf, at t = 1
    exact = -(np.sin(np.pi * (x - shift)) * weights).sum(axis=1) / weights.sum(axis=1)
    fields = solve_on_grid(case.system, 1e-5).fields
    assert fields.read([field("u")], np.hstack([x, np.ones_like(x)]), np.zeros(21, int))[0] == pytest.approx(
        exact, abs=1e-4
    )


def test_a_law_that_fails_at_zero_is_started_elsewhere():
    case = Case({"u": "1 + x"}, "u_xx = log(u/(1 + x))", "u_x = 1 on boundary", X)
    assert case.error(solve_on_grid(case.system, 1e-6).fields) < 1e-6


def test_a_fast_flow_is_reached_by_continuation():
    flow = "u*u_x + v*u_y + p_x = 1e-3*laplace(u); u*v_x + v*v_y + p_y = 1e-3*laplace(v); u_x + v_y = 0"
    conditions = "u = 1 at y = 1; u = 0 elsewhere; v = 0 on boundary; p = 0 at x = 0, y = 0"
    system = Case(dict.fromkeys("uvp", "0*x"), flow, conditions, XY).system
    axis = Axis((1 - np.cos(np.linspace(0, np.pi, 25))) / 2, np.array([0, 24]))
    assembly = Assembly(Space(make_scheme(system), (axis, axis), 2, 3, np.ones(3)))
    solution = solve_steady(assembly, Task((), 0, Goal(1e-4, 0, np.inf), np.zeros(3), 0), None).correction
    # The driven cavity at Re 1000, from the table of Ghia, Ghia and Shin (1982).
    u = solution.read([field("u")], np.array([[0.5, 0.1719], [0.5, 0.8516]]), np.zeros(2, int))[0]
    assert u == pytest.approx([-0.38289, 0.33304], abs=0.02)


def test_a_problem_without_a_solution_is_refused():
    case = Case({"u": "0*x"}, "laplace(u) = 1", "dn(u) = 0 on boundary; u = 0 at x = 0, y = 0", XY)
    with pytest.raises(ClassicalFailure, match="No solution exists"):
        solve_on_grid(case.system, 1e-4)


@pytest.mark.parametrize(("degree", "order"), [(1, 4), (2, 5), (3, 6)])
def test_order_in_space(degree, order):
    case, errors = CASES["conditions at one end"], []
    for cells in (32, 64):
        axis = Axis(np.linspace(0, 1, cells + 1) ** 1.2, np.array([0, cells]))
        space = Space(make_scheme(case.system), (axis,), degree, 5, np.ones(1))
        errors.append(case.error(solve_steady(Assembly(space), PLAIN, None).correction)[0])
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.3)


@pytest.mark.parametrize("stages", [2, 3])
def test_order_in_time(stages):
    case, errors = CASES["oscillator"], []
    for steps in (100, 200):
        assembly = Assembly(Space(make_scheme(case.system), (), 0, 0, np.ones(1)))
        solution = march(assembly, PLAIN, radau(stages), np.linspace(0, 1, steps + 1)).correction
        errors.append(abs(solution.at(np.ones(1))[0, 0] - np.sin(30)))
    assert np.log2(errors[0] / errors[1]) == pytest.approx(2 * stages - 1, abs=0.3)
