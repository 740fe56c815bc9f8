"""The error estimate where no grid or mesh can reach: the distance to a much better second network."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnpoint.classical.narrow import narrow_places
from pinnpoint.classical.results import ErrorEstimate
from pinnpoint.errors import ClassicalFailure
from pinnpoint.networks import Model, Network
from pinnpoint.notation import TIME, Expr, field, partial, slots
from pinnpoint.problem import Fields, Settings, Sites, System, Timeline, Window, evaluate, interior_sites
from pinnpoint.problem.evaluation import probe_sites
from pinnpoint.training.fit import Fit
from pinnpoint.training.run import Run, Stop
from pinnpoint.training.scales import estimate_scales
from pinnpoint.training.stretch import Stretch

# The second network's residual must be this share of the first's, or less. Its own error is then
# about that share of the distance between them.
_BETTER = 0.25
_WIDENING, _MOST_WIDENINGS, _ROUNDS = 1.15, 5, 5
_ROUND_STEPS = 3
_POINTS = 4096
_ROUNDING = 1e-11  # a scaled residual below this cannot be bettered
_SOFT = 0.01  # of the stiffness that held faces would give
_LEAST_FURTHER, _MOST_FURTHER = 2, 4  # networks after the second, where errors can be amplified
_SETTLED, _STILL = 0.6, 0.01  # the last of them moves by this share of the move before, or of tol


@dataclass(frozen=True)
class _Distance:
    means: np.ndarray  # (windows, fields)
    finals: np.ndarray
    sites: Sites
    values: np.ndarray  # (sites, fields)

    @property
    def whole(self) -> np.ndarray:
        return np.sqrt(np.mean(self.values**2, axis=0))


@dataclass
class SecondNetwork:
    """Each window's network, widened and trained further on other points from the bettered window before."""

    system: System
    run: Run

    def estimate(
        self,
        windows: Sequence[Window],
        spreads: np.ndarray,
        *,
        tol: float,
        since: int = 0,
        rough: bool = False,
        deadline: float = math.inf,
    ) -> ErrorEstimate:
        run = Run(
            Settings(max_seconds=max(deadline - self.run.began, 1e-3), resample_every=_ROUND_STEPS),
            np.random.default_rng(self.run.rng.integers(2**32)),
        )
        run.began, run.machine = self.run.began, self.run.machine
        better, share = self._better(run, windows, since)
        distance = self._distance(run, windows, better, since)
        doubt = f"a second network reached only {share:.0%} of the first one's residual." * (
            share > 1.4 * _BETTER
        )
        # The distance falls short of the error by about the second network's share of it.
        boost = 1 / (1 - min(share, 0.9))
        if narrow_places(self.system):
            doubt = doubt or "a second network cannot judge the effect of a narrow peak in the data."
        # Both networks may share an error that leaves little residual. Better ones then drift on.
        settled, rounds = not may_amplify(self.system, Timeline(tuple(windows))), itertools.count(1)
        last = distance
        while not (doubt or settled or share == 0) and boost * (distance.whole / spreads).max() <= tol:
            best, gain = self._better(run, better, since)
            step = self._distance(run, better, best, since)
            moved, before = ((one.whole / spreads).max() for one in (step, last))
            count = next(rounds)
            settled = gain == 0 or (count >= _LEAST_FURTHER and moved <= max(_SETTLED * before, _STILL * tol))
            if gain > 1.4 * _BETTER or (count == _MOST_FURTHER and not settled):
                doubt = (
                    "errors can grow in this problem, and ever better networks did not settle on one answer."
                )
            better, last, share = best, step, share * gain
            distance = self._distance(run, windows, better, since)
        method = f"a second, wider network with {max(share, 0.01):.0%} of the residual"
        means, finals, values = (boost * part for part in (distance.means, distance.finals, distance.values))
        return ErrorEstimate(means, finals, distance.sites, values, share, method, doubt)

    def _better(self, run: Run, windows: Sequence[Window], since: int) -> tuple[list[Window], float]:
        """Better windows, and the largest share of its residual that any of them keeps."""
        better, shares = list(windows[:since]), []
        for index, window in enumerate(windows[since:], since):
            if not isinstance(window.fields, Model):
                raise ClassicalFailure("only a network can be checked by a second network.")
            span = (window.start, window.end) if self.system.span else None
            own = Stretch(self.system, span, tuple(windows[:index]))
            stretch = dataclasses.replace(own, earlier=tuple(better))
            model, share = _bettered(run, own, stretch, window.fields, _BETTER)
            better.append(stretch.window(model))
            shares.append(share)
        return better, max(shares)

    def _distance(
        self, run: Run, windows: Sequence[Window], better: Sequence[Window], since: int
    ) -> _Distance:
        def error(sites: Sites, first: Fields, second: Fields) -> np.ndarray:
            wanted = list(map(field, self.system.fields))
            a, b = (side.read(wanted, sites.points, sites.piece) for side in (first, second))
            return (np.array(b) - np.array(a)).T

        means, finals = [], []
        for first, second in zip(windows[since:], better[since:], strict=True):
            sites = interior_sites(self.system, _POINTS, run.rng, (first.start, first.end))
            means.append(np.sqrt(np.mean(error(sites, first.fields, second.fields) ** 2, axis=0)))
            if self.system.span:
                sites.points[:, -1] = first.end
            finals.append(np.sqrt(np.mean(error(sites, first.fields, second.fields) ** 2, axis=0)))
        sites = interior_sites(self.system, _POINTS, run.rng, (windows[since].start, windows[-1].end))
        values = error(sites, Timeline(tuple(windows)), Timeline(tuple(better)))
        return _Distance(np.array(means), np.array(finals), sites, values)


