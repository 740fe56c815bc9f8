"""Comparing with a reference, and what may be said about the result."""

import dataclasses
import math

import msgspec
import numpy as np
import pytest
from solution.solved import HEAT, barely_trained, heat, solved

import pinnpoint as pp
from pinnpoint.classical import solve_classically
from pinnpoint.classical.results import ClassicalSolution
from pinnpoint.solution import comparison

X, T = np.linspace(0, 1, 41), np.linspace(0, 1, 31)


def with_report(solution, **changes):
    return dataclasses.replace(solution, report=msgspec.structs.replace(solution.report, **changes))


def test_the_figures_follow_their_definitions():
    reference = heat(X[:, None], T) + 0.5
    found = solved("heat").compare({"x": X, "t": T, "u": reference})
    u = found.fields["u"]
    assert u.relative_l2 == pytest.approx(
        0.5 * math.sqrt(reference.size) / np.linalg.norm(reference), rel=1e-3
    )
    assert u.over_spread == pytest.approx(0.5 / reference.std(), rel=1e-3)
    assert u.largest == pytest.approx(0.5, rel=1e-3)
    assert "differ by more than the tolerance" in str(found)
    assert not found.refutes  # a table's own accuracy is unknown


def test_points_outside_are_counted_and_left_out():
    found = solved("heat").compare({"x": 2 * X, "u": heat(2 * X, 0.5)}, at={"t": 0.5})
    assert (found.points, found.outside) == (21, 20)
    assert found.error < 1e-3
    assert "20 points outside" in str(found)
    with pytest.raises(pp.DomainViolation, match="units"):
        solved("heat").compare({"x": X + 5, "u": X}, at={"t": 0.5})


def test_a_reference_of_zeros_has_no_relative_error():
    found = solved("heat").compare({"t": T, "u": 0 * T}, at={"x": 0})
    assert found.fields["u"].relative_l2 is None
    assert found.fields["u"].largest < 1e-12


@pytest.mark.parametrize(
    ("name", "exact"), [("heat", lambda x, t: heat(x, t)), ("backward", lambda t: np.exp(t - 2))]
)
def test_the_classical_solver_measures_the_true_error(name, exact):
    solution, rng = solved(name), np.random.default_rng(0)
    points = {axis: rng.uniform(*ends, 20_000) for axis, ends in solution.problem.bounds.items()}
    found = solution.compare()
    assert found.conclusive
    assert found.error == pytest.approx(solution.compare(points | {"u": exact(**points)}).error, rel=0.2)


def test_a_field_that_vanishes_is_measured_against_its_natural_size():
    problem = pp.Problem(
        fields=["u", "v"],
        equations=["u_xx = 2", "v_xx = u - x^2"],
        conditions=["u = x on boundary", "v = 0 on boundary"],
        domain={"x": (0, 1)},
    )
    found = pp.solve(problem, progress=False).compare()
    assert found.error < 2e-3
    assert not found.refutes


def test_shapes_go_to_finite_elements():
    assert "finite elements" in solve_classically(solved("plate").problem.system, 1e-2).method


@pytest.mark.parametrize(("seconds", "wins"), [(1e6, True), (1e-9, False)])
def test_the_faster_solver_is_named(seconds, wins):
    found = with_report(solved("heat"), seconds=seconds).compare()
    assert found.classical_wins is wins
    assert ("was faster and more accurate" in str(found)) is wins


@pytest.mark.parametrize("own_error", [0.3, math.inf])
def test_a_rough_reference_is_not_the_truth(own_error, monkeypatch):
    rough = barely_trained(pp.Problem(**HEAT), verify=False).windows[0].fields
    monkeypatch.setattr(
        comparison, "solve_classically", lambda *_: ClassicalSolution(rough, own_error, "rough")
    )
    found = with_report(solved("heat"), seconds=1e6).compare()
    assert not (found.conclusive or found.classical_wins or found.refutes)
    assert "not clearly more accurate" in str(found)


def test_a_false_verdict_is_exposed():
    poor = barely_trained(pp.Problem(**HEAT), verify=False)
    found = with_report(poor, verdict="verified", tol=1e-6, estimated_error=5e-7).compare()
    assert found.refutes
    assert "do not rely" in str(found)
