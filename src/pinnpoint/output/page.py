"""`report.html`: one page that needs no network and runs no script."""

from __future__ import annotations

from pinnpoint.output.sections import escaped
from pinnpoint.output.text import report_html
from pinnpoint.solution import Solution


def report_page(solution: Solution, title: str) -> str:
    return (
        f'<!doctype html><meta charset="utf-8"><title>{escaped(title)}</title>{report_html(solution.report)}'
    )
