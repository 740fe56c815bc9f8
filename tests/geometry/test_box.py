import numpy as np
import pytest
from scipy.stats import qmc

from pinnpoint.errors import GeometryError
from pinnpoint.geometry import Box, HalfSpace, area_vectors, cell_volumes, joint_facets, unit_points
from pinnpoint.geometry.sampling import sobol_integers


def cut_box(dimension):
    axes = [tuple(axis) for axis in np.eye(dimension)]
    return Box([0] * dimension, [2] * dimension).partition([], [HalfSpace(axis, 0.5) for axis in axes])


def test_sobol_points_are_scipys():
    ours = sobol_integers(1000, np.zeros(12, dtype=np.uint32)) / 2**32
    assert np.array_equal(ours, qmc.Sobol(12, scramble=False).random_base2(10)[:1000])


@pytest.mark.parametrize("sampling", ["sobol", "latin"])
def test_every_stratum_has_one_point(sampling):
    points = unit_points(64, 5, np.random.default_rng(0), sampling)
    assert np.array_equal(np.sort((64 * points).astype(int), axis=0), np.tile(np.arange(64), (5, 1)).T)


def test_a_box_with_no_axes_is_a_point():
    box = Box([], [])
    assert (box.pieces[0].volume, box.patches) == (1, ())
    assert box.sample(7, np.random.default_rng(0))[0].shape == (7, 0)
    assert list(box.locate(np.zeros((2, 0)))) == [0, 0]


@pytest.mark.parametrize("dimension", [1, 2, 3, 5])
def test_pieces_patches_and_joints(dimension):
    box, rng = cut_box(dimension), np.random.default_rng(0)
    assert box.cuts == ((0.5,),) * dimension
    assert sum(piece.volume for piece in box.pieces) == pytest.approx(2**dimension)
    assert sum(patch.area for patch in box.patches) == pytest.approx(dimension * 2**dimension)
    rim = box.sample_boundary(range(len(box.patches)), 200, rng)
    assert np.array_equal(box.locate(rim.points), rim.piece)
    assert np.all(box.locate(rim.points + 1e-3 * rim.normals) == -1)
    joint = box.sample_joints(200, rng)
    assert np.array_equal(box.locate(joint.points - 1e-3 * joint.normals), joint.piece)
    assert np.array_equal(box.locate(joint.points + 1e-3 * joint.normals), joint.across)
    if dimension == 1:
        assert (len(rim.points), len(joint.points)) == (2, 1)


@pytest.mark.parametrize("dimension", [2, 3])
def test_mesh_follows_the_cuts(dimension):
    box = cut_box(dimension)
    mesh = box.mesh(0.4)
    assert np.bincount(mesh.piece, cell_volumes(mesh)) == pytest.approx([p.volume for p in box.pieces])
    areas = np.linalg.norm(area_vectors(mesh.points, mesh.facets), axis=1)
    assert np.bincount(mesh.patch, areas) == pytest.approx([patch.area for patch in box.patches])
    assert area_vectors(mesh.points, joint_facets(mesh)[0]).sum(axis=0) == pytest.approx(
        [2 ** (dimension - 1)] * dimension
    )


def test_errors():
    with pytest.raises(GeometryError, match="finite ends"):
        Box([0], [np.inf])
    with pytest.raises(GeometryError, match="limit"):
        Box([0, 0], [1, 1]).mesh(1e-9)
    with pytest.raises(GeometryError, match="not a region"):
        Box([0], [1]).partition(["steel"])
