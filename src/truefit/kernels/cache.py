"""Compiled code on disk, one file for each variant of a kernel.

There is no index for two processes to race on. A file is named for what it holds, is put in place
whole, and starts with a checksum that also covers the source it was compiled from. A file that is
damaged or out of date is therefore ignored, and then replaced.
"""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from truefit.base.writing import replacing

_CHECKSUM_BYTES = 32


class Entry(NamedTuple):
    folders: Sequence[Path]  # all are read, and the first that can be is written
    kernel: str
    variant: str  # the argument types, the processor and the compiler
    fingerprint: str  # of the source

    def read(self) -> bytes | None:
        for folder in self.folders:
            with contextlib.suppress(OSError):
                content = (folder / self._name()).read_bytes()
                code = content[_CHECKSUM_BYTES:]
                if content[:_CHECKSUM_BYTES] == self._checksum(code):
                    return code
        return None

    def write(self, code: bytes) -> None:
        for folder in self.folders:
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                with replacing(folder / self._name()) as file:
                    file.write(self._checksum(code) + code)
                return

    def _name(self) -> str:
        return f"{self.kernel}-{digest(self.variant)}.kernel"

    def _checksum(self, code: bytes) -> bytes:
        return hashlib.sha256(f"{self._name()} {self.fingerprint}".encode() + code).digest()


def digest(*parts: Any) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


@functools.cache
def fingerprint(module_name: str) -> str:
    """A digest of a module's source, of the constants that it has imported, and likewise of the
    modules of its package whose code it uses. Numba compiles all of those into a kernel."""
    module, package = sys.modules[module_name], module_name.partition(".")[0]
    constants, used = [], set()
    for name, value in vars(module).items():
        if name.startswith("__"):
            continue
        if isinstance(value, np.ndarray):
            constants.append((name, (value.dtype.str, value.tolist())))
        elif isinstance(value, int | float | str | tuple | np.generic):
            constants.append((name, value))  # type: ignore[arg-type]
        elif isinstance(value, ModuleType):
            used.add(value.__name__)
        else:
            used.add(getattr(value, "__module__", None) or "")
    ours = sorted(name for name in used - {module_name} if name.startswith(f"{package}."))
    source = hashlib.sha256(Path(module.__file__ or "").read_bytes()).hexdigest()
    return digest(source, constants, list(map(fingerprint, ours)))
