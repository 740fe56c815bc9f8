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
from pinnpoint.classical.fem.fields import MeshFields
from pinnpoint.classical.fem.levels import Answer
from pinnpoint.classical.fem.stepping import SLOPES, stage_states
from pinnpoint.errors import ProblemError

# Gradients count as much as values in an error that varies over this share of the domain.
GRADIENT_LENGTH = 0.05

Slope = Callable[[], sparse.csr_array]


@dataclass(frozen=True, eq=False)
class Misfit:
    """The loss is r' N r, where `at(U)` gives r and, on demand, its derivative by U."""

    name: str
    answer: Answer
    at: Callable[[np.ndarray], tuple[np.ndarray, Slope | None]]  # None where the derivative is the identity
    order: np.ndarray  # the entries of r, with neighbours close together
    norm: sparse.csr_array | None = None  # N; None for the identity

    def loss(self, fields: MeshFields) -> float:
        with np.errstate(all="ignore"):
            residual = self.at(free_values(self.answer, fields))[0]
            return float(residual @ (residual if self.norm is None else self.norm @ residual))


def free_values(answer: Answer, fields: MeshFields) -> np.ndarray:
    """The U of fields on the answer's mesh."""
    return fields.states[:, -len(SLOPES) :, answer.discrete.constraints.leaders].ravel()


def _by_neighbours(answer: Answer, per_time: int) -> np.ndarray:
    from scipy.spatial import KDTree

    discrete = answer.discrete
    order = np.r_[KDTree(discrete.structure.points).indices, discrete.free : per_time]
    return (per_time * np.arange(len(answer.samples[0]))[:, None] + order).ravel()


def whitened(answer: Answer, spreads: np.ndarray) -> Misfit:
    """The Newton correction K^-1 (K U - F), over K^-1 F, in a norm of values and gradients.

    It equals U - K^-1 F, so one solve serves every evaluation; for a nonlinear equation that solve is
    Newton's method run to its end. Unlike K itself, the norm is positive for any equation.
    """
    discrete, target = answer.discrete, free_values(answer, answer.fields)
    space, constraints = discrete.space, discrete.constraints
    volume = sum(batch.weights.sum() for batch in discrete.batches)
    length = GRADIENT_LENGTH * np.ptp(space.nodes, axis=0).max()
    parts = []
    for batch in discrete.batches:
        for row, degree in enumerate(space.degrees):
            gradients, weights = batch.table(degree)[:, 1:], length**2 / volume * batch.weights
            local = (gradients.transpose(0, 1, 3, 2) @ (gradients * weights[:, None, :, None])).sum(axis=1)
            parts.append(scattered(local, batch.entries(row), batch.entries(row), space.size))
    spread = sparse.diags_array(1 / spreads[space.row_of]) @ constraints.spread
    in_space = spread.T @ (discrete.mass + summed(parts, space.size)) @ spread
    norm = sparse.kron(sparse.diags_array(answer.samples[1]), in_space, "csr")
    norm, order = norm / (target @ norm @ target or 1.0), _by_neighbours(answer, discrete.free)
    return Misfit("whitened residual", answer, lambda values: (values - target, None), order, norm)


def sampled(
    answer: Answer, spreads: np.ndarray, values: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, Misfit]:
    """About `count` entries of U, and the mean square of the Newton correction as they estimate it.

    Each entry of the correction is an error in its own right, so a sample is sound. That is not so for
    the plain residual, whose entries say nothing of the error until all are small. A third each of the
    sample follows volume, the density of the nodes, and the present error.
    """
    discrete, target = answer.discrete, free_values(answer, answer.fields)
    volume = np.outer(answer.samples[1], discrete.constraints.gather @ discrete.mass.diagonal())
    weight = (volume / spreads[discrete.structure.row] ** 2).ravel()
    shares = volume.ravel(), np.ones(len(target)), weight * (values - target) ** 2
    chance = np.minimum(count / 3 * sum(share / (share.sum() or 1) for share in shares), 1)
    rows = np.flatnonzero(rng.random(len(target)) < chance)
    scale = sparse.diags_array(np.sqrt(weight[rows] / chance[rows])).tocsr()
    order, target = np.arange(len(rows)), target[rows]
    return rows, Misfit("sample", answer, lambda some: (scale @ (some - target), lambda: scale), order)


def plain(answer: Answer, spreads: np.ndarray) -> Misfit:
    """(K U - F) / |F|, which takes no linear solve. A nonlinear equation is assembled again each time."""
    discrete = answer.discrete
    if discrete.form.time_order > 1:
        raise ProblemError(
            "whiten = false: the plain Galerkin residual needs equations of first order in time."
        )
    system, solution = _Assembled(answer), free_values(answer, answer.fields)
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
    weigh, order = sparse.diags_array(scale), _by_neighbours(answer, discrete.count)
    if discrete.form.linear:
        matrix, load = (weigh @ matrix).tocsr(), scale * load
        return Misfit(
            "relative residual", answer, lambda values: (matrix @ values - load, lambda: matrix), order
        )

    def assembled(values: np.ndarray) -> tuple[np.ndarray, Slope]:
        return scale * system.residual(values), functools.cache(lambda: weigh @ system.matrix(values))

    return Misfit("relative residual", answer, assembled, order)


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
