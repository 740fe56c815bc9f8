"""Continuous interior penalty: damps the wiggles of a carried field in cells too coarse for its diffusion.

It penalises the jump of the normal derivative between cells. A smooth solution has none, so the order
of convergence is kept, and the term is the same with and without time.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from pinnpoint.classical.fem.assembly import Integral, States
from pinnpoint.classical.fem.batches import facet_batch
from pinnpoint.classical.fem.elements import rule
from pinnpoint.classical.fem.form import WeakForm
from pinnpoint.classical.fem.matching import patch_sites, probe
from pinnpoint.classical.fem.roles import diffusion
from pinnpoint.classical.fem.space import Space
from pinnpoint.geometry import longest_edges
from pinnpoint.geometry.simplices import cell_facets, twins
from pinnpoint.notation import TIME, ZERO, Expr, field, normal, number, partial
from pinnpoint.notation.tree import add

# The penalty is this times speed * size^2, by degree: enough to confine a layer to a few cells.
STRENGTH = {1: 0.05, 2: 0.01}


@functools.lru_cache(maxsize=64)
def _transport(form: WeakForm, row: int) -> tuple[Expr, Expr, Expr] | None:
    """A field's squared speed, its diffusivity, and a number whose sign is that of a dissipative term."""
    system, own, name = form.system, form.balances[row], form.system.fields[row]
    velocity = [
        partial(own.source, field(name, [axis])) + partial(flux, field(name))
        for axis, flux in zip(system.space, own.flux, strict=True)
    ]
    if all(part is ZERO for part in velocity):
        return None
    diffusivity = -add(*diffusion(system, own, name)) / len(system.space)
    sense = diffusivity if diffusivity is not ZERO else partial(own.source, field(name, [TIME]))
    inlet = [patch for side, _ in form.sides if row in side.fixed for patch in side.patches]
    if sense is ZERO and inlet:
        outflow = add(*(normal(axis) * part for axis, part in zip(system.space, velocity, strict=True)))
        sense = number(-probe(system, [outflow], patch_sites(system, inlet)).mean())
    return add(*(part * part for part in velocity)), diffusivity, sense


class Stabiliser:
    def __init__(self, form: WeakForm, space: Space) -> None:
        self._form, self._space = form, space

    @functools.cached_property
    def _sizes(self) -> np.ndarray:
        return longest_edges(self._space.mesh)

    @functools.cached_property
    def _jumps(self) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
        """The jump at each point of the facets inside pieces, its weight (m, q), and the cells (2, m)."""
        space, mesh = self._space, self._space.mesh
        facets = cell_facets(mesh.cells)
        twin = twins(facets)
        first = np.flatnonzero(twin > np.arange(len(twin)))
        cells = np.array([first, twin[first]]) // (space.dimension + 1)
        inside = mesh.piece[cells[0]] == mesh.piece[cells[1]]
        facets, cells, slopes = facets[first[inside]], cells[:, inside], []
        for side in cells:
            batch = facet_batch(space, facets, side, rule(space.dimension - 1, 2))
            normals = np.reshape(np.asarray(batch.sites.normals), (*batch.weights.shape, -1))
            table = np.einsum("mqa,maqn->mqn", normals, batch.table(space.degree)[:, 1:])
            slopes.append(space.sampler(space.degree, side, table))
        return slopes[0] + slopes[1], batch.weights, cells

    def matrix(self, inside: Sequence[Integral], states: States) -> sparse.csr_array | None:
        """The penalty for the speeds in this state, or None where diffusion is resolved everywhere."""
        space, blocks = self._space, []
        for row, part in enumerate(space.parts):
            strength = self._strength(row, inside, states)
            if not strength.any():
                blocks.append(sparse.csr_array((part.stop - part.start,) * 2))
                continue
            jumps, weights, cells = self._jumps
            blocks.append(
                jumps.T @ sparse.diags_array((weights.T * strength[cells].mean(axis=0)).T.ravel()) @ jumps
            )
        return sparse.block_diag(blocks, "csr") if any(block.nnz for block in blocks) else None

    def _strength(self, row: int, inside: Sequence[Integral], states: States) -> np.ndarray:
        space = self._space
        strength = np.zeros(len(space.bent))
        roots = _transport(self._form, row) if space.degrees[row] == space.degree else None
        if roots is None:
            return strength
        for one in inside:
            batch = one.term.batch
            squared, diffusivity, sense = (
                np.broadcast_to(value, batch.weights.size).reshape(batch.weights.shape).mean(axis=1)
                for value in one.values(roots, states)
            )
            size = self._sizes[batch.cells]
            # Positive where the Peclet number of the spacing of the nodes exceeds one.
            excess = np.maximum(np.sqrt(squared) - 2 * space.degree * np.abs(diffusivity) / size, 0)
            strength[batch.cells] = STRENGTH[space.degree] * np.sign(sense) * excess * size**2
        return strength
