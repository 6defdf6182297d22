"""Absorbed effects on ten million rows, and the memory that fifty million take from Parquet."""

import tempfile
import time
from pathlib import Path

from benchmarks.effects import compare, fastest_peer
from benchmarks.harness import Target, peak_megabytes, verdict
from benchmarks.panels import PANELS, formula_of, write_panel


def from_parquet(kind: str, workers: int = 1_000_000, years: int = 50) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_panel(kind, workers, years, path := Path(folder, "panel.parquet"))
        work = f"truefit.lm({formula_of(kind)!r}, {str(path)!r}, cluster='worker').se"
        start = time.perf_counter()
        _, peak = peak_megabytes("import truefit", work)
    print(f"\nThe {kind} panel from Parquet, {workers * years:,} rows of {workers:,} workers")
    print(f"  {'truefit':<28}{time.perf_counter() - start:>11.1f} s")
    verdict("under 1,500 MB", f"{peak:,.0f} MB", peak < 1500)


def run() -> None:
    from_parquet("mixed")  # whose pairs of worker and firm are nearly all distinct
    for kind in PANELS:
        compare(kind, 10_000_000, Target(5, "the fastest peer"), [fastest_peer(kind)])
