"""Absorbed effects on panels whose rows are shuffled, or whose identifiers are text."""

from benchmarks.effects import compare
from benchmarks.harness import Target
from benchmarks.panels import PANELS


def run() -> None:
    for kind in PANELS:
        compare(kind, 2_000_000, Target(3, "the fastest peer"), is_shuffled=True)
        compare(kind, 2_000_000, Target(3, "the fastest peer"), has_text=True)
