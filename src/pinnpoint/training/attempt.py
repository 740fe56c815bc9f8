"""One window's training, with all that the remedies may change."""

from __future__ import annotations

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from pinnpoint.networks import Model
from pinnpoint.notation import TIME
from pinnpoint.training import design
from pinnpoint.training.fit import Fit
from pinnpoint.training.run import Run
from pinnpoint.training.scales import estimate_scales
from pinnpoint.training.singular import MOST_PLACES, find_places
from pinnpoint.training.stretch import Stretch

import os

E = lambda k, d: float(os.environ.get(k, d))


class Attempt:
    def __init__(
        self, run: Run, stretch: Stretch, model: Model | None = None, before: Attempt | None = None
    ) -> None:
        """Go on from `model`, or else start a new one, warmed by the attempt on the window `before`."""
        self.run, self.settings = run, run.settings
        counted = (run.settings.windows, run.settings.steps, run.settings.lbfgs_steps)
        self.divisible = counted == (None, None, None)
        self.penalties = False
        self.tried: list[str] = []
        self.stalls: list[float] = []  # the residual at which each remedy was tried
        self.error = math.inf  # as last estimated
        self.scales = estimate_scales(stretch)
        self.candidates = find_places(stretch, self.scales.spreads)
        known = model or (before.fit.model if before else None)
        inputs = set(known.ansatz.features) if known else set()
        self.places = [p for p in self.candidates if p.certain or inputs.issuperset(p.features)][:MOST_PLACES]
        hidden = (
            known.ansatz.network.sizes[1:-1] if known else design.hidden_layers(stretch.system, run.settings)
        )
        if model is None:
            model = self._first_model(stretch, hidden)
            model = _warmed(model, stretch, before.fit) if before else model
        self.fit = Fit(run, stretch, model, self.scales)
        if before:
            self.fit.density = max(self.fit.density, 0.8 * before.fit.density)

    def _first_model(self, stretch: Stretch, hidden: Sequence[int]) -> Model:
        settings = (
            msgspec.structs.replace(self.settings, exact_conditions=False)
            if self.penalties
            else self.settings
        )
        return design.first_model(stretch, settings, self.scales, self.places, tuple(hidden), self.run.rng)

    def restart(self, stretch: Stretch | None = None, smaller: bool = False) -> None:
        stretch = stretch or self.fit.stretch
        hidden = self.fit.model.ansatz.network.sizes[1:-1]
        hidden = design.hidden_layers(stretch.system, self.settings) if smaller else hidden
        self.fit = Fit(self.run, stretch, self._first_model(stretch, hidden), self.scales)

    def shorten(self, end: float, afresh: bool) -> None:
        stretch = self.fit.stretch.until(end)
        if afresh:
            self.scales = estimate_scales(stretch)
            self.restart(stretch)
        else:
            self.fit.change(self.fit.model, stretch)

    def is_futile(self, remedy: str) -> bool:
        """Whether a remedy was the last two tried, and together they did not halve the residual."""
        return self.tried[-2:] == [remedy] * 2 and min(self.fit.residuals) > 0.5 * self.stalls[-2]


def _warmed(model: Model, stretch: Stretch, before: Fit) -> Model:
    """The hidden layers of the window before, with an output layer that continues its fields."""
    old, new = before.model.ansatz, model.ansatz
    mode = E("WARM", 1)
    if not mode:
        return model
    weights = model.weights.copy()
    (first, *hidden, last), (old_first, *old_hidden, old_last) = (
        new.network.layers(weights),
        old.network.layers(before.model.weights),
    )
    clock = new.features.index(stretch.unit(TIME))
    old_features = (*old.features[:clock], new.features[clock], *old.features[clock + 1 :])
    for column, feature in enumerate(new.features):
        first[:, column] = old_first[:, old_features.index(feature)] if feature in old_features else 0
    first[:, -1] = old_first[:, -1]
    for layer, old_layer in zip(hidden, old_hidden, strict=True):
        layer[:] = old_layer
    if mode >= 2:
        # The new window's start is the old one's end.
        reach = float(evaluate_unit(old.features[clock], before.stretch.bounds[1, -1]))
        gamma = E("GAM", 1.0)
        first[:, -1] += first[:, clock] * (reach + gamma)
        first[:, clock] *= gamma
    if mode >= 3 or mode == 1.5:
        last[:] = old_last * (np.repeat(np.array(old.spreads) / new.spreads, new.pieces))[:, None]
    return Model(new, weights)


def evaluate_unit(tree, time):
    from pinnpoint.notation import coordinate, number, substitute

    return substitute(tree, {coordinate(TIME): number(time)}).data
