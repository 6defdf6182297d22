"""The decorators that make kernels, and the notice of a first run."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

from truefit.kernels.cache import fingerprint
from truefit.kernels.internals import OPTIONS, attach_cache, inner_function


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, on first use, and keep the result on disk."""
    # Taken at import, as the files may be upgraded while a process runs the old code.
    source = fingerprint(function.__module__)
    compiled = numba.njit(nogil=True, **OPTIONS)(function)
    if not attach_cache(compiled, source):
        # Numba's own cache notices edits to the kernel's file only, but it goes by name.
        function.__qualname__ += f"_{source}"
        with contextlib.suppress(RuntimeError):  # no folder is writable: compile in each process
            return numba.njit(nogil=True, cache=True, **OPTIONS)(function)
    return compiled


def helper(function: Callable[..., Any], inline: bool = True) -> Any:
    """A function that kernels take into their own bodies. From Python it runs as Python."""
    fingerprint(function.__module__)  # now, for kernels that are imported later
    return inner_function(function, inline)


def routine(function: Callable[..., Any]) -> Any:
    """Like `helper`, for a function too long to be worth repeating at each call."""
    return helper(function, inline=False)


class _Notice(event.Listener):
    """Explains the wait of a first run, once, to someone who is watching."""

    always = False
    _is_given = False

    def on_start(self, compiling: Any) -> None:
        is_ours = compiling.data["dispatcher"].py_func.__module__.startswith(__package__)
        if is_ours and not self._is_given and sys.stderr and (self.always or sys.stderr.isatty()):
            self._is_given = True
            print("truefit is compiling kernels for this machine, once only.", file=sys.stderr)

    def on_end(self, compiling: Any) -> None:
        pass


notice = _Notice()
event.register("numba:compile", notice)
