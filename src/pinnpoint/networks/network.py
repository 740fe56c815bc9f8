"""A small dense network that carries derivatives forward and signals back.

Arrays have the shape (channels, units, points). Every layer's input ends in a constant unit, so a
layer's weights and biases are one matrix, and all the matrices together are one flat vector.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pinnpoint.networks import jets
from pinnpoint.networks.activations import ACTIVATIONS
from pinnpoint.networks.jets import Channels


@dataclass(frozen=True)
class Network:
    sizes: tuple[int, ...]  # inputs, the width of each hidden layer, outputs
    activation: str = "tanh"

    @functools.cached_property
    def shapes(self) -> list[tuple[int, int]]:
        return [(after, before + 1) for before, after in itertools.pairwise(self.sizes)]

    @functools.cached_property
    def _starts(self) -> list[int]:
        return [0, *itertools.accumulate(rows * columns for rows, columns in self.shapes)]

    @property
    def size(self) -> int:
        """The number of weights."""
        return self._starts[-1]

    def layers(self, weights: np.ndarray) -> list[np.ndarray]:
        """Views of (weights, ...) as one (units, inputs + 1, ...) array for each layer."""
        spans = zip(itertools.pairwise(self._starts), self.shapes, strict=True)
        return [weights[start:end].reshape(shape + weights.shape[1:]) for (start, end), shape in spans]

    def initial(self, rng: np.random.Generator, input_scales: np.ndarray | float = 1.0) -> np.ndarray:
        """Random weights with a zero output. `input_scales` sets how fast the first layer varies."""
        weights = np.zeros(self.size)
        first, *hidden, _ = self.layers(weights)
        first[:, :-1] = rng.normal(size=first[:, :-1].shape) * input_scales / np.sqrt(self.sizes[0])
        first[:, -1] = rng.uniform(-1, 1, len(first)) * np.linalg.norm(first[:, :-1], axis=1)
        for layer in hidden:
            layer[:] = rng.normal(size=layer.shape) / np.sqrt(layer.shape[1])
        return weights

    def grown(self, weights: np.ndarray, larger: Network, fresh: np.ndarray) -> np.ndarray:
        """The same function on a wider network: new units take their `fresh` weights and feed nothing."""
        result = fresh.copy()
        for old, new in zip(self.layers(weights), larger.layers(result), strict=True):
            new[: len(old)] = 0
            new[: len(old), : old.shape[1] - 1] = old[:, :-1]
            new[: len(old), -1] = old[:, -1]
        return result

    def run(self, weights: np.ndarray, plan: Channels, inputs: np.ndarray, keep: bool = True) -> Trace:
        """Carry `inputs` (channels, features + 1, points) to the outputs. `keep` allows going back."""
        *hidden, last = layers = self.layers(weights)
        trace = Trace(self, plan, layers, [inputs], [], inputs)
        for layer in hidden:
            z = layer @ inputs
            slopes = ACTIVATIONS[self.activation](z[0], plan.order + keep)
            bell = jets.bell_products(plan, z)
            inputs = np.empty((len(plan), len(layer) + 1, z.shape[2]))
            inputs[0, -1], inputs[1:, -1] = 1, 0
            jets.compose(plan, slopes, z, bell, inputs[:, :-1])
            if keep:
                trace.inputs.append(inputs)
                trace.pending.append((slopes, z, bell))
        trace.outputs = last @ inputs
        return trace


@dataclass
class Trace:
    """One pass through the network, with what it takes to differentiate by the weights."""

    network: Network
    plan: Channels
    layers: list[np.ndarray]
    inputs: list[np.ndarray]  # of each layer
    pending: list[tuple[list[np.ndarray], np.ndarray, list[np.ndarray]]]
    outputs: np.ndarray  # (channels, outputs, points)

    @functools.cached_property
    def _slopes(self) -> list[np.ndarray]:
        """The channels of each activation's slope. Most passes are never differentiated, so this waits."""
        done = [jets.compose(self.plan, s[1:], z, bell, np.empty_like(z)) for s, z, bell in self.pending]
        self.pending.clear()
        return done

    def _signals(self, signal: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        for index in range(len(self.layers) - 1, 0, -1):
            yield index, signal
            layer = self.layers[index][:, :-1]
            back = layer.T * signal if len(layer) == 1 else layer.T @ signal
            signal = jets.pull_back(self.plan, self._slopes[index - 1], back)
        yield 0, signal

    def gradient(self, signal: np.ndarray) -> np.ndarray:
        """The derivative of sum(signal * outputs) by the weights."""
        result = np.empty(self.network.size)
        parts = self.network.layers(result)
        for index, back in self._signals(signal):
            np.sum(back @ self.inputs[index].transpose(0, 2, 1), axis=0, out=parts[index])
        return result

    def jacobian(self, signal: np.ndarray) -> np.ndarray:
        """(weights, points): the same for each point by itself."""
        result = np.empty((self.network.size, signal.shape[2]))
        parts = self.network.layers(result)
        for index, back in self._signals(signal):
            np.einsum("con,cin->oin", back, self.inputs[index], out=parts[index])
        return result
