"""Titled tables of plain text, written for a terminal or a web page. All escaping happens here."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pinnpoint.errors import printable

_WIDEST_ALIGNED = 44  # a longer cell pushes its own row aside, and not the whole column


@dataclass(frozen=True)
class Section:
    title: str
    rows: Sequence[Sequence[str]]
    header: Sequence[str] = ()
    note: str = ""


def escaped(text: str) -> str:
    """As text in HTML or XML, or the value of an attribute."""
    return html.escape(printable(text))


def small(value: float | None) -> str:
    """An error or a loss, to two digits."""
    return "-" if value is None else f"{value:.1e}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:].rstrip('.')}." if text else ""


def as_text(sections: Iterable[Section]) -> str:
    """Those sections that have rows."""
    return "\n\n".join(_section_text(section) for section in sections if section.rows)


def _section_text(section: Section) -> str:
    rows = [
        [printable(" ".join(cell.split())) for cell in row] for row in (section.header, *section.rows) if row
    ]
    widths = [
        max((len(cell) for cell in column if len(cell) <= _WIDEST_ALIGNED), default=0)
        for column in zip(*rows, strict=True)
    ]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    lines += [printable(section.note)] if section.note else []
    return "\n  ".join([printable(section.title), *lines])


def as_html(sections: Iterable[Section]) -> str:
    return "".join(_section_html(section) for section in sections if section.rows)


def _section_html(section: Section) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        inner = "".join(f'<{tag} style="text-align:left">{escaped(cell)}</{tag}>' for cell in cells)
        return f"<tr>{inner}</tr>" if cells else ""

    body = row(section.header, "th") + "".join(row(cells, "td") for cells in section.rows)
    note = f"<p>{escaped(section.note)}</p>" if section.note else ""
    return f"<section><h3>{escaped(section.title)}</h3><table>{body}</table>{note}</section>\n"
