"""The `truefit` command."""

from truefit.cli.commands import main

__all__ = ["main"]
