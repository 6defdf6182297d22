"""The bytes of a file or a stream, which can be read any number of times."""

import bz2
import copy
import io
import lzma
import os
import socket
import stat
import tempfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple

from zlib_ng import gzip_ng, zlib_ng

from truefit.base.errors import DataError, listed
from truefit.tables.failures import reading


def _open_archive(stored: IO[bytes]) -> IO[bytes]:
    """A zip archive's one file, or the archive itself if it is a workbook."""
    try:
        archive = zipfile.ZipFile(stored)
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise OSError("it starts as a spreadsheet or a zip archive, but is damaged") from None
    names = archive.namelist()
    if {"[Content_Types].xml", "content.xml", "xl/workbook.xml"}.intersection(names):
        stored.seek(0)
        return stored
    # macOS adds a hidden twin of each file.
    files = [name for name in names if name.rpartition("/")[2][:1] not in ("", ".")]
    if len(files) != 1:
        held = f"{len(files):,} files, so unpack the one to read: {listed(files, 3)}"
        raise OSError(f"it is a zip archive of {held if files else 'no files'}")
    try:
        return archive.open(files[0])
    except RuntimeError as error:  # a password, or an unknown compression
        raise OSError(error) from None


_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip_ng.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\x00": lzma.open,
    b"PK\x03\x04": _open_archive,
}
_START_BYTES = 64
DAMAGE: tuple[Any, ...] = zlib.error, zlib_ng.error, lzma.LZMAError, zipfile.BadZipFile


class Stamp(NamedTuple):
    """What any write to a file changes. No program can set the time of the last change back."""

    size: int
    times: tuple[int, int]
    inode: int
    host: str

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        times = status.st_mtime_ns, status.st_ctime_ns
        return cls(status.st_size, times, status.st_ino, socket.gethostname())

    def agrees_with(self, other: "Stamp") -> bool:
        # Machines of a cluster may each have a copy, with times of its own.
        is_copy = self.host != other.host and self.inode != other.inode
        return self.size == other.size if is_copy else self[:3] == other[:3]


class InputFile:
    """A regular file in place, or a copy of something that can be read only once."""

    def __init__(self, origin: Path | IO[Any], stamp: Stamp | None = None) -> None:
        """`stamp` is the file's when it was first opened, if that was elsewhere."""
        self.path: Path | None = None
        self.was_text = False
        self._span: tuple[int, int] | None = None
        if isinstance(origin, Path):
            self.name = repr(str(origin))
        else:
            label = getattr(origin, "name", None)
            named = repr(label) if isinstance(label, str) else "the stream"
            self.name = "standard input" if label == "<stdin>" else named
        with reading(self.name, UnicodeError):
            if not isinstance(origin, Path):
                self._copy(origin)
            elif stat.S_ISREG((status := origin.stat()).st_mode):
                self.path = origin.absolute()
                self.stamp = stamp or Stamp.of(status)
                self.size = self.stamp.size
            else:
                with origin.open("rb") as pipe:
                    self._copy(pipe)

    def _copy(self, stream: IO[Any]) -> None:
        # A file with no name leaves nothing behind, however the process ends.
        self.spool = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.spool.close)
        self._lock = threading.Lock()
        while chunk := stream.read(2**20):
            self.was_text = isinstance(chunk, str)
            self.spool.write(chunk.encode() if self.was_text else chunk)
        self.spool.flush()
        self.size = self.spool.tell()

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Around a pass, which must see the same rows as every other."""
        self._refuse_change()
        try:
            yield
        except DataError:
            self._refuse_change()  # which would be the cause
            raise
        self._refuse_change()

    def _refuse_change(self) -> None:
        if self.path:
            with reading(self.name):
                self._require_same(self.path.stat())

    def _require_same(self, status: os.stat_result) -> None:
        if not self.stamp.agrees_with(Stamp.of(status)):
            raise DataError(
                f"{self.name} changed while it was being read. "
                "Try again when it is complete, or read a copy."
            )

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], Callable[[], int]]]:
        """The decompressed bytes, and a function that tells how much of `size` has been read."""
        with (
            reading(self.name, *DAMAGE),
            self._raw() as raw,
            io.BufferedReader(raw) as stored,
        ):
            start = b"" if self._span else stored.peek(16)
            opener = next((f for m, f in _DECOMPRESSORS.items() if start.startswith(m)), None)
            with opener(stored) if opener else stored as stream:
                yield stream, raw.tell

    @cached_property
    def _first_look(self) -> tuple[bytes, bool]:
        with self.open() as (stream, _):
            return stream.read(_START_BYTES), not isinstance(stream, io.BufferedReader)

    @property
    def start(self) -> bytes:
        """Enough of the content to tell its format."""
        return self._first_look[0]

    @property
    def is_packed(self) -> bool:
        return self._first_look[1]

    @contextmanager
    def _raw(self) -> Iterator[io.RawIOBase]:
        if not self.path:
            yield _Cursor(self.spool, self._lock, 0, self.size)
            return
        with io.FileIO(self.path) as file:
            yield _Cursor(file, threading.Lock(), *self._span) if self._span else file

    def stored_bytes(self, start: int, stop: int) -> bytes:
        """Of a file in place, without unpacking it."""
        assert self.path
        with reading(self.name), self.path.open("rb") as file:
            file.seek(start)
            content = file.read(stop - start)
            self._require_same(os.fstat(file.fileno()))
        return content

    def is_stored_plainly(self) -> bool:
        """Whether it is a file in place, and not compressed."""
        return bool(self.path) and not self.is_packed

    def section(self, start: int, stop: int) -> "InputFile":
        """Some of the bytes of a file that is stored plainly."""
        part = copy.copy(self)
        part._span = start, stop
        return part

    def decompressed(self) -> "InputFile":
        """The same content, stored so that a reader can jump about in it."""
        file = self
        if self.is_packed:
            with self.open() as (stream, _):
                file = InputFile(stream)
        if file.path is None:
            file.spool.seek(0)
        return file

    def read(self) -> bytes:
        with self.open() as (stream, _):
            return stream.read()


class _Cursor(io.RawIOBase):
    """A position of its own in a shared file, so that passes can overlap."""

    def __init__(self, file: Any, lock: threading.Lock, start: int, stop: int) -> None:
        self._file, self._lock, self._position, self._stop = file, lock, start, stop

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._stop)[whence], 0)
        return self._position

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        with self._lock:
            self._file.seek(self._position, os.SEEK_SET)
            count = self._file.readinto(memoryview(buffer)[: max(self._stop - self._position, 0)])
        self._position += count
        return count
