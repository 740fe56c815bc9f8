"""Boxes, shapes and meshes: sampling, containment, normals and named parts."""

from pinnpoint.geometry.base import Ball, Corner, Geometry, HalfSpace, Mesh, Patch, Piece, Sampling, Surface
from pinnpoint.geometry.box import Box
from pinnpoint.geometry.sampling import unit_points
from pinnpoint.geometry.simplices import area_vectors, cell_volumes, joint_facets
from pinnpoint.geometry.spec import shape_from_spec

__all__ = [
    "Ball",
    "Box",
    "Corner",
    "Geometry",
    "HalfSpace",
    "Mesh",
    "Patch",
    "Piece",
    "Sampling",
    "Surface",
    "area_vectors",
    "cell_volumes",
    "joint_facets",
    "shape_from_spec",
    "unit_points",
]
