"""A file's text, as chunks of whole lines in UTF-8 that each end in a line feed."""

import codecs
import io
import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import IO, NamedTuple

import chardetng_py
import numpy as np
import polars as pl

from truefit.base.errors import DataError
from truefit.tables.files.input_file import InputFile
from truefit.tables.options import spelt

# Python's codecs for the detector's names, which mean the Windows supersets. It takes a few words
# of GBK for ISO-8859-5 or EUC-JP, which no spreadsheet writes.
_CODECS = dict.fromkeys(("GBK", "ISO-8859-5", "EUC-JP"), "gb18030")
_CODECS |= {"Shift_JIS": "cp932", "EUC-KR": "cp949", "Big5": "cp950", "windows-874": "cp874"}
_NAME_THE_ENCODING = f"If it is text, name its encoding, such as {spelt('encoding', 'cp1252')}."
LONGEST_LINE = 2**26
_STEP = 2**18  # bytes that stay in the cache


class Chunk(NamedTuple):
    text: bytes
    first_line: int
    line_count: int

    def followed_by(self, later: "Chunk") -> "Chunk":
        return Chunk(self.text + later.text, self.first_line, self.line_count + later.line_count)

    def from_line(self, line: int) -> "Chunk":
        skipped, start = min(max(line - self.first_line, 0), self.line_count), 0
        for _ in range(skipped):
            start = self.text.index(b"\n", start) + 1
        return Chunk(self.text[start:], self.first_line + skipped, self.line_count - skipped)

    def before_line(self, line: int) -> "Chunk":
        rest = self.from_line(line)
        text = self.text[: len(self.text) - len(rest.text)]
        return Chunk(text, self.first_line, self.line_count - rest.line_count)

    def last(self, count: int) -> "Chunk":
        count, start = min(count, self.line_count), len(self.text)
        for _ in range(count):
            start = self.text.rfind(b"\n", 0, start - 1) + 1
        return Chunk(self.text[start:], self.first_line + self.line_count - count, count)

    def blanked(self, lines: Sequence[int]) -> "Chunk":
        """With these lines emptied, so that the others keep their numbers."""
        stop = self.first_line + self.line_count
        if not (own := lines[bisect_left(lines, self.first_line) : bisect_left(lines, stop)]):
            return self
        texts = self.text.split(b"\n")
        for line in own:
            texts[line - self.first_line] = b""
        return self._replace(text=b"\n".join(texts))


def matches(text: bytes, byte: str) -> Iterator[tuple[int, np.ndarray]]:
    """Where each part of the text starts, and which of its bytes are this one."""
    values = np.frombuffer(text, np.uint8)
    return ((at, values[at : at + _STEP] == ord(byte)) for at in range(0, len(text), _STEP))


def count_byte(text: bytes, byte: str) -> int:
    # Several times as fast as bytes.count, and it lets other threads run.
    return sum(int(np.count_nonzero(mask)) for _, mask in matches(text, byte))


def count_pairs(text: bytes, pair: str) -> int:
    if pair[0].encode() not in text:  # a search for one byte is the only quick kind
        return 0
    values, (first, second) = np.frombuffer(text, np.uint8), pair.encode()
    parts = (values[start : start + _STEP + 1] for start in range(0, len(text), _STEP))
    return sum(int(np.count_nonzero((x[:-1] == first) & (x[1:] == second))) for x in parts)


