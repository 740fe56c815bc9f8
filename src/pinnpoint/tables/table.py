"""A text table: the user's cells as they were written, and the columns that are wanted as numbers."""

from __future__ import annotations

import codecs
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pinnpoint.errors import TableError, suggest
from pinnpoint.tables import numerals
from pinnpoint.tables.files import PathLike, limit_values, read_bytes
from pinnpoint.tables.layout import find_layout
from pinnpoint.tables.names import listing, match, quoted
from pinnpoint.tables.rows import read_columns


@dataclass(frozen=True)
class Dialect:
    """How a file is written, so that it can be answered in kind."""

    separator: str
    decimal: str
    byte_order_mark: bool


@dataclass(frozen=True)
class Table:
    """`columns` holds the cells under each of `header`; `places` gives the column of each wanted name."""

    source: str
    dialect: Dialect
    header: tuple[str, ...]
    places: Mapping[str, int]
    columns: Sequence[Sequence[str]] = field(repr=False)
    lines: Sequence[int] = field(repr=False)

    def __len__(self) -> int:
        return len(self.lines)

    def line(self, row: int) -> int:
        """The line of the file, from 1, on which a row, from 0, begins."""
        return self.lines[row]

    def numbers(self, name: str, *, allow_missing: bool = False) -> np.ndarray:
        """A wanted column as finite float64 values, shape (rows,); gaps are NaN if `allow_missing`."""
        place = self.places[name]
        cells, decimal = self.columns[place], self.dialect.decimal
        values = numerals.parse(cells, decimal)
        if np.isnan(values).any() and (own := numerals.proven_mark([cells])) and own != decimal:
            decimal = own  # a column pasted in from a program with the other convention
            values = numerals.parse(cells, decimal)
        for row in np.flatnonzero(~np.isfinite(values)).tolist():
            cell = cells[row]
            if allow_missing and numerals.is_missing(cell):
                continue
            fault = f"{quoted(cell)} is not a finite number." if cell.strip() else "the cell is empty."
            if numerals.is_numeral(cell) and ("," if decimal == "." else ".") in cell:
                fault = f'{quoted(cell)} does not fit the decimal mark "{decimal}" of the other numbers.'
            raise TableError(
                f"{self.source}, line {self.line(row)}, column {quoted(self.header[place])}: {fault}"
            )
        return values


def read_table(path: PathLike, wanted: Sequence[str], *, reserved: Sequence[str] = ()) -> Table:
    """Read a text table that must have the `wanted` columns.

    `reserved` are the problem's other names: a column `T` is not taken for `t` if `T` is a field.
    """
    return parse_table(read_bytes(path), str(path), wanted, reserved=reserved)


def parse_table(
    data: bytes,
    source: str,
    wanted: Sequence[str],
    optional: Sequence[str] = (),
    reserved: Sequence[str] = (),
) -> Table:
    """The table in a file's bytes. Those `optional` columns that are present are placed as well."""
    limit_values(data.count(b"\n"), source)
    lines = io.StringIO(_decode(data, source), newline="").readlines()
    names = [*wanted, *optional]
    layout = find_layout(lines, names, reserved, source)
    limit_values(len(layout.header) * (len(lines) - layout.start), source)

    where = f"{source}, line {max(layout.start, 1)}"
    places = match(layout.header, names, reserved, where)
    for name in wanted:
        if name not in places:
            raise TableError(
                f'{where}: there is no column "{name}" among {listing(layout.header)}.'
                + suggest(name, [heading for heading in layout.header if heading.strip() not in reserved])
            )
    columns, numbers = read_columns(lines, layout, places.values(), source)
    header = list(layout.header)
    while len(header) - 1 not in places.values() and not (header[-1] + "".join(columns[-1])).strip():
        del header[-1], columns[-1]  # left by a separator at the end of each line

    decimal = _decimal_mark(columns, list(places.values()), layout.separator, numbers, source)
    dialect = Dialect(layout.separator, decimal, data.startswith(codecs.BOM_UTF8))
    return Table(source, dialect, tuple(header), places, columns, numbers)


def _decode(data: bytes, source: str) -> str:
    advice = 'Save it as UTF-8 text ("CSV UTF-8" in a spreadsheet).'
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise TableError(f"{source}, line {line}: this is not UTF-8 text. {advice}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise TableError(f"{source}, line {line}: there is a zero byte, which text never has. {advice}")
    return text


def _decimal_mark(
    columns: Sequence[Sequence[str]], places: list[int], separator: str, lines: Sequence[int], source: str
) -> str:
    """The mark that the wanted columns prove, or else the others, or else the separator's usual one."""
    numeric = [columns[place] for place in places]
    if separator == "," and not any("," in "".join(cells) for cells in numeric):
        return "."
    if mark := numerals.proven_mark(numeric):
        return mark
    usual, unusual = (",", ".") if separator == ";" and len(columns) > 1 else (".", ",")
    doubts = ((row, cell) for cells in numeric for row, cell in enumerate(cells))
    row, cell = next((doubt for doubt in doubts if numerals.could_be_thousands(doubt[1], unusual)), (0, ""))
    if not cell and separator != ";":
        return usual
    if mark := numerals.proven_mark(columns):
        return mark
    if cell:
        raise TableError(
            f"{source}, line {lines[row]}: {quoted(cell)} is ambiguous: the mark may be decimal, or may "
            f'group thousands. Write "{cell.strip()}0" or "{cell.strip().replace(unusual, "")}".'
        )
    return usual
