"""What Galerkin training minimises, as a function of the free nodal values U.

U lists the free values at each time in turn: once without time, and otherwise at every stage of every step.
Both losses vanish exactly at the finite-element solution.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pinnpoint.classical.fem.assembly import scattered, summed
from pinnpoint.classical.fem.levels import Answer
from pinnpoint.classical.fem.stepping import SLOPES, stage_states
from pinnpoint.errors import ProblemError

import os

# Gradients count as much as values in an error that varies over this share of the domain.
GRADIENT_LENGTH = float(os.environ.get("GL", 0.03))

Slope = Callable[[], sparse.csr_array]


@dataclass(frozen=True, eq=False)
class Misfit:
    """The loss is r' N r, where `at(U)` gives r and, on demand, its derivative by U."""

    name: str
    at: Callable[[np.ndarray], tuple[np.ndarray, Slope | None]]  # None where the derivative is the identity
    norm: sparse.csr_array | None = None  # N; None for the identity


def free_values(answer: Answer) -> np.ndarray:
    """The finite-element solution's U."""
    return answer.samples[2][:, answer.discrete.constraints.leaders].ravel()


def whitened(answer: Answer, spreads: np.ndarray) -> Misfit:
    """The Newton correction K^-1 (K U - F), in a norm of values and gradients.

    It equals U - K^-1 F, so one solve serves every evaluation; for a nonlinear equation that solve is
    Newton's method run to its end. Unlike K itself, the norm is positive for any equation.
    """
    discrete, target = answer.discrete, free_values(answer)
    space, constraints = discrete.space, discrete.constraints
    volume = sum(batch.weights.sum() for batch in discrete.batches)
    length = GRADIENT_LENGTH * np.ptp(space.nodes, axis=0).max()
    parts = []
    for batch in discrete.batches:
        for row, degree in enumerate(space.degrees):
            gradients = batch.table(degree)[:, 1:] * np.sqrt(batch.weights / volume)[:, None, :, None]
            gradients = gradients.reshape(len(gradients), -1, gradients.shape[-1])
            local = length**2 * gradients.transpose(0, 2, 1) @ gradients
            parts.append(scattered(local, batch.entries(row), batch.entries(row), space.size))
    spread = sparse.diags_array(1 / spreads[space.row_of]) @ constraints.spread
    in_space = spread.T @ (discrete.mass + summed(parts, space.size)) @ spread
    norm = sparse.kron(sparse.diags_array(answer.samples[1]), in_space, "csr")
    return Misfit("whitened residual", lambda values: (values - target, None), norm)


def plain(answer: Answer, spreads: np.ndarray) -> Misfit:
    """(K U - F) / |F|, which takes no linear solve. A nonlinear equation is assembled again each time."""
    discrete = answer.discrete
    if discrete.form.time_order > 1:
        raise ProblemError(
            "whiten = false: the plain Galerkin residual needs equations of first order in time."
        )
    system, solution = _Assembled(answer), free_values(answer)
    matrix = system.matrix(solution)
    # In a system, each equation is weighted so that a change of one spread moves all of them alike.
    rows = np.tile(
        np.r_[discrete.structure.row, len(spreads) + np.arange(len(discrete.form.pins))], system.times
    )
    reach = abs(matrix) @ np.tile(spreads[discrete.structure.row], system.times)
    scale = (np.bincount(rows) / np.maximum(np.bincount(rows, reach), np.finfo(float).tiny))[rows]
    scale *= np.repeat(np.sqrt(answer.samples[1]), discrete.count)
    at_solution = system.residual(solution)
    load = matrix @ solution - at_solution
    scale /= np.linalg.norm(scale * load) or 1.0
    weigh = sparse.diags_array(scale)
    if discrete.form.linear:
        matrix, load = (weigh @ matrix).tocsr(), scale * load
        return Misfit("relative residual", lambda values: (matrix @ values - load, lambda: matrix))
    return Misfit(
        "relative residual",
        lambda values: (
            scale * system.residual(values),
            functools.cache(lambda: weigh @ system.matrix(values)),
        ),
    )


class _Assembled:
    """The discrete equations at all times together. The pins' reactions are held at zero."""

    def __init__(self, answer: Answer) -> None:
        self._answer, self._discrete = answer, answer.discrete
        times, _, states = answer.samples
        self.times = len(times)
        if answer.equilibrium:
            self._instants = [answer.equilibrium.instant]
        else:
            self._instants = [
                self._discrete.stabilised(self._discrete.at(time, None), [state, np.zeros_like(state)])
                for time, state in zip(times, states, strict=True)
            ]

    def _states(self, values: np.ndarray) -> list[list[np.ndarray]]:
        """At each time, the state and its rate of change."""
        pairs = zip(self._instants, values.reshape(self.times, -1), strict=True)
        states, times = np.array([self._discrete.state(*pair) for pair in pairs]), self._answer.level.times
        if times is None:
            return [[states[0]]]
        steps = states.reshape(len(times) - 1, len(SLOPES), -1)
        starts = [self._answer.fields.states[0, 0], *steps[:-1, -1]]
        return [
            list(stage)
            for start, step, length in zip(starts, steps, np.diff(times), strict=True)
            for stage in stage_states(1, start[None], step, length).transpose(1, 0, 2)
        ]

    def residual(self, values: np.ndarray) -> np.ndarray:
        discrete, pairs = self._discrete, zip(self._instants, self._states(values), strict=True)
        return np.concatenate([discrete.residual(*pair, np.zeros(discrete.count)) for pair in pairs])

    def matrix(self, values: np.ndarray) -> sparse.csr_array:
        discrete, times = self._discrete, self._answer.level.times
        pins = discrete.structure.pins
        found = [discrete.matrices(*pair) for pair in zip(self._instants, self._states(values), strict=True)]
        direct = sparse.block_diag([sparse.vstack([one[0], pins]) for one in found], "csr")
        if times is None:
            return direct
        by_rate = sparse.block_diag([sparse.vstack([one[1], 0 * pins]) for one in found], "csr")
        steps, from_start = len(times) - 1, np.zeros_like(SLOPES)
        from_start[:, -1] = -SLOPES.sum(axis=1)
        inverse = sparse.diags_array(1 / np.diff(times))
        rates = sparse.kron(inverse, SLOPES) + sparse.kron(
            inverse @ sparse.eye_array(steps, k=-1), from_start
        )
        return direct + by_rate @ sparse.kron(rates, sparse.eye_array(discrete.free), "csr")
