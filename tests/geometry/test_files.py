"""Mesh files and STL surfaces, written here and compared with what they were made to be."""

import io

import meshio
import numpy as np
import pytest

from pinnpoint.errors import GeometryError
from pinnpoint.geometry import (
    Box,
    HalfSpace,
    area_vectors,
    cell_volumes,
    from_arrays,
    longest_edges,
    read_geometry,
    refine,
    shape_from_spec,
    to_arrays,
)

# A unit square. Tag 1 is both a curve and a surface, and the second triangle is in two groups.
GMSH_2 = """$MeshFormat
2.2 0 8
$EndMeshFormat
$PhysicalNames
3
1 1 "hot wall"
2 1 "all"
2 2 "upper"
$EndPhysicalNames
$Nodes
5
1 0 0 0
2 1 0 0
3 1 1 0
4 0 1 0
9 7 7 0
$EndNodes
$Elements
5
1 1 2 1 1 1 2
2 1 2 9 2 2 3
3 2 2 1 1 1 3 2
4 2 2 1 1 1 4 3
5 2 2 2 1 1 4 3
$EndElements
"""
# The surface is in no physical group, as when Gmsh saves everything.
GMSH_4 = """$MeshFormat
4.1 0 8
$EndMeshFormat
$PhysicalNames
2
1 1 "bottom"
1 2 "walls"
$EndPhysicalNames
$Entities
0 1 1 0
1 0 0 0 1 0 0 2 1 2 0
1 0 0 0 1 1 0 0 0
$EndEntities
$Nodes
1 4 1 4
2 1 0 4
1
2
3
4
0 0 0
1 0 0
1 1 0
0 1 0
$EndNodes
$Elements
2 2 1 2
1 1 1 1
1 1 2
2 1 3 1
2 1 2 3 4
$EndElements
"""
ABAQUS = """*Heading
** Two cubes; the second is moved up and turned
*Part, name=Cube
*Node
11, 0., 0., 0.
12, 1., 0., 0.
13, 1., 1., 0.
14, 0., 1., 0.
15, 0., 0., 1.
16, 1., 0., 1.
17, 1., 1., 1.
18, 0., 1., 1.
*Element, type=DC3D8, elset=Steel
7, 11, 12, 13, 14,
15, 16, 17, 18
*End Part
*Assembly, name=Assembly
*Instance, name=Low, part=Cube
*End Instance
*Instance, name=High, part=Cube
0., 0., 1.
0.5, 0.5, 0., 0.5, 0.5, 1., 90.
*End Instance
*Nset, nset=Base-1, instance=Low, generate
11, 14, 1
*Elset, elset=_top, internal, instance=High
7,
*Elset, elset=Cap
High.7
*Surface, type=ELEMENT, name=Top
_top, S2
*End Assembly
"""
SQUARE = np.array([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])


def written(path, text):
    path.write_text(text)
    return path


def named_areas(geometry):
    names = {name for patch in geometry.patches for name in patch.names}
    return {name: sum(patch.area for patch in geometry.patches if name in patch.names) for name in names}


def volumes(geometry, *regions):
    return [piece.volume for piece in geometry.partition(regions).pieces]


def write_stl(path, points, triangles, binary=False):
    meshio.write_points_cells(path, points, [("triangle", triangles)], binary=binary)
    return path


@pytest.mark.parametrize("respell", [str, lambda text: "\ufeff" + text.replace("\n", " \r\n\r\n")])
def test_gmsh(tmp_path, respell):
    old = read_geometry(written(tmp_path / "old.msh", respell(GMSH_2)))
    assert old.bounds.tolist() == [[0, 0], [1, 1]]
    assert (old.regions, volumes(old, "upper")) == (("all", "upper"), [0.5, 0.5])
    assert named_areas(old) == {"hot_wall": 1, "tag_9": 1}
    new = read_geometry(written(tmp_path / "new.msh", respell(GMSH_4)))
    assert (volumes(new), named_areas(new)) == ([1], {"bottom": 1, "walls": 1})


