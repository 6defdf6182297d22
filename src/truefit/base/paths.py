"""The files that a path, a glob or a list of them stands for."""

import glob
import os
from pathlib import Path
from typing import Any

from truefit.base.errors import DataError


def as_patterns(data: Any) -> list[str]:
    """The paths or globs that `data` is, if any."""
    data = [data] if isinstance(data, str | os.PathLike) else data
    if not isinstance(data, list | tuple):
        return []
    if not data:
        raise DataError("The list of files is empty.")
    are_paths = all(isinstance(each, str | os.PathLike) for each in data)
    return [os.fsdecode(each) for each in data] if are_paths else []


def matches(given: str) -> list[Path]:
    path = os.path.expanduser(given)
    if os.path.isdir(path):
        example = os.path.join(given, "*.csv")
        raise DataError(f"{given!r} is a folder. Name a file, or a pattern such as {example!r}.")
    if os.path.exists(path):
        return [Path(path)]
    if "\0" not in path:
        # Brackets are more often part of a folder's name than of the pattern.
        for attempt in (path.replace("[", "[[]"), path):
            if found := sorted(filter(os.path.isfile, glob.glob(attempt, recursive=True))):
                return list(map(Path, found))
    verb = "matches" if "*" in path or "?" in path else "is named"
    raise DataError(f"No file {verb} {given[:300]!r}.")
