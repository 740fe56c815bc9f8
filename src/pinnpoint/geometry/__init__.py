"""Boxes, shapes and meshes: sampling, containment, normals and named parts."""

from pinnpoint.geometry.arrays import from_arrays, to_arrays
from pinnpoint.geometry.base import Ball, Corner, Geometry, HalfSpace, Mesh, Patch, Piece, Sampling, Surface
from pinnpoint.geometry.box import Box
from pinnpoint.geometry.files import read_geometry
from pinnpoint.geometry.locator import Locator
from pinnpoint.geometry.refinement import longest_edges, refine
from pinnpoint.geometry.sampling import unit_points
from pinnpoint.geometry.simplices import area_vectors, cell_volumes, joint_facets
from pinnpoint.geometry.spec import shape_from_spec

__all__ = [
    "Ball",
    "Box",
    "Corner",
    "Geometry",
    "HalfSpace",
    "Locator",
    "Mesh",
    "Patch",
    "Piece",
    "Sampling",
    "Surface",
    "area_vectors",
    "cell_volumes",
    "from_arrays",
    "joint_facets",
    "longest_edges",
    "read_geometry",
    "refine",
    "shape_from_spec",
    "to_arrays",
    "unit_points",
]
