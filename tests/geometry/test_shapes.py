"""Shapes against closed forms and the divergence theorem."""

import subprocess
import sys
from math import pi, sqrt

import numpy as np
import pytest

from pinnpoint.errors import GeometryError
from pinnpoint.geometry import Ball, Box, HalfSpace, area_vectors, cell_volumes, shape_from_spec

SQUARE = {"box": [[0, 0], [1, 1]]}
CUBE = {"box": [[0, 0, 0], [1, 1, 1]]}
PLATE = {
    "plate": {"box": [[0, 0], [2, 1]]},
    "hole": {"ball": [0.5, 0.5], "radius": 0.1},
    "notch": {"polygon": [[2, 0.4], [1.8, 0.5], [2, 0.6]]},
}
# expression, shapes, volume, boundary area
CASES = {
    "plate": ("plate - hole - notch", PLATE, 2 - 0.01 * pi - 0.02, 5.8 + 0.2 * pi + 2 * sqrt(0.05)),
    "L": ("a - b", {"a": {"box": [[-1, -1], [1, 1]]}, "b": SQUARE}, 3, 8),
    "stadium": ("a + b", {"a": SQUARE, "b": {"ball": [1, 0.5], "radius": 0.5}}, 1 + pi / 8, 3 + pi / 2),
    "lens": (
        "a & b",
        {"a": {"ball": [0, 0], "radius": 1}, "b": {"ball": [0.6, 0.8], "radius": 1}},
        2 * pi / 3 - sqrt(3) / 2,
        4 * pi / 3,
    ),
    "stack": ("a + b", {"a": SQUARE, "b": {"box": [[0, 1], [1, 2]]}}, 2, 6),
    "drilled": (
        "a - b",
        {"a": CUBE, "b": {"ball": [0.5, 0.5], "radius": 0.25, "z": [0, 1]}},
        1 - pi / 16,
        6 - pi / 8 + pi / 2,
    ),
    "dome": (
        "a - b",
        {"a": {"ball": [0, 0, 0], "radius": 1}, "b": {"box": [[-2, -2, -2], [2, 2, 0]]}},
        2 * pi / 3,
        3 * pi,
    ),
    "wedge": ("a", {"a": {"polygon": [[0, 0], [0, 1], [1, 0]], "z": [0, 1]}}, 0.5, 3 + sqrt(2)),
    "bar": ("a + b", {"a": CUBE, "b": {"box": [[0.5, 0, 0], [2, 1, 1]]}}, 2, 10),
}


def named_area(shape, name):
    return sum(patch.area for patch in shape.patches if name in patch.names)


@pytest.mark.parametrize("case", CASES)
def test_measures_samples_and_mesh(case, capfd):
    expression, shapes, volume, area = CASES[case]
    shape, rng = shape_from_spec(expression, shapes), np.random.default_rng(0)
    assert shape.pieces[0].volume == pytest.approx(volume, rel=1e-6)
    assert sum(patch.area for patch in shape.patches) == pytest.approx(area, rel=1e-6)

    points, _ = shape.sample(500, rng)
    assert len(points) == 500
    assert np.all(shape.locate(np.vstack([points, shape.pieces[0].point])) == 0)

    rim = shape.sample_boundary(range(len(shape.patches)), 3000, rng)
    assert np.all(shape.locate(rim.points) == 0)
    assert np.all(shape.locate(np.round(rim.points, 6)) == 0)
    assert np.mean(shape.locate(rim.points + 1e-4 * rim.normals) == -1) > 0.998  # not at a notch's tip
    weights = (
        np.array([patch.area for patch in shape.patches])[rim.across] / np.bincount(rim.across)[rim.across]
    )
    assert weights @ np.sum(rim.points * rim.normals, axis=1) / shape.dimension == pytest.approx(
        volume, rel=0.01
    )

    mesh = shape.mesh(0.25)
    assert cell_volumes(mesh).min() > 0
    assert cell_volumes(mesh).sum() == pytest.approx(volume, rel=0.04)
    areas = np.bincount(mesh.patch, np.linalg.norm(area_vectors(mesh.points, mesh.facets), axis=1))
    assert areas == pytest.approx([patch.area for patch in shape.patches], rel=0.04)
    nodes = mesh.points[mesh.facets[:, 0]]
    assert shape.snap(nodes, mesh.patch)[0] == pytest.approx(nodes, abs=1e-12)
    assert np.all(shape.locate(mesh.points) == 0)
    assert np.array_equal(mesh.points, shape_from_spec(expression, shapes).mesh(0.25).points)
    assert capfd.readouterr() == ("", "")


def test_names_cover_what_each_shape_forms():
    plate = shape_from_spec("plate - hole - notch", {**PLATE, "heater": {"box": [[1, -1], [1.25, 0.1]]}})
    assert named_area(plate, "hole") == pytest.approx(0.2 * pi)
    assert named_area(plate, "plate") == pytest.approx(5.8)
    assert named_area(plate, "heater") == pytest.approx(0.25)
    assert list(plate.locate(np.array([[0.5, 0.5], [2, 0.5], [2, 0.3], [np.nan, 0]]))) == [-1, -1, 0, -1]
    bar = shape_from_spec("a + b", {**CASES["bar"][1], "pad": {"box": [[0, 0, 0.9], [0.25, 0.5, 2]]}})
    assert [named_area(bar, name) for name in ("a", "b", "pad")] == pytest.approx([5, 7, 0.2])


