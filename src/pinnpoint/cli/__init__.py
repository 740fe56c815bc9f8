"""The `pinnpoint` command. docs/command.md is its manual."""

from pinnpoint.cli.entry import main

__all__ = ["main"]