def test_binary_gmsh(tmp_path):
    mesh = meshio.gmsh.read(written(tmp_path / "text.msh", GMSH_2))
    meshio.gmsh.write(tmp_path / "binary.msh", mesh, "2.2", binary=True)
    assert named_areas(read_geometry(tmp_path / "binary.msh", names={"right": 9})) == {
        "hot_wall": 1,
        "right": 1,
    }


def test_abaqus_assembly(tmp_path):
    part = read_geometry(written(tmp_path / "cubes.inp", ABAQUS))
    assert part.regions == ("Steel", "Cap")
    assert volumes(part, "Cap") == pytest.approx([1, 1])
    assert named_areas(part) == pytest.approx({"Base_1": 1, "Top": 1})
    assert sum(patch.area for patch in part.patches) == pytest.approx(10)
    joint = part.partition(["Cap"]).sample_joints(20, np.random.default_rng(0))
    assert np.allclose(joint.points[:, 2], 1)
    assert np.allclose(joint.normals, [0, 0, -1])


@pytest.mark.parametrize("kind", ["hexahedron", "wedge"])
def test_solids_split_conformingly_whatever_the_numbering(tmp_path, kind):
    grid = np.random.default_rng(0).permutation(64).reshape(4, 4, 4)
    points = np.empty((64, 3))
    points[grid.ravel()] = np.indices((4, 4, 4)).reshape(3, -1).T
    offsets = [(i, j, k) for k in (0, 1) for i, j in ((0, 0), (1, 0), (1, 1), (0, 1))]
    cells = np.column_stack([grid[i : i + 3, j : j + 3, k : k + 3].ravel() for i, j, k in offsets])
    if kind == "wedge":
        cells = cells[:, [[0, 1, 2, 4, 5, 6], [0, 2, 3, 4, 6, 7]]].reshape(-1, 6)
    meshio.write_points_cells(tmp_path / "cube.vtu", points, [(kind, cells)])
    cube = read_geometry(tmp_path / "cube.vtu")
    assert volumes(cube) == pytest.approx([27])
    assert [patch.area for patch in cube.patches] == pytest.approx([9] * 6)


def test_second_order_cells_are_read_by_their_vertices(tmp_path):
    points = np.vstack([SQUARE, (SQUARE + np.roll(SQUARE, -1, axis=0)) / 2])
    meshio.write_points_cells(tmp_path / "square.vtu", points, [("quad8", [list(range(8))])])
    assert len(read_geometry(tmp_path / "square.vtu").mesh().points) == 4


def test_xdmf_finds_its_facet_tags_only_when_one_file_fits(tmp_path):
    mesh = Box([0, 0, 0], [1, 1, 1]).partition([], [HalfSpace((1, 0, 0), 0.25)]).mesh(0.5)
    top = 9 * np.all(mesh.points[mesh.facets, 2] == 1, axis=1)

    def write(name, kind, cells, tags):
        meshio.write_points_cells(tmp_path / name, mesh.points, [(kind, cells)], cell_data={"f": [tags]})
        return tmp_path / name

    path = write("cells.xdmf", "tetra", mesh.cells, mesh.piece + 6)
    write("facets.xdmf", "triangle", mesh.facets, top)
    part = read_geometry(path, names={"top": 9, "copper": 6})
    assert part.regions == ("copper", "tag_7")
    assert volumes(part, "copper") == pytest.approx([0.25, 0.75])
    assert named_areas(part) == pytest.approx({"top": 1, "tag_0": 5})
    other = write("other.xdmf", "triangle", mesh.facets, top + 1)
    assert named_areas(read_geometry(path)) == {}
    assert named_areas(read_geometry(path, other))["tag_10"] == pytest.approx(1)
    with pytest.raises(GeometryError, match=r"names\.top is 9.*The tags are 6, 7.*boundaries"):
        read_geometry(path, names={"top": 9})
    path.with_suffix(".h5").unlink()
    with pytest.raises(GeometryError, match=r'"cells\.h5", which is missing'):
        read_geometry(path)


