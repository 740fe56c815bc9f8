"""The validated, immutable problem, and the standard form that the solvers read."""

from pinnpoint.problem.evaluation import Sites, condition_sites, evaluate, interior_sites, joint_sites
from pinnpoint.problem.problem import Problem
from pinnpoint.problem.settings import Settings
from pinnpoint.problem.system import Condition, Equation, Fields, Joint, System, Timeline, Window

__all__ = [
    "Condition", "Equation", "Fields", "Joint", "Problem", "Settings", "Sites", "System", "Timeline",
    "Window", "condition_sites", "evaluate", "interior_sites", "joint_sites",
]  # fmt: skip
