"""The lines under a header, as columns of cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Collection, Iterator, Sequence

from pinnpoint.errors import TableError
from pinnpoint.tables.layout import COMMENT, SPACES, Layout, words
from pinnpoint.tables.numerals import is_numeral

# Units are recognised by name: taking any text for them would silently drop a mistyped first row.
_SYMBOL = (
    r"(?:[pnuµμmcdhkMG]?(?:m|s|g|K|N|Pa|J|W|V|A|Hz|mol|L|l|bar|rad)|(?:°|deg ?)?[CFK]|°|%|h|d|"
    r"(?i:sec(?:ond)?s?|min(?:ute)?s?|hrs?|hours?|days?|yr|years?|(?:milli|centi|kilo)?met(?:er|re)s?|"
    r"in|inch|ft|psi|deg(?:rees?)?|kelvin|celsius|units?|dimensionless)|1(?=/))(?:\^?-?\d|[²³])?"
)
_UNIT = re.compile(rf"[-=_:]*|\(.*\)|\[.*\]|{_SYMBOL}(?:[/*·. ]\(?{_SYMBOL}\)?)*")
_TOTAL = re.compile(r"\s*(?:(?:grand )?totals?|sum):?\s*", re.IGNORECASE)
_SUSPECT_STARTS = frozenset(["", *"#%/ \t"])  # of the first cell of a blank row or a comment


def read_columns(
    lines: Sequence[str], layout: Layout, places: Collection[int], source: str
) -> tuple[list[list[str]], list[int]]:
    """Every column's cells, and each row's line number. `places` are the columns that hold numbers.

    Blank rows, comments, rows of units, repeats of the header and a last row of totals are left out.
    """
    width, first_heading = len(layout.header), layout.header[0]
    flat: list[str] = []  # one list, because a million small ones keep the garbage collector busy
    numbers: list[int] = []
    for number, cells in _records(lines, layout, source):
        ordinary = len(cells) == width and cells[0][:1] not in _SUSPECT_STARTS and cells[0] != first_heading
        if not (ordinary and numbers):
            if _is_filler(cells, layout, places) or (not numbers and _is_units(cells, places)):
                continue
            cells = _fitted(cells, layout, f"{source}, line {number}")
        flat += cells
        numbers.append(number)
    if len(numbers) > 1 and _TOTAL.fullmatch(flat[-width]):
        del flat[-width:], numbers[-1]
    if not numbers:
        raise TableError(f"{source}: there are no rows under the header on line {layout.start}.")
    return [flat[place::width] for place in range(width)], numbers


def _records(lines: Sequence[str], layout: Layout, source: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line number and cells. A quoted cell may run over several lines."""
    body, number = lines[layout.start :], layout.start + 1
    if layout.separator == SPACES:
        yield from enumerate(map(words, body), number)
        return
    reader = csv.reader(body, delimiter=layout.separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield number, cells
            number = layout.start + reader.line_num + 1
    except csv.Error as error:
        raise TableError(
            f"{source}, line {number}: the row cannot be split into cells ({error}). "
            "Check its quotation marks."
        ) from None


def _is_filler(cells: list[str], layout: Layout, places: Collection[int]) -> bool:
    if not "".join(cells).strip() or tuple(cells) == layout.header:
        return not any(map(is_numeral, cells))
    if not COMMENT.match(cells[0]):
        return False
    labelled_row = all(place < len(cells) and is_numeral(cells[place]) for place in places)
    return not labelled_row  # such as "#3,0.5,0.1"


def _is_units(cells: list[str], places: Collection[int]) -> bool:
    units = [cells[place].strip() for place in places if place < len(cells)]
    return any(units) and all(map(_UNIT.fullmatch, units)) and not any(map(is_numeral, cells))


def _fitted(cells: list[str], layout: Layout, where: str) -> list[str]:
    """A row at the header's width. Only empty cells at its end may be added or dropped."""
    width = len(layout.header)
    if "".join(cells[width:]).strip() or (layout.separator == SPACES and len(cells) < width):
        advice = "Give every row one cell per column."
        if layout.separator == "," and len(cells) > width:
            advice = "If a cell contains a comma, put it in quotes, or separate the columns with semicolons."
        raise TableError(
            f"{where}: the row has {len(cells)} cells, but the table has {width} columns. {advice}"
        )
    return cells[:width] + [""] * (width - len(cells))
