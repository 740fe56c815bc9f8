"""From a command line to an exit status, with one message and no traceback for what a user can mend."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence

from pinnpoint.cli.arguments import build_parser
from pinnpoint.cli.console import BAD_INPUT, BROKEN_PIPE, INTERRUPTED, warn
from pinnpoint.errors import PinnpointError


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Greek name must not end a run in any locale
    try:
        arguments = build_parser().parse_args(argv)
        status: int = arguments.run(arguments)
        sys.stdout.flush()
        return status
    except PinnpointError as error:
        warn(f"pinnpoint: {error}")
        return BAD_INPUT
    except BrokenPipeError:
        _drop_output()
        return BROKEN_PIPE
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        warn(f"pinnpoint: {place}{error.strerror or error}.")
        if not error.filename:  # standard output itself, as on a full disk
            _drop_output()
        return BAD_INPUT
    except KeyboardInterrupt:
        warn("pinnpoint: interrupted before there was a result to keep.")
        return INTERRUPTED


def _drop_output() -> None:
    """Otherwise Python tries what is still buffered again as it exits, and prints that failure."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
