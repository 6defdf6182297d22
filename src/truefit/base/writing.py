"""Writing a file so that a failure leaves the old one as it was."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from truefit.base.errors import DataError, Error
from truefit.base.paths import as_patterns, matches


def refuse_overwriting(
    path: str | os.PathLike[str], inputs: Iterable[Any], label: str = "The path"
) -> None:
    """`inputs` are as users give data: paths, globs and lists of them count, and "-"."""
    if not (target := Path(path).expanduser()).is_file():
        return
    read: list[os.stat_result] = []
    for given in inputs:
        with suppress(DataError):  # the reader will say what is wrong with it
            for pattern in as_patterns(given):
                read += [os.fstat(0)] if pattern == "-" else map(os.stat, matches(pattern))
    if any(os.path.samestat(target.stat(), each) for each in read):
        raise Error(f"{label} {os.fspath(path)!r} would overwrite an input. Choose another name.")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    given = Path(path).expanduser()
    # A pipe or a device cannot be swapped, and /dev/stdout may lead to a log that is appended to.
    is_stream = given.parent in (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))
    if given.exists() and (is_stream or not given.is_file()):
        with given.open("ab") as file:
            yield file
        return
    target = given.resolve()
    partial = target.with_name(f".truefit-{secrets.token_hex(6)}.part")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.filename == str(partial):
            error.filename = os.fspath(path)
        raise
    finally:
        partial.unlink(missing_ok=True)
