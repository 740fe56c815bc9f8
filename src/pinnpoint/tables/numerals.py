"""Numbers as people write them: either decimal mark, grouped thousands, Fortran exponents."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import numpy as np

# A cell that is a number under some convention.
NUMERAL = r"[-+−]?(?:\d[\d.,'’ \u00a0\u202f]*(?<=[\d.])|\d|[.,]\d+)(?:[eEdD][-+−]?\d+)?"
_NUMERAL = re.compile(NUMERAL)
_MISSING = frozenset({"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none"})
_SPELLINGS = str.maketrans({"−": "-", "d": "e", "D": "e", "\u00a0": " ", "\u202f": " ", "’": "'"})
_OTHER_MARK = {".": ",", ",": "."}

# These search cells joined by NUL, which a table never contains.
_THOUSANDS = r"\s*[-+−]?[1-9]\d{{0,2}}[{mark}]\d{{3}}\s*\x00"
_DECIMAL = r"\s*[-+−]?[\d{other}'’ \u00a0\u202f]*[{mark}]\d+(?:[eEdD][-+−]?\d+)?\s*\x00"


def is_numeral(cell: str) -> bool:
    """Whether a cell is a number under some convention."""
    return _NUMERAL.fullmatch(cell.strip()) is not None


def is_missing(cell: str) -> bool:
    """Whether a cell says that it has no value."""
    return cell.strip().lower() in _MISSING


def proven_mark(columns: Sequence[Sequence[str]]) -> str | None:
    """The decimal mark of the first cell that can be read in only one way, such as 0,5 or 1.25."""
    either = "|".join(
        f"(?!{_THOUSANDS})({_DECIMAL})".format(mark=mark, other=other) for mark, other in _OTHER_MARK.items()
    )
    for cells in columns:
        if proof := re.search(rf"\x00(?:{either})", "\0".join(["", *cells, ""])):
            return "." if proof[1] else ","
    return None


def could_be_thousands(cell: str, mark: str) -> bool:
    """Whether a cell is like 1,234, where the mark may be decimal or may group thousands."""
    return mark in cell and re.fullmatch(_THOUSANDS.format(mark=mark), cell + "\0") is not None


def parse(cells: Sequence[str], decimal: str) -> np.ndarray:
    """Correctly rounded float64 values, with NaN for each cell that is not a number."""
    text, other = "\0".join(cells), _OTHER_MARK[decimal]
    if other not in text and "_" not in text:  # float() would take 1_0 for ten
        plain = cells if decimal == "." else text.replace(",", ".").split("\0")
        try:
            return np.fromiter(map(float, plain), np.float64, len(cells))
        except ValueError:
            pass
    # The other mark groups thousands only in a column that shows both at once, as 1,234.5 does.
    grouping = " '" + (other if re.search(rf"\d[{other}]\d{{3}}[{decimal}]\d", text) else "")
    number = re.compile(
        rf"[-+]?(?:[1-9]\d{{0,2}}(?:[{grouping}]\d{{3}})+|\d+|(?=[{decimal}]\d))"
        rf"(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?"
    )
    to_python = str.maketrans(decimal, ".", grouping)
    spelt = (cell.strip() for cell in text.translate(_SPELLINGS).split("\0"))
    values = (float(cell.translate(to_python)) if number.fullmatch(cell) else math.nan for cell in spelt)
    return np.fromiter(values, np.float64, len(cells))
