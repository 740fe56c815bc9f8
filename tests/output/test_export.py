"""Exported files, read back by other libraries and held against closed forms."""

import dataclasses
from xml.etree import ElementTree

import meshio
import msgspec
import numpy as np
import pandas as pd
import pytest
from solution.solved import heat, solved

import pinnpoint as pp


def test_a_shape_as_vtu(tmp_path):
    (path,) = solved("plate").export(tmp_path / "plate.vtu", evaluate=["grad(u)", "where(x < 1, u, 0)"])
    mesh = meshio.read(path)
    x, y, _ = mesh.points.T
    np.testing.assert_allclose(mesh.point_data["u"], x * y + x, atol=0.02)
    np.testing.assert_allclose(mesh.point_data["grad(u)"], np.column_stack([y + 1, x, 0 * x]), atol=0.2)
    a, b, c = mesh.points[mesh.cells_dict["triangle"].T]
    assert np.cross(b - a, c - a)[:, 2].sum() / 2 == pytest.approx(2 - np.pi / 16, rel=1e-3)
    assert mesh.field_data["verified"] == 1


def test_pieces_are_numbered(tmp_path):
    mesh = meshio.read(solved("wall").export(tmp_path / "wall.vtu", size=0.25)[0])
    centres = mesh.points[mesh.cells_dict["line"], 0].mean(axis=1)
    np.testing.assert_equal(mesh.cell_data["piece"][0], centres > 1)


def test_time_makes_a_series(tmp_path):
    index, *files = solved("heat").export(tmp_path / "a & b.vtu", times=3)
    listed = {
        float(e.get("timestep")): tmp_path / e.get("file") for e in ElementTree.parse(index).iter("DataSet")
    }
    assert index.suffix == ".pvd"
    assert listed == dict(zip([0, 0.5, 1], files, strict=True))
    for time, file in listed.items():
        mesh = meshio.read(file)
        np.testing.assert_allclose(mesh.point_data["u"], heat(mesh.points[:, 0], time), atol=3e-4)


def test_the_mesh_of_an_ode_lies_along_the_users_time(tmp_path):
    mesh = meshio.read(solved("backward").export(tmp_path / "u.vtu")[0])
    np.testing.assert_allclose(mesh.point_data["u"], np.exp(mesh.points[:, 0] - 2), atol=3e-4)


def test_the_mesh_follows_a_front(tmp_path):
    front = "tanh(400*(x - 0.3))"
    problem = pp.Problem(
        fields=["u"], equations=["u_x = 0"], conditions=["u = 0 at x = 0"], domain={"x": (0, 1)}
    )
    solution = pp.solve(problem, steps=1, verify=False, progress=False)
    (window,) = solution.windows
    ansatz = dataclasses.replace(window.fields.ansatz, lifts=(problem.expression(front).item(),))
    window = dataclasses.replace(window, fields=dataclasses.replace(window.fields, ansatz=ansatz))
    report = msgspec.structs.replace(solution.report, scales={"u": {"mean": 0.4, "spread": 0.9}})
    mesh = meshio.read(
        dataclasses.replace(solution, windows=(window,), report=report).export(tmp_path / "u.vtu")[0]
    )
    order, x = np.argsort(mesh.points[:, 0]), np.linspace(0, 1, 20_001)
    drawn = np.interp(x, mesh.points[order, 0], mesh.point_data["u"][order])
    np.testing.assert_allclose(drawn, np.tanh(400 * (x - 0.3)), atol=0.02)
    assert len(order) < 400


def test_npz_is_a_grid_that_compare_reads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path,) = solved("plate").export("npz", size=0.05)
    with np.load(path) as grid:
        assert grid["u"].shape == grid["x"].shape == (41, 21)
        assert np.isnan(grid["u"][10, 10])
    assert solved("plate").compare(path).error < 1e-12


def test_csv_has_the_points_inside(tmp_path):
    table = pd.read_csv(solved("plate").export(tmp_path / "u.csv", size=0.1, evaluate="-grad(u)")[0])
    assert list(table) == ["x", "y", "u", "(-grad(u)[x])", "(-grad(u)[y])"]
    assert np.hypot(table.x - 0.5, table.y - 0.5).min() > 0.249
    np.testing.assert_allclose(table.u, table.x * (table.y + 1), atol=0.02)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("u.xlsx", {}, "formats are"),
        ("u.csv", {"size": 0}, "positive"),
        ("u.csv", {"size": 1e-300}, "more than"),
        ("u.vtu", {"times": 1}, "2 or more"),
        ("missing/u.vtu", {}, "cannot be written"),
    ],
)
def test_bad_requests_write_nothing(name, options, message, tmp_path):
    with pytest.raises(pp.PinnpointError, match=message):
        solved("heat").export(tmp_path / name, **options)
    assert not list(tmp_path.iterdir())