def test_bounds_are_tight():
    assert shape_from_spec(*CASES["dome"][:2]).bounds.tolist() == [[-1, -1, 0], [1, 1, 1]]
    assert shape_from_spec(*CASES["lens"][:2]).bounds[1] == pytest.approx([1, 1])


def test_corners():
    corners = shape_from_spec(*CASES["L"][:2]).corners
    assert sorted(corner.angle for corner in corners) == pytest.approx([pi / 2] * 5 + [1.5 * pi])
    inner = max(corners, key=lambda corner: corner.angle)
    assert (*inner.point, *inner.inward) == pytest.approx((0, 0, -sqrt(0.5), -sqrt(0.5)))
    step = shape_from_spec("a - b", {"a": CUBE, "b": {"box": [[0.5, 0.5, 0], [1, 1, 1]]}})
    (edge,) = step.corners
    assert (edge.angle, *np.abs(edge.along), *edge.point[:2]) == pytest.approx((1.5 * pi, 0, 0, 1, 0.5, 0.5))
    assert shape_from_spec(*CASES["drilled"][:2]).corners == ()


@pytest.mark.parametrize("dimension", [2, 3])
def test_regions_and_dividers(dimension):
    centre, rng = (0.5,) * dimension, np.random.default_rng(1)
    ball = {2: pi * 0.3**2, 3: 4 / 3 * pi * 0.3**3}[dimension]
    shapes = {"body": {2: SQUARE, 3: CUBE}[dimension], "core": {"ball": centre, "radius": 0.3}}
    for shape in (
        shape_from_spec("body + core", shapes).partition(["core"]),
        Box([0] * dimension, [1] * dimension).partition([], [Ball(centre, 0.3)]),
    ):
        assert [piece.volume for piece in shape.pieces] == pytest.approx([ball, 1 - ball])
        assert list(shape.locate(np.array([piece.point for piece in shape.pieces]))) == [0, 1]
        assert all("core" not in patch.names for patch in shape.patches)
        joint = shape.sample_joints(100, rng)
        assert joint.normals == pytest.approx((joint.points - centre) / 0.3)
        moved, normals = shape.snap_joint(joint.points + 0.01 * joint.normals, joint.across, joint.piece)
        assert np.allclose(moved, joint.points)
        assert np.allclose(normals, -joint.normals)
        assert np.bincount(shape.mesh().piece, cell_volumes(shape.mesh()))[0] == pytest.approx(ball, rel=0.1)
    slanted = Box([0] * dimension, [1] * dimension).partition([], [HalfSpace((1, 1, 0)[:dimension], 0.5)])
    assert [piece.volume for piece in slanted.pieces] == pytest.approx([0.125, 0.875])


@pytest.mark.parametrize("scale", [1e-6, 1e4])
@pytest.mark.parametrize("dimension", [2, 3])
def test_units_do_not_matter(scale, dimension):
    hole = {"ball": [3.5 * scale] * dimension, "radius": 0.3 * scale}
    shape = shape_from_spec(
        "a - b", {"a": {"box": [[3 * scale] * dimension, [4 * scale] * dimension]}, "b": hole}
    )
    assert cell_volumes(shape.mesh()).sum() / shape.pieces[0].volume == pytest.approx(1, rel=0.02)


def test_locating_needs_no_mesher():
    script = f"""
import sys, numpy as np
from pinnpoint.geometry import shape_from_spec
shape_from_spec(*{CASES["plate"][:2]}).partition(["hole"]).locate(np.ones((1, 2)))
shape_from_spec(*{CASES["drilled"][:2]}).locate(np.ones((1, 3)))
assert not {{"netgen", "scipy", "meshio"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("expression", "shapes", "message"),
    [
        ("a - a", {"a": SQUARE}, "is empty"),
        ("a - a", {"a": CUBE}, "is empty"),
        ("a & b", {"a": SQUARE, "b": {"ball": [5, 5], "radius": 1}}, "is empty"),
        ("plate - hoel", PLATE, 'column 9.*plate, hole, notch. Did you mean "hole"'),
        ("plate * hole", PLATE, "column 7: expected"),
        ("(plate", PLATE, "found the end"),
        ("(" * 99 + "a" + ")" * 99, {"a": SQUARE}, "nested more than 50"),
        ("a + b", {"a": SQUARE, "b": CUBE}, '"a" is 2-D but "b" is 3-D'),
        ("a", {"a": {"polygon": [[0, 0], [1, 1], [1, 0], [0, 1]]}}, "crosses"),
        ("a", {"a": {"polygon": [[0, 0], [1, 1], [2, 2]]}}, "no area"),
        ("a", {"a": {"ball": [0, np.inf], "radius": 1}}, "shapes.a.ball.*finite"),
        ("a", {"a": {"ball": [0, 0]}}, "shapes.a.radius"),
        ("a", {"a": {"ball": [0, 0], "raduis": 1}}, 'mean "radius"'),
        ("a", {"a": {"box": [[0, 0], [1]]}}, "opposite corners"),
        ("a - b", {"a": SQUARE, "b": {"ball": [0, 0], "radius": 1e-9}}, "too small"),
    ],
)
def test_errors(expression, shapes, message):
    with pytest.raises(GeometryError, match=message):
        shape_from_spec(expression, shapes)


def test_the_tip_of_a_cusp_is_inside():
    shape = shape_from_spec("a - b", {"a": SQUARE, "b": {"ball": [0.5, 0.5], "radius": 0.5}})
    assert list(shape.locate(np.array([[0.5, 0], [0.5, 1e-3]]))) == [0, -1]
