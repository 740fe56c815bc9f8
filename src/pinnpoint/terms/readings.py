"""Expressions of a network's fields at fixed sites, differentiable by the weights."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnpoint.networks import Ansatz, Probe, Trace
from pinnpoint.notation import ZERO, Expr, Program, find, partial, program
from pinnpoint.notation.evaluation import Values
from pinnpoint.problem import Fields, Sites, System
from pinnpoint.problem.evaluation import quadrature, weighted_sum

# Fewer than the error estimate uses, so that the estimate sees any error of this rule.
TRAINING_NODES = 32


@dataclass(frozen=True)
class Past:
    """The fields before a time, which are settled and take no part in training."""

    fields: Fields
    until: float


@functools.lru_cache(maxsize=256)
def _slopes(roots: tuple[Expr, ...], inputs: tuple[Expr, ...]) -> tuple[list[tuple[int, int]], Program]:
    """Which (root, input) derivatives are not zero, and their program."""
    pairs = {
        (r, i): slope
        for r, root in enumerate(roots)
        for i, leaf in enumerate(inputs)
        if (slope := partial(root, leaf)) is not ZERO
    }
    return list(pairs), Program(list(pairs.values()))


class _Formula:
    """Trees over fixed leaves and moving inputs, with the fixed part computed once."""

    def __init__(self, roots: Sequence[Expr], inputs: Sequence[Expr], leaves: Values) -> None:
        self.inputs, self._leaves = tuple(inputs), leaves
        self._code = program(*roots)
        self._prepared = self._code.prepare(leaves)
        self._pairs, self._slope_code = _slopes(tuple(roots), self.inputs)

    @functools.cached_property
    def _slopes_prepared(self) -> Values:
        return self._slope_code.prepare(self._leaves)

    def values(self, inputs: Sequence[Any]) -> list[Any]:
        return self._code.finish(self._prepared, dict(zip(self.inputs, inputs, strict=True)))

    def slopes(self, inputs: Sequence[Any]) -> list[tuple[tuple[int, int], Any]]:
        values = self._slope_code.finish(self._slopes_prepared, dict(zip(self.inputs, inputs, strict=True)))
        return list(zip(self._pairs, values, strict=True))


@dataclass(frozen=True)
class _Remote:
    """A field read at an integral's nodes. Nodes in the past have settled values."""

    probe: Probe
    live: np.ndarray  # (n, q)
    settled: np.ndarray  # (n, q)


@dataclass(frozen=True)
class _Integral:
    formula: _Formula  # over the point's own slots, then the remote reads
    weights: np.ndarray  # (n, q)
    remotes: list[_Remote]


class Reading:
    """Some expanded expressions at some sites."""

    def __init__(
        self, system: System, ansatz: Ansatz, roots: Sequence[Expr], sites: Sites, past: Past | None = None
    ) -> None:
        slots, integrals = find(roots, "field"), find(roots, "integral")
        self.count = len(sites)
        self.probe = ansatz.probe(slots, sites.points, sites.piece)
        self.formula = _Formula(roots, [*slots, *integrals], sites.leaves(system))
        self.integrals = []
        for integral in integrals:
            rule = quadrature(system, integral, sites, TRAINING_NODES, [past.until] if past else [])
            remotes = []
            for read, there in rule.reads.items():
                wanted, settled = [read.data[0]], np.zeros(len(there))
                live = there.points[:, -1] > past.until if past else np.ones(len(there), dtype=bool)
                if past:
                    settled[~live] = past.fields.read(wanted, there.points[~live], there.piece[~live])[0]
                    there.points[~live, -1] = past.until
                shape = rule.weights.shape
                probe = ansatz.probe(wanted, there.points, there.piece)
                remotes.append(_Remote(probe, live.reshape(shape), settled.reshape(shape)))
            formula = _Formula([integral.args[0]], [*slots, *rule.reads], rule.leaves)
            self.integrals.append(_Integral(formula, rule.weights, remotes))

    def at(self, weights: np.ndarray, keep: bool = True) -> Read:
        own, trace = self.probe.run(weights, keep)
        inputs, inner = list(own), []
        for integral in self.integrals:
            runs = [remote.probe.run(weights, keep) for remote in integral.remotes]
            values = list(own[:, :, None]) + [
                np.where(remote.live, value.reshape(remote.live.shape), remote.settled)
                for remote, (value, _) in zip(integral.remotes, runs, strict=True)
            ]
            inputs.append(weighted_sum(integral.weights, integral.formula.values(values)[0]))
            inner.append((values, [remote_trace for _, remote_trace in runs]))
        results = self.formula.values(inputs)
        table = np.empty((len(results), self.count))
        for row, result in zip(table, results, strict=True):
            row[:] = result
        return Read(self, table, trace, inputs, inner)


@dataclass
class Read:
    """A reading at one set of weights."""

    reading: Reading
    values: np.ndarray  # (roots, n)
    trace: Trace
    _inputs: list[np.ndarray]
    _inner: list[tuple[list[np.ndarray], list[Trace]]]

    @functools.cached_property
    def _slopes(self) -> list[tuple[tuple[int, int], Any]]:
        return self.reading.formula.slopes(self._inputs)

    def _signals(self, signal: Sequence[np.ndarray | None]) -> Iterator[tuple[Trace, np.ndarray]]:
        """The chain rule, from a signal on each root to one on each pass through the network."""
        reading, own = self.reading, len(self._inputs) - len(self._inner)
        on_inputs = np.zeros((len(self._inputs), reading.count))
        for (root, index), slope in self._slopes:
            if signal[root] is not None:
                on_inputs[index] += signal[root] * slope
        for integral, (values, traces), outer in zip(
            reading.integrals, self._inner, on_inputs[own:], strict=True
        ):
            for (_, index), slope in integral.formula.slopes(values):
                on_nodes = np.where(integral.weights == 0, 0.0, outer[:, None] * integral.weights * slope)
                if index < own:
                    on_inputs[index] += on_nodes.sum(axis=1)
                else:
                    remote = integral.remotes[index - own]
                    yield traces[index - own], remote.probe.signal((on_nodes * remote.live).reshape(1, -1))
        yield self.trace, reading.probe.signal(on_inputs[:own])

    def _summed(
        self, signal: Sequence[np.ndarray | None], back: Callable[[Trace, np.ndarray], np.ndarray]
    ) -> Any:
        return functools.reduce(np.add, (back(*pair) for pair in self._signals(signal)))

    def gradient(self, signal: np.ndarray) -> np.ndarray:
        """The derivative of sum(signal * values) by the weights."""
        return self._summed(list(signal), Trace.gradient)

    def jacobian(self, root: int, scale: np.ndarray) -> np.ndarray:
        """(weights, n): the derivative of scale * values[root] at each site."""

        def back(trace: Trace, signal: np.ndarray) -> np.ndarray:
            rows = trace.jacobian(signal)
            return rows if trace is self.trace else rows.reshape(len(rows), len(scale), -1).sum(axis=2)

        return self._summed([scale if index == root else None for index in range(len(self.values))], back)
