"""Absorbed effects on panels whose rows are shuffled, or whose identifiers are text."""

from benchmarks.effects import compare, fastest_peer
from benchmarks.harness import Target
from benchmarks.panels import PANELS


def run() -> None:
    for kind in PANELS:
        target, peers = Target(3, "the fastest peer"), [fastest_peer(kind)]
        compare(kind, 2_000_000, target, peers, is_shuffled=True)
        compare(kind, 2_000_000, target, peers, has_text=True)
