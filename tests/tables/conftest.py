import polars as pl
import pytest

from truefit.tables import open_table
from truefit.tables.text import table as text_file


def _read(data, columns=None, labels=(), **options):
    table = open_table(data, **options)
    columns = list(table.kinds) if columns is None else columns
    frames = [
        batch.frame.cast({pl.Categorical: pl.String}) for batch in table.batches(columns, labels)
    ]
    if not frames:
        return {name: [] for name in columns}
    return pl.concat(frames, how="vertical_relaxed").to_dict(as_series=False)


@pytest.fixture(scope="session")
def read():
    """All the values of a table, as lists by column name."""
    return _read


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def small_chunks(monkeypatch):
    """Make a few hundred lines as long a file as millions: past the sample, in many chunks."""
    monkeypatch.setattr(text_file, "HEAD_BYTES", 256)
    monkeypatch.setattr(text_file, "HEAD_LINES", 10)
    monkeypatch.setattr(text_file, "CHUNK_BYTES", 512)
