"""How kernels are compiled and cached."""

import contextlib
import functools
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.extending import register_jitable

# A kernel never allocates, so it needs no reference counts, and it compiles much sooner.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, on first use, and keep the result on disk."""
    # Numba notices edits to the kernel's own file only, not to the files that it draws on.
    function.__qualname__ += f"_{_fingerprint(function.__module__):08x}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile in each process
        compiled.enable_caching()
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, into the body of each."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def routine(function: Callable[..., Any]) -> Any:
    """Like `helper`, for a function too long to be worth repeating at each call."""
    return register_jitable(**_OPTIONS)(function)


@functools.cache
def _fingerprint(name: str) -> int:
    module = sys.modules[name]
    homes = {getattr(value, "__module__", None) or "" for value in vars(module).values()}
    used = sorted(home for home in homes if home.startswith(__package__) and home != name)
    source = Path(module.__file__ or "").read_bytes()
    return zlib.crc32(source + str([_fingerprint(home) for home in used]).encode())
