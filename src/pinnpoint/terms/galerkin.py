"""The weak form as a block: a network gives the free nodal values, and a `Misfit` judges them."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pinnpoint.classical.fem.fields import MeshFields
from pinnpoint.classical.fem.levels import Answer
from pinnpoint.networks import Ansatz, Probe, Trace
from pinnpoint.notation import field
from pinnpoint.optimize import Linearised, Machine, Product
from pinnpoint.terms.galerkin_misfits import Misfit, Slope, free_values

_JACOBIAN_VALUES = 2_000_000  # in one chunk of rows, apart from their neighbours: 16 MB
_KEPT_VALUES = 4_000_000  # nodes times hidden units; a larger pass is repeated for the gradient, not kept


class NodalValues:
    """A network's U on the mesh of an answer."""

    def __init__(self, answer: Answer, ansatz: Ansatz) -> None:
        self.answer, self.ansatz = answer, ansatz
        space, leaders, times = answer.discrete.space, answer.discrete.constraints.leaders, answer.samples[0]
        sites = space.sites(answer.discrete.form.system.geometry, leaders)
        self._points, self._piece = np.tile(sites.points, (len(times), 1)), np.tile(sites.piece, len(times))
        if answer.level.times is not None:
            self._points = np.column_stack([self._points, np.repeat(times, len(leaders))])
        self._row = np.tile(space.row_of[leaders], len(times))
        self._slots = [field(name) for name in ansatz.fields]
        self._chunks = _slices(len(self._row), ansatz.chunk(self._slots))
        self._probes = [self._probe(rows) for rows in self._chunks]
        self._keep = len(self._row) * sum(ansatz.network.sizes[1:]) <= _KEPT_VALUES

    def _probe(self, rows: slice | np.ndarray) -> tuple[Probe, np.ndarray]:
        """The fields at some entries of U, and for each entry which of them it is."""
        own = self._row[rows] == np.arange(len(self._slots))[:, None]
        return self.ansatz.probe(self._slots, self._points[rows], self._piece[rows]), own

    def run(self, weights: np.ndarray) -> tuple[np.ndarray, list[Trace] | None]:
        values, traces = np.empty(len(self._row)), []
        for rows, (probe, own) in zip(self._chunks, self._probes, strict=True):
            every, trace = probe.run(weights, self._keep)
            values[rows] = every[0] if len(own) == 1 else (every * own).sum(axis=0)
            traces += [trace] * self._keep
        return values, traces or None

    def gradient(self, weights: np.ndarray, traces: list[Trace] | None, signal: np.ndarray) -> np.ndarray:
        """The derivative of signal . U by the weights."""
        total = np.zeros_like(weights)
        for index, (rows, (probe, own)) in enumerate(zip(self._chunks, self._probes, strict=True)):
            trace = traces[index] if traces else probe.run(weights)[1]
            total += trace.gradient(probe.signal(own * signal[rows]))
        return total

    def jacobian(self, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(rows, weights)"""
        result = np.empty((len(rows), len(weights)))
        # The transpose is far faster in pieces that fit in the cache.
        for part in _slices(len(rows), max(128, 100_000 // len(weights))):
            probe, own = self._probe(rows[part])
            result[part] = probe.run(weights)[1].jacobian(probe.signal(1.0 * own)).T
        return result

    def fields(self, weights: np.ndarray) -> MeshFields:
        """The finite-element functions that have the network's free values."""
        answer = self.answer
        change = (self.run(weights)[0] - free_values(answer)).reshape(len(answer.samples[0]), -1)
        change = (answer.discrete.constraints.spread @ change.T).T
        states = answer.fields.states.copy()
        if answer.level.times is None:
            states += change
        else:
            change = change.reshape(len(states), -1, states.shape[-1])
            states[:, 1:] += change
            states[1:, 0] += change[:-1, -1]
        return dataclasses.replace(answer.fields, states=states)


def _slices(count: int, size: int) -> list[slice]:
    edges = np.linspace(0, count, math.ceil(count / size) + 1).astype(int).tolist()
    return [slice(*pair) for pair in itertools.pairwise(edges)]


@dataclass(frozen=True, eq=False)
class WeakBlock:
    """All the rows in one block, since each depends on its neighbours. It shares out its own chunks."""

    nodal: NodalValues
    misfit: Misfit
    machine: Machine

    @property
    def names(self) -> tuple[str, ...]:
        return (self.misfit.name,)

    def at(self, weights: np.ndarray) -> Linearised:
        values, traces = self.nodal.run(weights)
        return _Residual(self, weights, traces, *self.misfit.at(values))

    def chunks(self, count: int) -> list[np.ndarray]:
        """Groups of the residual's rows that lie close together, and so have few neighbours outside."""
        per_time = count // len(self.nodal.answer.samples[0])
        order = np.r_[self._nearby, len(self._nearby) : per_time]
        rows = (np.arange(0, count, per_time)[:, None] + order).ravel()
        size = max(256, _JACOBIAN_VALUES // self.nodal.ansatz.network.size)
        return [rows[part] for part in _slices(count, size)]

    @functools.cached_property
    def _nearby(self) -> np.ndarray:
        from scipy.spatial import KDTree

        return KDTree(self.nodal.answer.discrete.structure.points).indices


class _Residual(Linearised):
    def __init__(
        self,
        block: WeakBlock,
        weights: np.ndarray,
        traces: list[Trace] | None,
        residual: np.ndarray,
        slope: Slope | None,
    ) -> None:
        self._block, self._weights, self._traces, self._slope = block, weights, traces, slope
        self.residual = residual[None]
        self._measured = residual if block.misfit.norm is None else block.misfit.norm @ residual

    @property
    def measured(self) -> np.ndarray:
        return self._measured[None]

    def pull_back(self, signal: np.ndarray) -> np.ndarray:
        on_values = signal[0] @ self._slope() if self._slope else signal[0]
        return self._block.nodal.gradient(self._weights, self._traces, on_values)

    def jacobian(self, scales: np.ndarray) -> np.ndarray:
        whole = self._block.nodal.jacobian(
            self._weights, np.arange(len(free_values(self._block.nodal.answer)))
        )
        return scales[0] * (self._slope() @ whole if self._slope else whole).T

    def gram(self, term_weights: np.ndarray, product: Product) -> np.ndarray:
        block = self._block
        matrix = self._slope() if self._slope else block.misfit.norm
        assert matrix is not None

        def share(rows: np.ndarray) -> np.ndarray:
            part = matrix[rows]
            near = np.unique(part.indices)
            jacobian = block.nodal.jacobian(self._weights, near)
            mixed = part[:, near] @ jacobian
            return product(mixed.T) if self._slope else jacobian[np.searchsorted(near, rows)].T @ mixed

        return term_weights[0] * block.machine.total(share, block.chunks(self.residual.size))
