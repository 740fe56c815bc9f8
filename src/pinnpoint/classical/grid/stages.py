"""The equations of a run of time steps, and two ways to invert their linearisation."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pinnpoint.problem import Fields

from .assembly import Assembly, Balance
from .banded import Factors, Pattern
from .newton import Operator
from .radau import Radau

_SAME_LENGTH = 1e-6


@dataclass(frozen=True, eq=False)
class Run:
    """Consecutive steps, solved together. Unknowns are (steps, stages, size); misfits have rows for size."""

    balance: Balance
    rule: Radau
    lengths: np.ndarray  # (steps,)
    start: np.ndarray  # (order in time, size)
    as_fields: Callable[[np.ndarray], Fields]

    def rates(self, x: np.ndarray) -> list[np.ndarray]:
        """The unknowns, and their derivatives in time."""
        rates = [x]
        for start in self.start:
            starts = np.vstack([start, rates[-1][:-1, -1]])
            rates.append(self.rule.slopes @ (rates[-1] - starts[:, None]) / self.lengths[:, None, None])
        return rates

    def state(self, x: np.ndarray) -> dict:
        rates = [np.ascontiguousarray(rate.reshape(-1, x.shape[-1]).T) for rate in self.rates(x)]
        return self.balance.state(rates, lambda: self.as_fields(x))

    def residual(self, x: np.ndarray) -> np.ndarray:
        return self.balance.residual(self.state(x)).T.reshape(*x.shape[:2], -1)


class Coupled:
    """Factors all the stages of a step together: exact, and cheap while bands are narrow."""

    exact = True

    def __init__(self, assembly: Assembly, rule: Radau) -> None:
        self._plain, self._rule = assembly.pattern, rule
        self._pattern = assembly.pattern.staged(rule.stages)
        self._rows = (self._plain.rows * rule.stages + np.arange(rule.stages)[:, None]).ravel()
        orders = range(assembly.scheme.time_order + 1)
        self._powers = np.array([np.linalg.matrix_power(rule.slopes, order) for order in orders])
        self.factors: list[Factors] = []

    def kept(self, run: Run) -> Operator | None:
        return None

    def linearise(self, run: Run, x: np.ndarray) -> Operator:
        entries = run.balance.jacobian(run.state(x)).reshape(len(self._powers), *x.shape[:2], -1)
        entries /= (run.lengths ** np.arange(len(entries))[:, None])[:, :, None, None]
        by_step, powers = entries.transpose(1, 2, 0, 3), self._powers.transpose(1, 2, 0)
        self.factors = [Factors(self._pattern, (powers @ step).ravel()) for step in by_step]
        return functools.partial(self._sweep, entries, run.lengths)

    def _sweep(self, entries: np.ndarray, lengths: np.ndarray, right: np.ndarray) -> np.ndarray:
        stages, slopes, columns = self._rule.stages, self._rule.slopes, self._plain.columns
        x = np.empty((len(lengths), stages, self._plain.size))
        start = np.zeros((len(entries) - 1, self._plain.size))  # derivatives by shares of the step
        for n, factors in enumerate(self.factors):
            known = right[n].T.ravel()
            if n and len(start):
                start *= (lengths[n] / lengths[n - 1]) ** np.arange(len(start))[:, None]
                rate, inherited = np.zeros((stages, 1)), 0.0
                for order, value in enumerate(start, 1):
                    rate = slopes @ (rate - value)
                    inherited = inherited + entries[order, n] * rate.take(columns, axis=1)
                known = known - np.bincount(self._rows, np.ravel(inherited), len(known))
            rate = x[n] = factors.solve(known).reshape(-1, stages).T
            for order in range(len(start)):
                start[order], rate = rate[-1], slopes @ (rate - start[order])
        return x


class Decoupled:
    """For one step at a time: freezes the coefficients, so that the stages part and the factors last."""

    exact = False

    def __init__(self, assembly: Assembly, rule: Radau) -> None:
        self._pattern: Pattern = assembly.pattern
        self._rule, self._length = rule, 0.0
        self.factors: list[Factors] = []

    def kept(self, run: Run) -> Operator | None:
        return self._solve if abs(run.lengths[0] - self._length) < _SAME_LENGTH * self._length else None

    def linearise(self, run: Run, x: np.ndarray) -> Operator:
        entries = run.balance.jacobian(run.state(x), averaged=True)[:, 0]
        self.factors, self._length = [], 0.0
        for rate, _, _ in self._rule.modes:
            self.factors.append(
                Factors(self._pattern, (rate / run.lengths[0]) ** np.arange(len(entries)) @ entries)
            )
        self._length = run.lengths[0]
        return self._solve

    def _solve(self, right: np.ndarray) -> np.ndarray:
        parts = zip(self._rule.modes, self.factors, strict=True)
        return np.sum([np.outer(out, f.solve(into @ right[0])).real for (_, into, out), f in parts], axis=0)[
            None
        ]
