"""Panels of workers over some years, which differ in who works where."""

from pathlib import Path

import numpy as np
import polars as pl
from pyarrow import parquet

# Each kind, and the factor that is absorbed beside the workers.
PANELS = {
    "two-way": "year",
    "mixed": "firm",  # a new one at random each year
    "sticky": "firm",  # of skewed sizes; 4% move in a year, nearly always to one nearby
    "ring": "firm",  # row i is at firm i, modulo their number
}
PREDICTORS = "x1", "x2", "x3"
_WORKERS_A_FIRM = 23
_WORKERS_AT_ONCE = 20_000


def formula_of(kind: str) -> str:
    return f"y ~ {' + '.join(PREDICTORS)} | worker + {PANELS[kind]}"


def panel(kind: str, rows: int, years: int = 10) -> pl.DataFrame:
    """Sorted by worker."""
    return _rows_of(kind, range(rows // years), rows // years // _WORKERS_A_FIRM, years)


def with_text(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(
        pl.format(f"{name} {{}}", name).alias(name) for name in ("worker", "firm")
    )


def write_panel(kind: str, workers: int, years: int, path: Path) -> None:
    firms = workers // _WORKERS_A_FIRM
    schema = _rows_of(kind, range(1), firms, years).to_arrow().schema
    with parquet.ParquetWriter(path, schema) as writer:
        for start in range(0, workers, _WORKERS_AT_ONCE):
            own = range(start, min(start + _WORKERS_AT_ONCE, workers))
            writer.write_table(_rows_of(kind, own, firms, years).to_arrow())


def _rows_of(kind: str, workers: range, firms: int, years: int) -> pl.DataFrame:
    random = np.random.default_rng(workers.start)
    row = np.arange(workers.start * years, workers.stop * years)
    worker, year = np.divmod(row, years)
    if kind == "sticky":
        firm = _sticky_firms(random, len(workers), firms, years)
    else:
        firm = row % firms if kind == "ring" else random.integers(0, firms, len(row))
    other = year if PANELS[kind] == "year" else firm
    effects = np.repeat(random.normal(size=len(workers)), years)
    effects += np.random.default_rng(1).normal(size=max(firms, years))[other]
    X = random.normal(size=(len(PREDICTORS), len(row))) + effects / 2
    y = np.array([1.0, -0.5, 0.25]) @ X + effects + random.normal(size=len(row))
    columns = dict(zip(PREDICTORS, X, strict=True))
    return pl.DataFrame({"worker": worker, "firm": firm, "year": year, **columns, "y": y})


def _sticky_firms(random: np.random.Generator, workers: int, firms: int, years: int) -> np.ndarray:
    sizes, shape = np.random.default_rng(2).lognormal(size=firms), (workers, years)
    steps = np.where(
        random.random(shape) < 0.02,
        random.integers(0, firms, shape),
        random.integers(-20, 21, shape),
    )
    steps *= random.random(shape) < 0.04
    steps[:, 0] = random.choice(firms, workers, p=sizes / sizes.sum())
    return np.cumsum(steps, axis=1).ravel() % firms
