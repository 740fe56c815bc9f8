"""Inputs for small round holes."""

from __future__ import annotations

import functools
import math

import numpy as np

from pinnpoint.notation import (
    Expr,
    coordinate,
)
from pinnpoint.notation.tree import add, call
from pinnpoint.problem import System
from pinnpoint.training.singular.place import (
    MOST_PLACES,
    domain_size,
)
from pinnpoint.training.stretch import Stretch

_SMALL_HOLE = 0.25  # of the domain, in radius
_MOST_DIPOLES = 4  # with more holes than this, each gets only its logarithm


@functools.lru_cache(maxsize=8)
def _circles(system: System) -> list[tuple[np.ndarray, np.ndarray, float]]:
    """(axes, centre, radius) of each round hole. A cylinder along an axis leaves that axis out."""
    found, dimension = {}, len(system.space)
    curved = [index for index, patch in enumerate(system.geometry.patches) if not patch.plane]
    for index in curved[: 4 * MOST_PLACES]:
        surface = system.geometry.sample_boundary([index], 48, np.random.default_rng(0))
        axes = np.flatnonzero(np.abs(surface.normals).max(axis=0) > 1e-6)
        if len(axes) < 2 or len(surface.points) <= dimension + 1:
            continue
        origin = surface.points[:, axes].mean(axis=0)
        points = surface.points[:, axes] - origin
        fitted = np.linalg.lstsq(
            np.column_stack([2 * points, np.ones(len(points))]), (points**2).sum(axis=1)
        )[0]
        radii = np.linalg.norm(fitted[:-1] - points, axis=1)
        inward = ((fitted[:-1] - points) * surface.normals[:, axes]).sum(axis=1)
        radius, centre = float(radii.mean()), origin + fitted[:-1]
        if np.ptp(radii) < 0.15 * radius and (inward > 0.8 * radii).all():
            found[tuple(np.round(centre / radius, 1))] = (axes, centre, radius)
    return list(found.values())


def hole_features(stretch: Stretch) -> list[Expr]:
    """Around a small round hole, fields decay as the logarithm and the inverse of the distance."""
    system, features = stretch.system, []
    holes = [hole for hole in _circles(system) if hole[2] < _SMALL_HOLE * domain_size(stretch)][:MOST_PLACES]
    for axes, centre, radius in holes:
        offsets = [(coordinate(system.space[a]) - c) / radius for a, c in zip(axes, centre, strict=True)]
        square = add(1e-4, *(offset**2 for offset in offsets))
        features.append(call("log", square) / math.log(domain_size(stretch) / radius) - 1)
        features += [offset / square for offset in offsets] if len(holes) <= _MOST_DIPOLES else []
    return features
