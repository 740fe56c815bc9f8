"""The error estimate where no grid or mesh can reach: the distance to a much better second network."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnpoint.classical.results import ErrorEstimate
from pinnpoint.errors import ClassicalFailure
from pinnpoint.networks import Model, Network
from pinnpoint.notation import field
from pinnpoint.problem import Fields, Settings, Sites, System, Timeline, Window, interior_sites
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
        share = max(shares)
        doubt = f"a second network reached only {share:.0%} of the first one's residual." * (
            share > 1.4 * _BETTER
        )
        # The distance falls short of the error by about the second network's share of it.
        boost = 1 / (1 - min(share, 0.9))
        method = f"a second, wider network with {share:.0%} of the residual"
        return ErrorEstimate(
            boost * np.array(means), boost * np.array(finals), sites, boost * values, share, method, doubt
        )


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
