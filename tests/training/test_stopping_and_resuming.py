"""Watching a solve, ending it early, and going on."""

import numpy as np
import pytest
from training.known import FIN, HEAT, POISSON, SPRING, fin, heat, not_verified, poisson, spring, true_error

import pinnpoint as pp


def test_the_callback_sees_the_history():
    seen = []
    report = pp.solve(HEAT, callback=seen.append).report
    assert seen == report.history
    assert [record.step for record in seen] == sorted(record.step for record in seen)
    assert all("equations[0]" in record.losses for record in seen)
    assert seen[-1].estimated_error <= report.tol


def test_the_callback_stops_training():
    report = not_verified(POISSON, tol=1e-10, callback=lambda record: record.step > 0).report
    assert "callback" in report.reason
    assert report.steps == next(record.step for record in report.history if record.step)


def test_an_interrupt_keeps_the_best_model():
    def interrupt(record):
        if record.step >= 15:
            raise KeyboardInterrupt

    solution = not_verified(POISSON, tol=1e-10, callback=interrupt)
    error = true_error(solution, poisson)
    assert "interrupted" in solution.report.reason
    assert error < 1e-2
    assert error / 2 < solution.report.estimated_error < 2 * error


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        ({"max_seconds": 1e-3}, "budget"),
        ({"callback": lambda record: "window 3" in record.stage}, "callback"),
    ],
    ids=["before the first step", "part of the way"],
)
def test_an_early_end_keeps_the_whole_span_and_resume_finishes_it(ending, reason, tmp_path):
    stopped = not_verified(SPRING, **ending)
    assert reason in stopped.report.reason
    assert np.isfinite(stopped.predict(t=np.linspace(0, 10, 101))["u"]).all()
    stopped.save(tmp_path / "spring.pinn")
    finished = pp.solve(SPRING, resume=tmp_path / "spring.pinn")
    assert finished.report.steps > stopped.report.steps
    assert true_error(finished, spring) < 1e-3


def test_resume_to_a_tighter_tolerance():
    rough = pp.solve(HEAT, tol=1e-2)
    fine = pp.solve(HEAT, resume=rough, tol=1e-5)
    assert fine.report.history[: len(rough.report.history)] == rough.report.history
    assert true_error(fine, heat) < 1e-5


def test_resume_refuses_another_problem():
    with pytest.raises(pp.ProblemError, match="different problem"):
        pp.solve(HEAT, resume=pp.solve(FIN))


def test_without_verification_the_answer_is_returned_unchecked():
    solution = pp.solve(FIN, verify=False)
    assert (solution.report.verdict, solution.report.estimated_error) == ("unchecked", None)
    assert all(record.estimated_error is None for record in solution.report.history)
    assert true_error(solution, fin) < 1e-2


def test_quiet_by_default(capfd):
    pp.solve(FIN)
    assert capfd.readouterr() == ("", "")


def test_progress_outside_a_terminal_is_plain_lines(capfd):
    pp.solve(FIN, progress=True)
    out, log = capfd.readouterr()
    assert not out
    assert "Gauss-Newton" in log
    assert "equations[0]" in log
    assert all(line.isprintable() for line in log.split("\n"))