def may_amplify(system: System, fields: Fields) -> bool:
    """Whether an error could be far larger than its residual suggests, judged by the smoothest mode."""
    sites, lengths = probe_sites(system, count=256), np.ptp(system.bounds, axis=0)
    for equation in system.equations:
        read = slots(equation.residual)
        if equation.residual.has("integral") or len({slot.data[0] for slot in read}) != 1:
            return True
        value = field(read[0].data[0])
        pure = [slot for slot in read if len(set(slot.data[1])) == 1]
        timed = [slot for slot in pure if system.span and TIME in slot.data[1]]
        even = [slot for slot in pure if slot not in timed and len(slot.data[1]) % 2 == 0]
        if not timed + even:
            return True
        lead = max(timed or even, key=lambda slot: len(slot.data[1]))
        trees = [partial(equation.residual, slot) for slot in (lead, value, *even)]
        leading, reaction, *slopes = evaluate(system, trees, sites, fields)
        sign = np.sign(leading) * (1 if timed else (-1) ** (len(lead.data[1]) // 2))
        # What each even derivative makes of half a wave across the domain.
        halves = [-((math.pi / lengths[system.coordinates.index(slot.data[1][0])]) ** 2) for slot in even]
        pulls = [
            sign * s * half ** (len(e.data[1]) // 2) for s, half, e in zip(slopes, halves, even, strict=True)
        ]
        full = sum(np.maximum(pull, 0) for pull in pulls) + np.zeros(len(sites))
        holding = _holding(system, value) * full
        net = holding + sign * reaction + sum(np.minimum(pull, 0) for pull in pulls)
        if timed:
            if (-net * lengths[-1] ** len(lead.data[1]) > np.abs(leading)).any():
                return True
        elif (net < np.maximum(holding / 2, _SOFT * full)).any():
            return True
    return False


def _holding(system: System, value: Expr) -> float:
    """The share of the stiffness against half a wave along every axis that the conditions surely give."""
    conditions = [c for c in system.conditions_of("boundary") if value in slots(c.residual)]
    held = frozenset[int]().union(*(c.patches for c in conditions if c.explicit))
    if len(held) == len(system.geometry.patches):
        return 1.0
    return 0.25 / len(system.space) if conditions else 0.0


def widened(model: Model, factor: float, rng: np.random.Generator) -> Model:
    first, *hidden, last = model.ansatz.network.sizes
    sizes = (first, *(math.ceil(factor * width) for width in hidden), last)
    return model.with_network(Network(sizes, model.ansatz.network.activation), rng)


def _bettered(run: Run, own: Stretch, stretch: Stretch, model: Model, share: float) -> tuple[Model, float]:
    """A better model, and its residual as a share of the one that `model` has on its `own` stretch."""
    scales = estimate_scales(own)
    before = Fit(run, own, model, scales).residual
    if before < _ROUNDING and own.earlier == stretch.earlier:
        return model, 0.0
    fit = Fit(run, stretch, widened(model, _WIDENING, run.rng), scales)
    try:
        for count in range(1, _MOST_WIDENINGS * _ROUNDS + 1):
            fit.round()
            if fit.residual < max(share * before, _ROUNDING):
                break
            if count % _ROUNDS == 0:
                fit.change(widened(fit.model, _WIDENING, run.rng))
    except Stop:
        pass
    return fit.model, 0.0 if fit.residual < _ROUNDING else min(fit.residual / before, 1.0)