def test_xdmf_with_a_grid_for_each_set_of_tags(tmp_path):
    def item(shape, text, kind="Int"):
        return f'<DataItem Dimensions="{shape}" NumberType="{kind}" Format="XML">{text}</DataItem>'

    cells = f'<Topology TopologyType="Triangle">{item("2 3", "0 1 2 0 2 3")}</Topology>'
    text = f"""<Xdmf><Domain>
      <Grid>{cells}<Geometry GeometryType="XY">{item("4 2", "0 0 1 0 1 1 0 1", "Float")}</Geometry></Grid>
      <Grid>{cells}<Attribute Name="c" Center="Cell">{item("2 1", "1 2")}</Attribute></Grid>
      <Grid><Topology TopologyType="PolyLine">{item("1 2", "0 1")}</Topology>
        <Attribute Name="f" Center="Cell">{item("1 1", "5")}</Attribute></Grid>
    </Domain></Xdmf>"""
    square = read_geometry(written(tmp_path / "square.xdmf", text))
    assert (volumes(square, "tag_1"), named_areas(square)) == ([0.5, 0.5], {"tag_5": 1})


def test_a_mesh_with_a_hole(tmp_path):
    shapes = {"a": {"box": [[0, 0], [1, 1]]}, "b": {"polygon": [[0.2, 0.2], [0.8, 0.3], [0.4, 0.7]]}}
    shape, rng = shape_from_spec("a - b", shapes), np.random.default_rng(0)
    mesh = shape.mesh(0.2)
    meshio.write_points_cells(tmp_path / "plate.xdmf", mesh.points, [("triangle", mesh.cells)])
    plate = read_geometry(tmp_path / "plate.xdmf")
    points = rng.uniform(-0.1, 1.1, (3000, 2))
    assert np.array_equal(plate.locate(points), shape.locate(points))
    assert list(plate.locate(np.array([[np.nan, 0], [np.inf, 0]]))) == [-1, -1]
    assert np.all(plate.locate(plate.sample_boundary(range(5), 500, rng).points.round(6)) == 0)
    assert plate.sample(4096, rng)[0].mean(axis=0) == pytest.approx(
        shape.sample(4096, rng)[0].mean(0), abs=2e-3
    )
    assert sorted(c.angle for c in plate.corners) == pytest.approx(sorted(c.angle for c in shape.corners))
    assert 0.03 < longest_edges(plate.mesh(0.05)).max() < 0.071
    with pytest.raises(GeometryError, match="jumps inside a cell"):
        plate.partition([], [HalfSpace((1, 0), 0.51)])


@pytest.mark.parametrize("binary", [False, True])
def test_stl_with_a_cavity_and_careless_orientation(tmp_path, binary, capfd):
    shapes = {"a": {"box": [[0, 0, 0], [12.7, 10, 10]]}, "b": {"box": [[3, 3, 3], [7, 7, 7]]}}
    shape, rng = shape_from_spec("a - b", shapes), np.random.default_rng(0)
    surface = shape.mesh(8)
    part = read_geometry(
        write_stl(tmp_path / "part.STL", surface.points, rng.permuted(surface.facets, axis=1), binary)
    )
    assert volumes(part) == pytest.approx([1270 - 64])
    assert {patch.plane for patch in part.patches} == {patch.plane for patch in shape.patches}
    assert [corner.angle for corner in part.corners] == pytest.approx([1.5 * np.pi] * 12)
    points = np.vstack([rng.uniform(-1, 13, (2000, 3)), np.indices((12, 12, 12)).reshape(3, -1).T])
    assert np.array_equal(part.locate(points), shape.locate(points))
    assert np.all(shape.locate(np.vstack([part.sample(200, rng)[0], part.pieces[0].point])) == 0)
    rim = part.sample_boundary(range(12), 300, rng)
    assert np.all(
        shape.locate(rim.points + 0.01 * rim.normals) != shape.locate(rim.points - 0.01 * rim.normals)
    )
    assert np.allclose(part.snap(rim.points + 0.1 * rim.normals, rim.across)[0], rim.points)
    mesh = refine(part, part.mesh(5))
    assert cell_volumes(mesh).sum() == pytest.approx(1206)
    assert set(mesh.patch) == set(range(12))
    assert np.array_equal(from_arrays(to_arrays(part)).mesh(5).points, part.mesh(5).points)
    assert capfd.readouterr() == ("", "")


