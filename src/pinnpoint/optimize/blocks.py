"""What the optimizers see: named blocks of residuals, and their weighted sum of squares."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np


class Linearised(ABC):
    """A block at one set of weights: its residual, and the residual's derivative J by the weights.

    A term's loss is the sum of squares of its row of `residual`. A block that measures its residual
    in another norm overrides `measured` and `gram` together.
    """

    residual: np.ndarray  # (terms, n)

    @abstractmethod
    def pull_back(self, signal: np.ndarray) -> np.ndarray:
        """J' signal, for a signal shaped like the residual."""

    @abstractmethod
    def jacobian(self, scales: np.ndarray) -> np.ndarray:
        """(weights, terms * n): the transpose of J, with each term's rows times its scale."""

    @property
    def measured(self) -> np.ndarray:
        """The residual times the matrix of the norm."""
        return self.residual

    def gram(self, term_weights: np.ndarray, product: Product) -> np.ndarray:
        """J' W J, where `product(a)` is a @ a.T."""
        return product(self.jacobian(np.sqrt(term_weights)))


class Product(Protocol):
    def __call__(self, matrix: np.ndarray, /) -> np.ndarray: ...


class Block(Protocol):
    """A share of the rows of some named terms, small enough to hold its Jacobian."""

    @property
    def names(self) -> tuple[str, ...]: ...

    def at(self, weights: np.ndarray) -> Linearised: ...


@dataclass(frozen=True)
class Objective:
    """The sum over terms of weight * loss. Blocks that share a name add up to one term."""

    blocks: Sequence[Block]
    term_weights: Mapping[str, float] = field(default_factory=dict)  # 1 where not given

    @functools.cached_property
    def block_weights(self) -> list[np.ndarray]:
        return [np.array([self.term_weights.get(name, 1.0) for name in block.names]) for block in self.blocks]

    def at(self, weights: np.ndarray) -> Evaluation:
        with np.errstate(all="ignore"):
            parts = [block.at(weights) for block in self.blocks]
            losses: dict[str, float] = {}
            for block, part in zip(self.blocks, parts, strict=True):
                for name, loss in zip(block.names, np.vecdot(part.residual, part.measured), strict=True):
                    losses[name] = losses.get(name, 0.0) + float(loss)
        total = sum(self.term_weights.get(name, 1.0) * loss for name, loss in losses.items())
        return Evaluation(self, weights, parts, losses, total if np.isfinite(total) else np.inf)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """An objective at one set of weights."""

    objective: Objective
    weights: np.ndarray
    parts: list[Linearised]
    losses: dict[str, float]  # of each term, without its weight
    loss: float  # infinite where any residual is not a number

    def pull_back(self, other: Evaluation) -> np.ndarray:
        """J' W r, with J from here and r from `other`. For `other` = self, half the loss's gradient."""
        total = np.zeros_like(self.weights)
        with np.errstate(all="ignore"):
            for part, theirs, scale in zip(
                self.parts, other.parts, self.objective.block_weights, strict=True
            ):
                total += part.pull_back(scale[:, None] * theirs.measured)
        return total

    def gradient(self) -> np.ndarray:
        return 2 * self.pull_back(self)

    def term_gradients(self) -> dict[str, np.ndarray]:
        """The gradient of each term's loss, without its weight."""
        gradients = {name: np.zeros_like(self.weights) for name in self.losses}
        for block, part in zip(self.objective.blocks, self.parts, strict=True):
            for name, only in zip(block.names, np.eye(len(block.names)), strict=True):
                gradients[name] += 2 * part.pull_back(only[:, None] * part.measured)
        return gradients


class NotFinite(Exception):
    """A term, or its derivative, is NaN or infinite at the current weights, so no step can be taken."""

    def __init__(self, evaluation: Evaluation) -> None:
        self.terms = [name for name, loss in evaluation.losses.items() if not np.isfinite(loss)]
        if not self.terms:
            with np.errstate(all="ignore"):
                gradients = evaluation.term_gradients()
            self.terms = [name for name, gradient in gradients.items() if not np.isfinite(gradient).all()]
        super().__init__(", ".join(self.terms) or "the loss")
