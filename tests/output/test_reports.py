"""The report as text, as a page and as figures."""

import base64
import dataclasses
import io
import re
from html.parser import HTMLParser

import matplotlib
import msgspec
import numpy as np
import pytest
from matplotlib import image, pyplot
from solution.solved import HEAT, PROBLEMS, barely_trained, heat, solved

import pinnpoint as pp
from pinnpoint.output.charts import Axis, fitted
from pinnpoint.output.page import report_page
from pinnpoint.output.plots import plots_of
from pinnpoint.output.svg import panel_svg, ticks
from pinnpoint.solution import Event

matplotlib.use("agg")
HOSTILE = '<script>x("&")</script> [/bold] $\\frac$ \x1b[2J'


def tags(page):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


def laplace(space, transient=False):
    domain = dict.fromkeys(space + "t" * transient, (0, 1))
    equation = f"{'u_t' if transient else 0} = laplace(u)"
    conditions = [f"u = {space[0]} on boundary"] + [f"u = {space[0]} at t = 0"] * transient
    return pp.Problem(fields=["u"], equations=[equation], conditions=conditions, domain=domain)


def test_the_verdict_comes_first():
    report = barely_trained(pp.Problem(**HEAT)).report
    lines = str(report).splitlines()
    assert lines[0].startswith("inaccurate")
    assert lines[1] == report.advice
    assert all(word in str(report) for word in ("held out", "built in", "k*u_xx", "error is in u"))
    assert report._repr_html_().index("Inaccurate") < report._repr_html_().index("<table")


def test_hundreds_of_windows_stay_compact():
    events = [Event(i, "shorter window", f"number {i}") for i in range(500)]
    text = str(msgspec.structs.replace(solved("heat").report, events=events, windows=500))
    assert len(text.splitlines()) < 40
    assert "500 times, last: number 499" in text


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_page_is_whole_and_offline(name):
    page = report_page(solved(name), name)
    order = [
        page.index(mark) for mark in (">Verified<", 'id="fields"', 'id="error"', 'id="history"', "<table")
    ]
    assert order == sorted(order)
    links = [
        value for _, attributes in tags(page) for key, value in attributes.items() if key in ("src", "href")
    ]
    assert all(link.startswith("data:") for link in links)
    assert not re.search(r"[ML ]-?(nan|inf)\b", page)


def test_a_map_shows_the_field_the_right_way_up():
    panel = plots_of(solved("heat"))[0].panels[0]
    x, t = ((np.arange(count) + 0.5) / count for count in panel.values.shape)
    assert (panel.x.label, panel.y.label) == ("t", "x")
    np.testing.assert_allclose(panel.values, heat(x[:, None], t), atol=1e-3)


def test_a_hole_is_empty_and_outlined():
    panel = plots_of(solved("plate"))[0].panels[0]
    ends = panel.outline.reshape(-1, 2)
    radii = np.linalg.norm(ends - 0.5, axis=1)
    np.testing.assert_allclose(radii[radii < 0.4], 0.25, atol=1e-3)
    assert np.linalg.norm(np.diff(panel.outline, axis=1), axis=2).sum() == pytest.approx(
        6 + np.pi / 2, rel=0.01
    )
    link = next(attributes["href"] for tag, attributes in tags(panel_svg(panel)) if tag == "image")
    pixels = image.imread(io.BytesIO(base64.b64decode(link.partition(",")[2])))
    assert 1 - pixels[..., 3].mean() == pytest.approx(np.pi / 32, rel=0.02)
    assert pixels[0, -1, 1] > pixels[-1, -1, 1]  # the field is largest, and so brightest, at the top right


def test_the_error_map_is_where_the_error_is():
    solution = solved("heat")
    x, t = solution.error_points.T
    error = np.where((x > 0.7) & (t < 0.3), solution.report.scales["u"]["spread"], 0.0)
    report = msgspec.structs.replace(solution.report, field_errors={"u": 0.3})
    solution = dataclasses.replace(solution, error_values=error[:, None], report=report)
    values = plots_of(solution)[1].panels[0].values
    assert values[-10, 10] == pytest.approx(1, abs=0.01)
    assert values[10, 10] + values[-10, -10] < 0.01


@pytest.mark.parametrize(
    ("space", "transient", "titles"),
    [
        ("xy", True, [f"u at t = {t}" for t in (0, 0.1, 0.25, 0.5, 0.75, 1)]),
        ("xyz", False, ["u at z = 0.5", "u at y = 0.5", "u at x = 0.5"]),
        ("abcd", False, ["u at c = 0.5, d = 0.5", "u at a = 0.5, b = 0.5"]),
    ],
)
def test_more_coordinates_are_cut_and_need_no_estimate(space, transient, titles):
    solution = barely_trained(laplace(space, transient), verify=False, width=4, points=64)
    plots = {plot.name: plot for plot in plots_of(solution)}
    assert [panel.title for panel in plots["fields"].panels] == titles
    assert "error" not in plots
    assert ">Unchecked<" in report_page(solution, "")


def test_figures_hold_the_same_plots():
    figures = solved("plate").plot()
    assert list(figures) == ["fields", "error", "history"]
    drawn = figures["fields"].axes[0].images[0].get_array()
    np.testing.assert_equal(drawn.filled(np.nan), plots_of(solved("plate"))[0].panels[0].values)
    pyplot.close("all")


def test_names_are_only_ever_text():
    solution = barely_trained(pp.Problem(**HEAT | {"equations": {HOSTILE: "u_t = k*u_xx"}}))
    for page in (report_page(solution, HOSTILE), solution.report._repr_html_()):
        assert "script" not in dict(tags(page))
        assert "&lt;script&gt;" in page
        assert "\x1b" not in page
    assert "[/bold] $\\frac$ \\x1b[2J" in str(solution.report)
    solution.plot()["history"].savefig(io.BytesIO(), dpi=30)  # as mathematics, this name would raise
    pyplot.close("all")


@pytest.mark.parametrize(
    "ends", [(0, 1), (293.15, 293.1502), (-3e-9, 1e-9), (1e12, 3e12), (1.7e9, 1.7e9 + 60)]
)
def test_ticks_say_their_values(ends):
    marks = ticks(Axis("", *ends), 6)
    assert 2 <= len(marks) <= 7
    assert all(abs(float(label) - value) < 1e-3 * np.ptp(ends) for value, label in marks)


@pytest.mark.parametrize("values", [[], [np.nan, np.inf], [0.0], [300.0, 300.0], [-1e308, 1e308]])
@pytest.mark.parametrize("log", [False, True])
def test_any_values_give_an_axis(values, log):
    axis = fitted("", [np.array(values)], log=log)
    assert 0 < axis.high - axis.low < np.inf
    assert ticks(axis, 6)
