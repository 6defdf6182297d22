"""How kernels are compiled and cached."""

import contextlib
import functools
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher

# A kernel never allocates, so it needs no reference counts, and it compiles much sooner.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _Cache(FunctionCache):
    """Numba readies its whole compiler before loading any code, which takes a quarter of a second.
    Kernels call nothing in its runtime, so they can do without."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, on first use, and keep the result on disk."""
    # Numba notices edits to the kernel's own file only, not to the files that it draws on.
    function.__qualname__ += f"_{_fingerprint(function.__module__):08x}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile in each process
        compiled._cache = _Cache(function)
    return compiled


class _Inner(CPUDispatcher):
    """Compiled once for each set of types. Numba's own ways also compile again for each literal
    argument or each caller's options, which adds seconds to a first run."""

    def __call__(self, *arguments: Any) -> Any:
        return self.py_func(*arguments)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)


def helper(function: Callable[..., Any], inline: bool = True) -> Any:
    """A function that kernels take into their own bodies. From Python it runs as Python."""
    options = {"nopython": True, "no_cpython_wrapper": True, "forceinline": inline}
    return _Inner(function, targetoptions=_OPTIONS | options)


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


@functools.cache
def _fingerprint(name: str) -> int:
    module = sys.modules[name]
    homes = {getattr(value, "__module__", None) or "" for value in vars(module).values()}
    used = sorted(home for home in homes if home.startswith(__package__) and home != name)
    source = Path(module.__file__ or "").read_bytes()
    return zlib.crc32(source + str([_fingerprint(home) for home in used]).encode())
