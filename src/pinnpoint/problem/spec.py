"""A problem exactly as the user stated it, checked for its structure alone."""

from __future__ import annotations

import io
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from pinnpoint.errors import ProblemError
from pinnpoint.notation import Source
from pinnpoint.problem.settings import Settings, convert

LARGEST_FILE = 1_000_000
MOST_ENTRIES = 2000
_NOT_YET = ("unknowns", "parameters", "tables", "inputs", "sensors")
_UNQUOTED = ("Invalid value", "Expected newline", "Unclosed array")  # what tomllib makes of pi, or 2*pi


class Spec(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    fields: list[str]
    equations: list[str] | dict[str, str]
    domain: dict[str, Any]
    conditions: list[str] | dict[str, str] = []
    constants: dict[str, Any] = {}
    shapes: dict[str, dict[str, Any]] = {}
    tests: dict[str, str] = {}
    solver: dict[str, Any] = {}

    def sources(self, table: str) -> dict[str, Source]:
        """The texts of `equations` or `conditions`, by the names that reports give them."""
        texts = getattr(self, table)
        if isinstance(texts, dict):
            return {name: Source(f"{table}.{name}", text) for name, text in texts.items()}
        return {f"{table}[{i}]": Source(f"{table}[{i}]", text) for i, text in enumerate(texts)}

    def settings(self) -> Settings:
        return convert(self.solver, Settings, "solver.")


def make_spec(given: Mapping[str, Any]) -> Spec:
    for table in _NOT_YET:
        if table in given:
            raise ProblemError(f"[{table}] is not supported yet: this version solves forward problems.")
    for table, entries in given.items():
        if table in Settings.__struct_fields__:
            raise ProblemError(f'"{table}" is a setting. Put it under [solver], or pass it to solve.')
        if isinstance(entries, Mapping) and table not in ("equations", "conditions"):
            for key in ("fields", "equations", "conditions"):
                if key in entries and key not in given:
                    raise ProblemError(f'"{key}" stands below [{table}], so it is part of it. Move it above.')
        if isinstance(entries, Mapping | list | tuple) and len(entries) > MOST_ENTRIES:
            raise ProblemError(f"{table} has more than the limit of {MOST_ENTRIES:,} entries.")
    one_or_more = ("fields", "equations", "conditions")
    listed = {key: [v] if key in one_or_more and isinstance(v, str) else v for key, v in given.items()}
    try:
        return convert(listed, Spec, "")
    except RecursionError:
        raise ProblemError("the problem is nested too deeply.") from None


def read_tables(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
        if path.suffix == ".pinn" and content.startswith(b"PK"):
            raise ProblemError("this is a model file. Give the problem's TOML file.")
        if len(content) > LARGEST_FILE:
            raise ProblemError(f"the file is larger than the limit of {LARGEST_FILE:,} bytes for a problem.")
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
        return tomllib.loads(text.replace("\xa0", " "))  # text copied from a web page has no-break spaces
    except OSError as error:
        raise ProblemError(f"cannot read the file: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise ProblemError(f"byte {error.start} is not UTF-8 text. Save the file as UTF-8.") from None
    except RecursionError:
        raise ProblemError("the file is nested too deeply.") from None
    except ValueError as error:
        hint = ' Put text and expressions in quotes, as in "2*pi".' * str(error).startswith(_UNQUOTED)
        raise ProblemError(f"not valid TOML: {error}.{hint}") from None
