"""Slips and odd choices of a new user end in a message that helps."""

import pickle

import numpy as np
import pytest
from training.known import FIN, HEAT, POISSON, not_verified, problem

import pinnpoint as pp
from pinnpoint.output.description import describe
from pinnpoint.output.sections import as_text
from pinnpoint.training.progress import Display
from pinnpoint.training.solve import resolve_settings


def checked(stated, **settings):
    return as_text(describe(stated, resolve_settings(stated, settings)))


def test_check_says_where_each_load_acts():
    rod = problem(["u_xx = 5*delta(x - 0.25) - 2*delta(x - 0.5)"], ["u = 0 on boundary"])
    assert "jumps by 5 at x = 0.25, -2 at x = 0.5" in checked(rod)


def test_a_galerkin_report_quotes_no_second_derivatives():
    report = pp.solve(POISSON, method="galerkin", verify=False, steps=1, mesh_size=0.5).report
    assert list(report.term_sizes["equations[0]"].values()) == [pytest.approx(np.pi**2, rel=0.05)]
    assert "second derivatives" in str(report)


def test_a_failure_can_come_back_from_a_worker_process():
    with pytest.raises(pp.NotConverged) as raised:
        pp.solve(FIN, steps=0)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert str(copy) == str(raised.value)
    assert copy.solution.predict(x=0.5) == raised.value.solution.predict(x=0.5)


def test_a_callback_may_stop_training_with_a_numpy_comparison():
    assert "callback" in not_verified(FIN, callback=lambda record: np.int64(record.step) >= 0).report.reason


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"callback": [print]}, "callback must be one function"),
        ({"resume": True}, "resume takes the Solution"),
        ({"optimizer": "gauss-newton", "width": 2048}, "Gauss-Newton needs .* GB"),
    ],
)
def test_unusable_keywords_are_refused(keywords, message):
    with pytest.raises(pp.ProblemError, match=message):
        pp.solve(FIN, **keywords)


def test_settings_that_play_no_part_are_named():
    settings = {"mesh_size": 0.1, "windows": 3, "optimizer": "gauss-newton", "adam_steps": 5}
    events = [event.name for event in pp.solve(FIN, **settings).report.events if "not used" in event.name]
    assert events == [f"{name} is not used" for name in ("mesh_size", "windows", "adam_steps")]
    assert '0.1 (not used: it needs method = "galerkin")' in checked(FIN, **settings)
    assert "not used" not in checked(HEAT, windows=3)


def test_a_resumed_model_counts_the_earlier_time():
    first = not_verified(FIN, steps=1, tol=1e-8)
    solution = pp.solve(FIN, resume=first, steps=100, tol=1e-3)
    assert solution.report.total_seconds > solution.report.seconds
    assert "since resuming" in str(solution.report)
    assert solution.compare({"x": [0.0, 1.0], "u": [1.0, 0.1]}).seconds == solution.report.total_seconds


def test_one_window_s_error_is_not_shown_as_the_whole():
    display = Display()
    display.record(pp.Record(0.0, 1, "Gauss-Newton, window 3", {}, {}, 1e-7))
    assert display.error == "1.0e-07 added by window 3"


@pytest.mark.parametrize(
    ("condition", "hint"),
    [
        ("u = 0 at boundary", 'Write "on boundary"'),
        ("u = 0 on x = 0", 'Write "at x = ..."'),
        ("u = 0 when x = 0", 'Write "at t = 0"'),
        ("u = 0 at 0 < x < 1", "give each coordinate one value"),
        ("u = 0 at x = 0, 1", "give each coordinate one value"),
        ("u = sin x on boundary", "Write sin(x)"),
    ],
)
def test_a_misworded_condition_gets_the_right_hint(condition, hint):
    with pytest.raises(pp.ProblemError) as raised:
        problem(["u_xx = 1"], [condition])
    assert hint in str(raised.value)


@pytest.mark.parametrize(
    ("text", "hint"),
    [("x = [0, pi]", "in quotes"), ("x = [0, 2*pi]", "in quotes"), ("tol = 1e-4", r"under \[solver\]")],
)
def test_a_slip_in_the_file_gets_a_hint(tmp_path, text, hint):
    (tmp_path / "rod.toml").write_text(text)
    with pytest.raises(pp.ProblemError, match=hint):
        pp.Problem.from_file(tmp_path / "rod.toml")


def test_a_problem_and_a_model_are_told_apart(tmp_path):
    (tmp_path / "rod.toml").write_text('fields = ["u"]')
    not_verified(FIN, steps=0).save(tmp_path / "rod.pinn")
    with pytest.raises(pp.ModelFileError, match="is a problem, not a model"):
        pp.load(tmp_path / "rod.toml")
    with pytest.raises(pp.ProblemError, match="is a model file"):
        pp.Problem.from_file(tmp_path / "rod.pinn")
