"""Optimizers over named blocks of residuals. They know nothing of equations."""

from pinnpoint.optimize.blocks import Block, Evaluation, Linearised, NotFinite, Objective, Product
from pinnpoint.optimize.first_order import LBFGS, Adam, rebalanced
from pinnpoint.optimize.gauss_newton import GaussNewton
from pinnpoint.optimize.machine import Machine, open_machine

__all__ = [
    "LBFGS", "Adam", "Block", "Evaluation", "GaussNewton", "Linearised", "Machine", "NotFinite", "Objective",
    "Product", "open_machine", "rebalanced",
]  # fmt: skip
