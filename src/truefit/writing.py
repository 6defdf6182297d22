"""Writing a file so that a failure leaves the old one as it was."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    given = Path(path).expanduser()
    if given.exists() and not given.is_file():  # a pipe or a device cannot be swapped
        with given.open("wb") as file:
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
