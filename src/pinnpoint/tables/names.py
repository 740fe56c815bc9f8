"""Which of a file's names stands for which of ours."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pinnpoint.errors import TableError

_UNIT = re.compile(r"(?:\(.{0,60}\)|\[.{0,60}\])$")
_LISTED = 20  # names in one message; more would bury the advice


def bare(header: str) -> str:
    """A header without its unit, or COMSOL's note of parameters: "u (m/s) @ Re=100" gives "u"."""
    return _UNIT.sub("", header.partition(" @ ")[0].strip()).strip()


def candidates(
    headers: Sequence[str], wanted: Sequence[str], reserved: Sequence[str] = ()
) -> dict[str, list[int]]:
    """For each wanted name that is present, the headers that spell it most closely.

    Letter case is ignored only as a last resort, and never between two of our own names (`wanted`
    and `reserved`), such as `t` and `T`. A number that is no header's name counts columns from 1.
    """
    ours = {*wanted, *reserved}
    whole, plain = [header.strip() for header in headers], [bare(header) for header in headers]
    found = {}
    for name in wanted:
        places = [i for i, text in enumerate(whole) if text == name]
        places = places or [i for i, text in enumerate(plain) if text == name]
        if not places and sum(other.casefold() == name.casefold() for other in ours) == 1:
            places = [i for i, text in enumerate(plain) if text.casefold() == name.casefold()]
        if not places and name.isdecimal() and 1 <= int(name) <= len(headers):
            places = [int(name) - 1]
        if places:
            found[name] = places
    return found


def match(
    headers: Sequence[str], wanted: Sequence[str], reserved: Sequence[str], where: str
) -> dict[str, int]:
    """The one header of each wanted name that is present."""
    found = candidates(headers, wanted, reserved)
    for name, places in found.items():
        if len(places) > 1:
            rivals = listing([headers[i] for i in places])
            raise TableError(f'{where}: "{name}" could be any of {rivals}. Rename all but one.')
    return {name: places[0] for name, places in found.items()}


def listing(names: Sequence[str]) -> str:
    """Names for a message."""
    return ", ".join(map(quoted, names[:_LISTED])) + (", ..." if len(names) > _LISTED else "")


def quoted(text: str, longest: int = 60) -> str:
    """A user's text for a message: short, and on one line."""
    shown = "".join(letter if letter.isprintable() else " " for letter in text.strip()[:longest])
    return f'"{shown}{"..." if len(text.strip()) > longest else ""}"'
