"""Reference solutions in every layout hold u = x + 10 t, so any mix-up of axes shows."""

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io

from pinnpoint.errors import TableError
from pinnpoint.tables import files, read_reference

x, t = np.linspace(-1, 1, 4), np.linspace(0, 1, 3)
X, T = np.meshgrid(x, t, indexing="ij")
U = X + 10 * T


def save_mat73(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=np.atleast_2d(array).T).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


SAVERS = {
    "a.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "a.mat": lambda path, arrays: scipy.io.savemat(path, arrays, do_compression=True),
    "v73.mat": save_mat73,
}
LAYOUTS = {
    "x first": {"x": x[:, None], "t": t[:, None], "usol": U, "other": -U},
    "t first": {"x": x, "tt": t, "uu": U.T, "other": -U},
    "only one fits": {"x": x, "t": t, "Exact": U, "nu": np.array(0.01), "X": X, "T": T},
    "meshgrid": {"X": X.T, "T": T.T, "U": U.T},
    "scattered": {"x": X.ravel(), "t": T.ravel()[:, None], "u": U.ravel()},
}


def assert_right(reference, count=12):
    assert reference.values["u"].shape == (count,)
    np.testing.assert_allclose(reference.values["u"], reference.points["x"] + 10 * reference.points["t"])


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_in_every_format(tmp_path, name, layout):
    SAVERS[name](tmp_path / name, LAYOUTS[layout])
    assert_right(read_reference(tmp_path / name, ["x", "t"], ["u"]))


@pytest.mark.parametrize("name", SAVERS)
def test_a_square_grid_needs_its_axes(tmp_path, name):
    SAVERS[name](tmp_path / name, {"x": x[:3], "t": t, "u": U[:3].T})
    with pytest.raises(TableError, match=r'ambiguous.*"x,t" or "t,x"'):
        read_reference(tmp_path / name, ["x", "t"], ["u"])
    assert_right(read_reference(tmp_path / name, ["x", "t"], ["u"], axes="t, x"), 9)


@pytest.mark.parametrize("name", SAVERS)
def test_damaged_and_oversized_files(tmp_path, monkeypatch, name):
    path = tmp_path / name
    SAVERS[name](path, {"x": x, "t": t, "u": np.zeros((100, 100))})
    with monkeypatch.context() as patch, pytest.raises(TableError, match="limit"):
        patch.setattr(files, "MAX_VALUES", 1000)
        read_reference(path, ["x", "t"], ["u"])
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(TableError, match="not a readable"):
        read_reference(path, ["x", "t"], ["u"])


def test_pickles_are_never_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", u=np.array([{"x": 1}], dtype=object))
    with pytest.raises(TableError, match="Pickled"):
        read_reference(tmp_path / "a.npz", ["x"], ["u"])


def test_mappings_and_data_frames():
    assert_right(read_reference({"x": list(x), "t": t, "u": U, "note": "text"}, ["x", "t"], ["u", "v"]))
    assert_right(read_reference({"x": x, "t": 0.5, "u": x + 5}, ["x", "t"], ["u"]), 4)
    frame = pd.DataFrame({"x (m)": X.ravel(), "time": T.ravel(), "value": U.ravel()})
    assert_right(read_reference(frame, ["x", "t"], ["u"], columns={"t": "time", "u": "value"}))
    with pytest.raises(TableError, match="none of the fields"):
        read_reference(frame, ["x", "t"], ["u"], columns={"t": "time"})


def test_three_axes_in_any_order():
    y = np.arange(2.0)
    arrays = {"x": x, "y": y, "t": t, "v": (U[:, :, None] + 100 * y).transpose(1, 2, 0)}
    reference = read_reference(arrays, ["x", "y", "t"], ["u", "v"])
    points = reference.points
    np.testing.assert_allclose(reference.values["v"], points["x"] + 10 * points["t"] + 100 * points["y"])


def test_a_comsol_export_with_points_outside_the_domain(tmp_path):
    path = tmp_path / "export.dat"
    path.write_text(
        "% Model:   m.mph\n% Description:  x part, u\n% X      Y      u (m/s) @ Re=100, a=2     p (Pa)\n"
        "0   1   2   3\n4   5   NaN   NaN\n"
    )
    reference = read_reference(path, ["x", "y"], ["u", "v", "p"])
    assert {name: array.tolist() for name, array in reference.values.items()} == {"u": [2], "p": [3]}
    assert (reference.points["y"].tolist(), reference.skipped) == ([1], 1)


def test_a_profile_without_a_header(tmp_path):
    path = tmp_path / "profile.dat"
    path.write_text("# [x], [u for two cases]\n0.0\t7.0\t5.0\n1.0\t7.0\t6.0\n")
    assert_right(read_reference(path, ["x", "t"], ["u", "v"], columns={"x": 1, "u": 3}, at={"t": 0.5}), 2)
    with pytest.raises(TableError, match="no header"):
        read_reference(path, ["x"], ["u"])


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"x": x, "u": U}, {}, 'no "t" among'),
        ({"x": x, "t": t, "a": U, "b": U}, {}, "none of the fields"),
        ({"x": x, "t": t, "usol": U, "u_exact": U}, {}, "could be any of"),
        ({"x": x, "t": t, "u": U[1:, 1:]}, {}, "does not fit"),
        ({"x": x, "t": t, "u": U * 1j}, {}, "real numbers"),
        ({"x": x, "t": t, "u": U + np.inf}, {}, "is inf"),
        ({"x": x, "t": t, "u": U + np.nan}, {}, "no point has a value"),
        ({"x": x, "t": t, "u": U}, {"axes": "t,x"}, 'Use "x,t"'),
        ({"x": x, "t": t, "u": U}, {"axes": "x,y"}, '"y" is not one of'),
        ({"x": x, "t": t, "u": U}, {"columns": {"u": "w"}}, 'no "w" among'),
    ],
)
def test_doubtful_arrays_are_refused(arrays, options, message):
    with pytest.raises(TableError, match=message):
        read_reference(arrays, ["x", "t"], ["u"], **options)
