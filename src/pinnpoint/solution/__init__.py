"""A trained answer: predicting from it, its report, and its file."""

from pinnpoint.solution.report import Event, Record, Report, Term
from pinnpoint.solution.solution import Solution, load

__all__ = ["Event", "Record", "Report", "Solution", "Term", "load"]
