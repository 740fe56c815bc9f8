"""The weak form as a block: a network gives the free nodal values, and a `Misfit` judges them."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np

from pinnpoint.classical.fem.batches import timed
from pinnpoint.classical.fem.fields import MeshFields
from pinnpoint.classical.fem.levels import Answer
from pinnpoint.networks import Ansatz, Probe, Trace
from pinnpoint.notation import field
from pinnpoint.optimize import Linearised, Machine, Product
from pinnpoint.problem import Sites
from pinnpoint.terms.galerkin_misfits import Misfit, Slope, free_values

_JACOBIAN_VALUES = 2_000_000  # in one chunk of rows, apart from their neighbours: 16 MB
_TRANSPOSED_VALUES = 100_000  # a transpose is far faster in pieces that fit in the cache
_PANEL = 96  # columns multiplied together: few enough to skip most of the lower triangle
_KEPT_VALUES = 4_000_000  # nodes times hidden units; a larger pass is repeated for the gradient, not kept


@dataclass(frozen=True, eq=False)
class NodalValues:
    """A network's U on the mesh of an answer, or some entries of it."""

    answer: Answer
    ansatz: Ansatz
    sites: Sites
    row: np.ndarray  # the field of each entry

    @staticmethod
    def of(answer: Answer, ansatz: Ansatz) -> NodalValues:
        space, leaders = answer.discrete.space, answer.discrete.constraints.leaders
        sites = space.sites(answer.discrete.form.system.geometry, leaders)
        if answer.level.times is not None:
            sites = Sites.joined([timed(sites, time) for time in answer.samples[0]])
        return NodalValues(answer, ansatz, sites, np.tile(space.row_of[leaders], len(answer.samples[0])))

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, rows: slice | np.ndarray) -> NodalValues:
        return NodalValues(self.answer, self.ansatz, self.sites[rows], self.row[rows])

    def _probe(self, rows: slice | np.ndarray) -> tuple[Probe, np.ndarray]:
        """The fields at some entries, and for each entry which of them it is."""
        slots, sites = [field(name) for name in self.ansatz.fields], self.sites[rows]
        own = 1.0 * (self.row[rows] == np.arange(len(slots))[:, None])
        return self.ansatz.probe(slots, sites.points, sites.piece), own

    @functools.cached_property
    def _chunks(self) -> list[tuple[slice, Probe, np.ndarray]]:
        size = self.ansatz.chunk([field(self.ansatz.fields[0])])
        return [(rows, *self._probe(rows)) for rows in _slices(len(self), size)]

    def run(self, weights: np.ndarray) -> tuple[np.ndarray, list[Trace]]:
        """The values, and the passes that gave them if those are small enough to keep."""
        values, traces = np.empty(len(self)), []
        keep = len(self) * sum(self.ansatz.network.sizes[1:]) <= _KEPT_VALUES
        for rows, probe, own in self._chunks:
            every, trace = probe.run(weights, keep)
            values[rows] = (every * own).sum(axis=0)
            traces += [trace] * keep
        return values, traces

    def gradient(self, weights: np.ndarray, traces: list[Trace], signal: np.ndarray) -> np.ndarray:
        """The derivative of signal . U by the weights."""
        total = np.zeros_like(weights)
        for index, (rows, probe, own) in enumerate(self._chunks):
            trace = traces[index] if traces else probe.run(weights)[1]
            total += trace.gradient(probe.signal(own * signal[rows]))
        return total

    def jacobian(self, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(rows, weights)"""
        result = np.empty((len(rows), len(weights)))

        for part in _slices(len(rows), max(128, _TRANSPOSED_VALUES // len(weights))):
            probe, own = self._probe(rows[part])
            result[part] = probe.run(weights)[1].jacobian(probe.signal(own)).T
        return result

    def fields(self, weights: np.ndarray) -> MeshFields:
        """The finite-element functions that have the network's free values."""
        answer = self.answer
        change = (self.run(weights)[0] - free_values(answer, answer.fields)).reshape(
            len(answer.samples[0]), answer.discrete.free
        )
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


class _Residual(Linearised):
    def __init__(
        self,
        block: WeakBlock,
        weights: np.ndarray,
        traces: list[Trace],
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
        whole = self._block.nodal.jacobian(self._weights, np.arange(len(self._block.nodal)))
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
            if self._slope:
                return product(mixed.T)
            return _upper(jacobian[np.searchsorted(near, rows)], mixed, product)

        order, size = block.misfit.order, max(256, _JACOBIAN_VALUES // len(self._weights))
        chunks = [order[part] for part in _slices(len(order), size)]
        upper = np.triu(term_weights[0] * block.machine.total(share, chunks, large=True))
        return upper + np.triu(upper, 1).T


def _upper(first: np.ndarray, second: np.ndarray, product: Product) -> np.ndarray:
    """A matrix whose upper triangle, summed over chunks, is that of the symmetric sum of first' second."""
    if product is not Machine().product:  # a device squares matrices, and ab = ((a + b)^2 - (a - b)^2) / 4
        balance = math.sqrt(np.linalg.norm(second) / np.linalg.norm(first)) or 1.0
        first, second = first * balance, second / balance
        return (product((first + second).T) - product((first - second).T)) / 4
    size = first.shape[1]
    result = np.zeros((size, size))
    for panel in _slices(size, _PANEL):
        result[panel, panel.start :] = first[:, panel].T @ second[:, panel.start :]
    return result
