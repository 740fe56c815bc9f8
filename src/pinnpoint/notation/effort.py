"""A bound on the algebra that a user's text may cause.

A short text can stand for a huge expression, in more ways than separate limits could list. So the
work itself is counted, in steps rather than seconds: the same text gets the same answer anywhere.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from pinnpoint.errors import ProblemError

MOST_STEPS = 3_000_000  # a few seconds; finite-strain elasticity in 3-D takes under a tenth of this
_LEFT: ContextVar[list[int] | None] = ContextVar("steps left", default=None)


class TooLarge(ProblemError):
    """The bound is spent."""


def spend(steps: int) -> None:
    """Count work, if a bound is in force."""
    if (left := _LEFT.get()) is not None:
        left[0] -= steps
        if left[0] < 0:
            raise TooLarge(
                f"working this out takes more than the limit of {MOST_STEPS:,} steps of algebra. "
                "Use fewer terms, jumps or conditions, or give an inner derivative a field of its own."
            )


@contextlib.contextmanager
def bounded() -> Iterator[None]:
    token = _LEFT.set([MOST_STEPS])
    try:
        yield
    except RecursionError:
        raise ProblemError("the expressions are nested too deeply.") from None
    finally:
        _LEFT.reset(token)
