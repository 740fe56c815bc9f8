"""Showing progress: a live table in a terminal or a notebook, plain lines in a log, or nothing."""

from __future__ import annotations

import contextlib
import logging
import sys
from collections.abc import Iterator
from typing import Any

from pinnpoint.errors import printable
from pinnpoint.solution import Event, Record

logger = logging.getLogger("pinnpoint")
_LINE_INTERVAL, _FRAME_INTERVAL = 2.0, 0.15  # seconds
_MOST_TERMS = 12


class Display:
    """The quiet display. Lines still reach the `pinnpoint` logger, at level INFO."""

    interval = _LINE_INTERVAL

    def __init__(self) -> None:
        self.shown, self.error = -self.interval, "not measured yet"

    def record(self, record: Record) -> None:
        if record.estimated_error is not None:
            _, windowed, number = record.stage.partition(", window ")
            self.error = f"{record.estimated_error:.1e}" + f" added by window {number}" * bool(windowed)
        if record.seconds - self.shown >= self.interval:
            self.shown = record.seconds
            self.show(record)

    def show(self, record: Record) -> None:
        losses = ", ".join(
            f"{name} {_loss(loss)}" for name, loss in list(record.losses.items())[:_MOST_TERMS]
        )
        self.line(
            f"{record.seconds:6.1f} s  step {record.step}, {record.stage}: {losses}; error {self.error}"
        )

    def event(self, event: Event) -> None:
        self.line(f"{event.seconds:6.1f} s  {event.name}: {event.detail}")

    def line(self, text: str) -> None:
        logger.info("%s", text)


def _loss(loss: float | None) -> str:
    return "NaN" if loss is None else f"{loss:.1e}"


class _Lines(Display):
    def line(self, text: str) -> None:
        super().line(text)
        print(printable(text), file=sys.stderr, flush=True)


class _Live(Display):
    interval = _FRAME_INTERVAL

    def __init__(self, live: Any) -> None:
        super().__init__()
        self.live, self.decision = live, ""

    def event(self, event: Event) -> None:
        super().event(event)
        self.decision = f"{event.name}: {event.detail}"

    def show(self, record: Record) -> None:
        from rich.console import Group
        from rich.table import Table
        from rich.text import Text

        table = Table("term", "loss", "weight", box=None, header_style="dim")
        for name, loss in list(record.losses.items())[:_MOST_TERMS]:
            table.add_row(Text(printable(name)), _loss(loss), f"{record.weights[name]:.3g}")
        heading = Text(f"{record.seconds:.1f} s, step {record.step}, {record.stage}")
        footing = Text(f"estimated error: {self.error}", style="bold")
        self.live.update(
            Group(heading, table, footing, Text(printable(self.decision), style="dim")), refresh=True
        )


@contextlib.contextmanager
def open_display(progress: bool | None) -> Iterator[Display]:
    """None shows progress only where a person is watching; True writes plain lines anywhere else."""
    watched = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    if progress is False or not watched:
        yield _Lines() if progress else Display()
    elif "ipykernel" in sys.modules:
        yield _Notebook()
    else:
        from rich.console import Console
        from rich.live import Live

        with Live(
            console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False
        ) as live:
            yield _Live(live)


class _Notebook(Display):
    """One line that rewrites itself, which needs no widget extension."""

    interval = _FRAME_INTERVAL

    def __init__(self) -> None:
        from IPython.display import display

        super().__init__()
        self.handle = display({"text/plain": "solving"}, raw=True, display_id=True)

    def line(self, text: str) -> None:
        super().line(text)
        if self.handle:
            self.handle.update({"text/plain": text}, raw=True)
