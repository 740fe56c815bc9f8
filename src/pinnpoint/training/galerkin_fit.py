"""Fitting a network's nodal values on one mesh, and growing the network when it stalls."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import msgspec
import numpy as np

from pinnpoint.networks import Model
from pinnpoint.optimize import Evaluation, Machine, NotFinite, Objective
from pinnpoint.solution.nodal import Nodal
from pinnpoint.terms.galerkin import NodalValues, WeakBlock
from pinnpoint.terms.galerkin_misfits import plain, sampled, whitened
from pinnpoint.training import design
from pinnpoint.training.galerkin_mesh import Meshing
from pinnpoint.training.policy import describe_network
from pinnpoint.training.run import Run, Stop
from pinnpoint.training.scales import Scales
from pinnpoint.training.second_network import widened
from pinnpoint.training.singular import MOST_PLACES, find_places
from pinnpoint.training.steppers import MOST_GAUSS_NEWTON_WEIGHTS, make_stepper, optimizer_for
from pinnpoint.training.stretch import whole

# Training ends when the error and its margin are this share of tol.
_ACCEPTED = 0.9
# Where the mesh alone rules out tol, the network is still brought this share of tol from its solution.
_REGARDLESS = 0.5
# Nodal values for each weight: in a sample; from which early rounds take one; from which all rounds do.
_SAMPLE, _EARLY_SAMPLING, _ALWAYS_SAMPLING = 6, 12, 50
# Rounds are early while the distance is this many times the goal.
_EARLY = 3.0
# Training has stalled when, at its recent pace, the goal is more than this many spells of patience away.
_SPELLS, _HOPELESS_SPELLS = 3.0, 30.0
_GROWTH = 1.3


class NodalFit:
    def __init__(self, run: Run, meshing: Meshing, model: Model | None) -> None:
        self._run, self._meshing, settings = run, meshing, run.settings
        answer = meshing.answer
        stretch = whole(answer.discrete.form.system)
        spreads = meshing.reference.spreads if meshing.reference else answer.spreads()
        self._places = find_places(stretch, spreads)[:MOST_PLACES]
        if model is None:
            # Values on the boundary are eliminated, so the network need not have them built in.
            free = msgspec.structs.replace(settings, exact_conditions=False)
            scales, hidden = (
                Scales(answer.means, 2 * spreads, spreads, spreads > 0),
                design.hidden_layers(stretch.system, settings),
            )
            model = design.first_model(
                stretch, free, scales, [p for p in self._places if p.certain], hidden, run.rng
            )
        self.misfit = (plain if settings.whiten is False else whitened)(answer, meshing.spreads)
        self._nodal, self._weights = NodalValues.of(answer, model.ansatz), model.weights
        self.best = Nodal(model, self._nodal.fields(model.weights))
        # The one block shares out its own chunks, so the optimizer must leave the threads to it.
        self._machine, run.machine = run.machine, Machine(run.machine.product)
        self._stepper = make_stepper(run, model.ansatz.network.size, [self.misfit.name])
        self._gauss_newton = optimizer_for(settings, model.ansatz.network.size) == "gauss-newton"
        self._room = _ACCEPTED * settings.tol - meshing.margin  # for the distance from the reference
        self._for_tol = meshing.error < _ACCEPTED * self._room and not settings.fem_tol
        self._goal = (
            settings.fem_tol or _REGARDLESS * settings.tol
        )  # for the distance from the mesh's solution
        if self._for_tol:
            self._goal = math.sqrt(self._room**2 - meshing.error**2)

    def converge(self) -> None:
        """Raises Stop if the budget or the remedies run out. Either way, `best` has the answer."""
        run, meshing, stepper = self._run, self._meshing, self._stepper
        least, distances, stage = math.inf, list[float](), stepper.stage
        while True:
            values = self._nodal.fields(self._weights)
            distance, error = meshing.distance(values), float(meshing.errors(values).max())
            done = error <= self._room if self._for_tol else distance <= self._goal
            if done or distance < least:
                least, self.best = distance, Nodal(Model(self._nodal.ansatz, self._weights), values)
            losses = {self.misfit.name: self.misfit.loss(values)}
            run.record(stage, losses, {}, error if run.settings.verify else None)
            if done:
                return
            if stepper.finished:
                raise Stop(
                    "the set number of steps was taken.",
                    "Set more steps, or leave their number to pinnpoint.",
                )
            distances.append(distance)
            stage = stepper.stage
            if stage != "Adam" and run.settings.lbfgs_steps is None and self._revived(distances):
                distances.clear()
            try:
                self._weights = stepper.round(self._evaluation(distance)).weights
            except NotFinite:
                raise Stop(
                    "the assembled residual is NaN or infinite at the network's values.",
                    "Leave whiten unset: the whitened residual is defined for any values.",
                ) from None

    def _evaluation(self, distance: float) -> Evaluation:
        """The loss for the next round. Gauss-Newton needs only a few values for each weight."""
        nodal, misfit, count = self._nodal, self.misfit, len(self._weights)
        enough = _EARLY_SAMPLING if distance > _EARLY * self._goal else _ALWAYS_SAMPLING
        if self._gauss_newton and misfit.norm is not None and len(nodal) > enough * count:
            values = nodal.run(self._weights)[0]
            rows, misfit = sampled(
                nodal.answer, self._meshing.spreads, values, _SAMPLE * count, self._run.rng
            )
            nodal = nodal[rows]
        return Objective([WeakBlock(nodal, misfit, self._machine)]).at(self._weights)

    def _revived(self, distances: Sequence[float]) -> bool:
        """Enlarge the network if training has stalled. Raises Stop if it has, and that is not possible."""
        to_go, patience = math.log(max(distances[-1] / self._goal, 1.5)), self._stepper.patience
        if _gain(distances, patience) * _SPELLS >= to_go:
            return False
        if larger := self._enlarged(Model(self._nodal.ansatz, self._weights)):
            self._nodal, self._weights = NodalValues.of(self._meshing.answer, larger.ansatz), larger.weights
        elif _gain(distances, 4 * patience) * _HOPELESS_SPELLS < to_go:
            advice = (
                "Set a larger width, or leave it to pinnpoint." if self._run.settings.width else "Loosen tol."
            )
            raise Stop(f"training stalled {min(distances):.1e} from the finite-element solution.", advice)
        return larger is not None

    def _enlarged(self, model: Model) -> Model | None:
        """The same function, with inputs for every place that may be singular, or else with more units."""
        run, ansatz = self._run, model.ansatz
        wanted = dict.fromkeys(feature for place in self._places for feature in place.features)
        if features := [feature for feature in wanted if feature not in ansatz.features]:
            inputs, *rest = ansatz.network.sizes
            run.note("singular inputs", "added for the corners and layers, since training stalled")
            network = dataclasses.replace(ansatz.network, sizes=(inputs + len(features), *rest))
            return model.with_network(network, run.rng, features)
        larger = widened(model, _GROWTH, run.rng)
        if run.settings.width or larger.ansatz.network.size > MOST_GAUSS_NEWTON_WEIGHTS:
            return None
        run.note("wider network", describe_network(larger.ansatz.network))
        return larger


def _gain(distances: Sequence[float], rounds: int) -> float:
    """The logarithm of the factor by which the last rounds lowered the distance."""
    if len(distances) <= rounds + 1:
        return math.inf
    return float(np.log(min(distances[:-rounds]) / max(min(distances), np.finfo(float).tiny)))
