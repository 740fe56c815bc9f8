"""Points on the boundary and on the joints, for the conditions that are penalties."""

from __future__ import annotations

import dataclasses

import numpy as np

from pinnpoint.geometry import Box, Sampling
from pinnpoint.notation import ZERO
from pinnpoint.problem import Condition, Sites, condition_sites, joint_sites
from pinnpoint.training.sampling import Grid, Sample, evenly
from pinnpoint.training.stretch import Stretch


def boundary_candidates(
    stretch: Stretch,
    condition: Condition,
    grid: Grid,
    count: int,
    rng: np.random.Generator,
    sampling: Sampling,
) -> Sample:
    """On a box they crowd where the equations' points do. Elsewhere they are spread evenly."""
    system, patches = stretch.system, stretch.system.geometry.patches
    if not isinstance(system.geometry, Box) or condition.kind == "pin":
        return evenly(condition_sites(system, condition, count, rng, stretch.span), rng)
    planes = list(dict.fromkeys(plane for i in sorted(condition.patches) if (plane := patches[i].plane)))
    faces = []
    for axis, position in planes:
        face = grid.draw(stretch, count // len(planes) + 1, rng, sampling, {axis: position})
        normals = np.zeros((len(face.sites), len(system.space)))
        normals[:, axis] = 1 if position > system.bounds[0, axis] else -1
        pieces = [patches[i].piece for i in condition.patches if patches[i].plane == (axis, position)]
        held = np.isin(face.sites.piece, pieces)
        sites = dataclasses.replace(face.sites, normals=normals)
        faces.append((sites[held], face.volume[held], face.ticket[held]))
    parts, volumes, tickets = zip(*faces, strict=True)
    return Sample(Sites.joined(parts), np.concatenate(volumes), np.concatenate(tickets))


def both_sides_of_joints(stretch: Stretch, count: int, rng: np.random.Generator) -> tuple[Sites, Sites]:
    """The two ends of a periodic axis are one more joint, where they lie in different pieces."""
    system = stretch.system
    pairs = [joint_sites(system, count, rng, stretch.span)]
    for axis in map(system.space.index, system.periodic):
        low, high = system.bounds[:, axis]
        end = frozenset(i for i, patch in enumerate(system.geometry.patches) if patch.plane == (axis, high))
        near = condition_sites(system, Condition("", "", ZERO, "boundary", end), count, rng, stretch.span)
        points = near.points.copy()
        points[:, axis] = low
        far = Sites(points, system.geometry.locate(points[:, : len(system.space)]), near.normals)
        pairs.append((near[near.piece != far.piece], far[near.piece != far.piece]))
    return Sites.joined([near for near, _ in pairs]), Sites.joined([far for _, far in pairs])
