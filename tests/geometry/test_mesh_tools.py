from math import pi

import numpy as np
import pytest

from pinnpoint.geometry import (
    Ball,
    Box,
    HalfSpace,
    Locator,
    cell_volumes,
    longest_edges,
    refine,
    shape_from_spec,
)
from pinnpoint.geometry.simplices import boundary_facets, find_rows


@pytest.mark.parametrize("dimension", [1, 2, 3])
@pytest.mark.parametrize("local", [False, True])
def test_refinement_conforms_and_keeps_labels(dimension, local):
    box = Box([0] * dimension, [1] * dimension).partition([], [HalfSpace((1, 0, 0)[:dimension], 0.3)])
    mesh = start = box.mesh(0.5)
    for _ in range(8 if local else 2):
        marked = np.any(mesh.cells == 0, axis=1) if local else None
        mesh = refine(box, mesh, marked)
    assert np.array_equal(mesh.points[: len(start.points)], start.points)
    assert np.array_equal(box.locate(mesh.points[mesh.cells].mean(axis=1)), mesh.piece)
    assert cell_volumes(mesh).sum() == pytest.approx(1)
    # A hanging node would leave a facet with one cell inside the domain.
    facets, _ = boundary_facets(mesh.cells)
    assert sorted(find_rows(facets, mesh.facets)) == list(range(len(mesh.facets)))
    for facet, patch in zip(mesh.facets, mesh.patch, strict=True):
        axis, value = box.patches[patch].plane
        assert np.all(mesh.points[facet, axis] == value)
    quality = [np.min(cell_volumes(m) / longest_edges(m) ** dimension) for m in (start, mesh)]
    assert quality[1] > quality[0] / 5
    assert longest_edges(mesh).min() < (0.01 if local else 0.25)


@pytest.mark.parametrize("dimension", [2, 3])
def test_refinement_converges_to_curved_boundaries_and_joints(dimension):
    rod = {"ball": [0, 0], "radius": 1} | ({"z": [-1, 1]} if dimension == 3 else {})
    shape = shape_from_spec("rod", {"rod": rod}).partition([], [Ball((0,) * dimension, 0.5)])
    exact = np.array([pi / 4, 3 * pi / 4] if dimension == 2 else [pi / 6, 11 * pi / 6])
    coarse = shape.mesh(0.5)
    fine = refine(shape, coarse)
    errors = [np.bincount(mesh.piece, cell_volumes(mesh)) - exact for mesh in (coarse, fine)]
    assert cell_volumes(fine).min() > 0
    assert errors[0] / errors[1] == pytest.approx([4, 4], rel=0.15)


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_locator_reproduces_points_inside_and_just_outside(dimension):
    box = Box([0] * dimension, [1] * dimension)
    mesh = box.mesh(0.2)
    points = np.random.default_rng(0).uniform(-0.01, 1.01, (3000, dimension))
    cell, weights = Locator(mesh).find(points)
    assert np.allclose(np.einsum("nk,nki->ni", weights, mesh.points[mesh.cells[cell]]), points)
    assert weights[np.all((points > 0) & (points < 1), axis=1)].min() > -1e-12
    assert weights.min() > -0.11


def test_refinement_follows_the_rim_of_a_buried_cylinder():
    shapes = {
        "block": {"box": [[-1, -1, 0], [1, 1, 1]]},
        "plug": {"ball": [0, 0], "radius": 0.4, "z": [0.3, 0.7]},
    }
    shape = shape_from_spec("block", shapes).partition(["plug"])
    meshes = shape.mesh(), refine(shape, shape.mesh())
    coarse, fine = (cell_volumes(mesh)[mesh.piece == 0].sum() - pi * 0.4**3 for mesh in meshes)
    assert coarse / fine == pytest.approx(4, rel=0.1)