def test_saving(tmp_path):
    part, stored = read_geometry(written(tmp_path / "cubes.inp", ABAQUS)), io.BytesIO()
    np.savez(stored, **to_arrays(part))
    stored.seek(0)
    arrays = dict(np.load(stored, allow_pickle=False))
    assert from_arrays(arrays).partition(["Cap"]).patches == part.partition(["Cap"]).patches
    with pytest.raises(GeometryError, match="damaged"):
        from_arrays({**arrays, "cells": arrays["cells"] + 99})


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.msh", "", "is empty"),
        ("a.msh", GMSH_2[:200], "cut short"),
        ("a.msh", GMSH_2.replace("1 4 3", "1 44 3"), "damaged"),
        ("a.msh", GMSH_2.replace("1 4 3", "1 7 3"), "not in the file"),
        ("a.msh", GMSH_2.replace("4 0 1 0", "4 2 0.5 0"), "inverted.*near"),
        ("a.msh", GMSH_2.replace("4 0 1 0", "4 2 2 0"), "no volume"),
        ("a.msh", GMSH_2.replace("4 0 1 0", "4 nan 1 0"), "finite"),
        ("a.msh", GMSH_2.replace("4 0 1 0", "4 0 1 1"), "only surface cells"),
        ("a.msh", GMSH_4.replace("2 1 2 3 4", "2 1 2 4 3"), "twisted"),
        ("a.inp", ABAQUS[:200], "cut short"),
        ("a.inp", ABAQUS.replace("13, 1.", "13, one"), "line 4.*damaged"),
        ("a.inp", "*Include, input=a.inp", "include each other"),
        ("a.vtu", "<VTKFile", "damaged"),
        ("a.xdmf", "<Xdmf>", "damaged"),
        ("a.stl", "solid a\nfacet", "cut short"),
        ("a.step", "ISO", "not a supported format"),
    ],
)
def test_bad_files(tmp_path, capfd, name, text, message):
    with pytest.raises(GeometryError, match=f"{name}: .*{message}"):
        read_geometry(written(tmp_path / name, text))
    assert capfd.readouterr() == ("", "")


def test_open_surface_and_missing_file(tmp_path):
    cube = Box([0, 0, 0], [1, 1, 1]).mesh(1)
    with pytest.raises(GeometryError, match=r"open.*3 edges"):
        read_geometry(write_stl(tmp_path / "open.stl", cube.points, cube.facets[1:]))
    with pytest.raises(GeometryError, match=r'no such file. Did you mean "open\.stl"'):
        read_geometry(tmp_path / "opne.stl")


def test_stl_mesh_keeps_flat_faces_apart_from_a_fillet(tmp_path):
    angles = np.linspace(0, np.pi / 2, 9)
    profile = [[0, 0], [2, 0], *np.column_stack([1 + np.cos(angles), 1 + np.sin(angles)]), [0, 2]]
    surface = shape_from_spec("a", {"a": {"polygon": profile, "z": [0, 1]}}).mesh(1)
    part = read_geometry(write_stl(tmp_path / "fillet.stl", surface.points, surface.facets))
    mesh = part.mesh(0.7)
    areas = np.bincount(mesh.patch, np.linalg.norm(area_vectors(mesh.points, mesh.facets), axis=1))
    assert areas == pytest.approx([patch.area for patch in part.patches])