class Lines:
    def __init__(
        self, file: InputFile, encoding: str | None, notes: list[str], first_line: int = 1
    ) -> None:
        self._first_line = first_line
        self._file, self.encoding, self._notes = file, encoding, notes

    def chunks(
        self, size: int, update: Callable[[float], None] | None = None, heading: int = 0
    ) -> Iterator[Chunk]:
        """The first `heading` lines come apart, so that no large chunk is copied to drop them."""
        line, rest = self._first_line, bytearray()
        pieces = self._decoded(size, update, heading if line == 1 else 0)
        while True:
            try:
                piece = next(pieces, None)
            except UnicodeError as error:
                raise self._undecodable(error, line) from None
            if piece is None:
                break
            # A carriage return at the very end may be half of a line end.
            end = piece.rfind(b"\n") + 1 or piece.rstrip(b"\r").rfind(b"\r") + 1
            if end:
                text = b"".join((rest, memoryview(piece)[:end])) if rest else piece[:end]
                chunk = self._chunk(text, line)
                yield chunk
                line, rest = line + chunk.line_count, bytearray()
            rest += piece[end:]
            if len(rest) > LONGEST_LINE:
                raise DataError(f"Line {line} of {self._file.name} is longer than 64 MB.")
        if rest := rest.rstrip(b"\x1a"):  # DOS ends a file with this byte
            yield self._chunk(bytes(rest) + b"\n", line)

    def _decoded(
        self, size: int, update: Callable[[float], None] | None, heading: int
    ) -> Iterator[bytes]:
        decoder = None
        with self._file.open() as (stream, position):
            lines = islice(iter(partial(stream.readline, size), b""), heading)
            others = iter(lambda: stream.read(size + self._rest_of_line(stream, size)), b"")
            for piece in chain(lines, others):
                if update:
                    update(position())
                # ASCII says nothing of the encoding, and the first accent may come late.
                if self.encoding is None and (b"\0" in piece[:4] or not _is_ascii(piece)):
                    piece += b"" if piece.endswith(b"\n") else stream.readline(size)
                    self.encoding = self._detect(piece)
                if self.encoding is None or self._is_utf_8:
                    yield piece
                else:
                    decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                    yield decoder.decode(piece).encode()
            if decoder:
                yield decoder.decode(b"", final=True).encode()

    @property
    def _is_utf_8(self) -> bool:
        return self.encoding is not None and codecs.lookup(self.encoding).name == "utf-8"

    def _chunk(self, text: bytes, line: int) -> Chunk:
        chunk = whole_lines(text, line)
        if self._is_utf_8:  # so it has not been through a decoder
            with suppress(pl.exceptions.PolarsError):  # far quicker, but it tells no place
                if len(text) > _STEP and len(pl.Series([chunk.text]).cast(pl.String)):
                    return chunk
            try:
                chunk.text.decode()
            except UnicodeError as error:
                raise self._undecodable(error, line) from None
        return chunk

    def _rest_of_line(self, stream: IO[bytes], size: int) -> int:
        """How far past `size` bytes a line ends. A piece that ends there need not be copied."""
        if not isinstance(stream, io.BufferedReader):  # it is being unpacked
            return 0
        start = stream.tell()
        stream.seek(start + size)
        rest = stream.readline(size)
        stream.seek(start)
        return len(rest)

    def _detect(self, piece: bytes) -> str:
        if (marked := json.detect_encoding(piece)) != "utf-8":  # by its mark, or its zero bytes
            return marked.removesuffix("-sig")
        with suppress(UnicodeError):
            piece.decode()
            return "utf-8"
        if b"\0" in piece:
            raise DataError(f"Cannot read {self._file.name} as a table. {_NAME_THE_ENCODING}")
        name = chardetng_py.detect(piece, tld=b"de")  # of the Latin code pages, expect cp1252
        encoding = codecs.lookup(_CODECS.get(name, name)).name
        self._notes.append(f"The text of {self._file.name} was read as {encoding}.")
        return encoding

    def _undecodable(self, error: UnicodeError, line: int) -> DataError:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].decode(error.encoding, "replace").count("\n")
        return DataError(
            f"Line {line} of {self._file.name} is not {self.encoding}. {_NAME_THE_ENCODING}"
        )


def _is_ascii(piece: bytes) -> bool:
    # Twice as fast as bytes.isascii, and it lets other threads run.
    return np.frombuffer(piece, np.uint8).max() < 128


def whole_lines(text: bytes, first_line: int) -> Chunk:
    """With a line feed alone at the end of each."""
    if first_line == 1:
        text = text.removeprefix(codecs.BOM_UTF8)
    if b"\r" in text:
        bare = text.replace(b"\r", b"")  # far quicker than replacing pairs
        if len(text) - len(bare) == count_pairs(text, "\r\n"):
            text = bare
        else:
            # Windows turns a program's own CR LF into CR CR LF.
            text = re.sub(rb"\r\r\n|\r\n|\r", b"\n", text)
    return Chunk(text, first_line, count_byte(text, "\n"))
