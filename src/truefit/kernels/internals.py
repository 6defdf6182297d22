"""All that truefit takes from Numba beyond its documented interface.

pyproject.toml bounds Numba and llvmlite above for the sake of this file.
"""

import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from llvmlite import binding
from numba.core.codegen import get_host_cpu_features
from numba.core.registry import CPUDispatcher

from truefit.kernels.cache import Entry, digest

try:
    from numba.core.codegen import CPUCodegen
    from numba.core.compiler import CompileResult
    from numba.core.serialize import dumps
    from numba.misc.appdirs import user_cache_dir

    _target_of, _reduce, _rebuild = (
        CPUCodegen.magic_tuple,
        CompileResult._reduce,
        CompileResult._rebuild,
    )
    _CAN_CACHE = True
except (ImportError, AttributeError):
    _CAN_CACHE = False

# A kernel never allocates, so it needs no reference counts, and it compiles much sooner.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def processor() -> tuple[str, set[str]]:
    """The architecture that kernels are compiled for, and its features as LLVM names them."""
    chosen = vars(numba.config)["CPU_FEATURES"]
    features = get_host_cpu_features() if chosen is None else chosen
    return binding.get_process_triple().partition("-")[0], set(features.split(","))


class _Inner(CPUDispatcher):
    """Compiled once for each set of types. Numba's own ways also compile again for each literal
    argument or each caller's options, which adds seconds to a first run."""

    def __call__(self, *arguments: Any) -> Any:
        return self.py_func(*arguments)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)


def inner_function(function: Callable[..., Any], inline: bool) -> Any:
    options = {"nopython": True, "no_cpython_wrapper": True, "forceinline": inline}
    return _Inner(function, targetoptions=OPTIONS | options)


def attach_cache(dispatcher: Any, fingerprint: str) -> bool:
    """Give a compiled function truefit's cache, if this Numba has the names that it needs."""
    if not _CAN_CACHE or not all(
        hasattr(vars(dispatcher).get("_cache"), name) for name in ("load_overload", "save_overload")
    ):
        return False
    dispatcher._cache = _Cache(dispatcher.py_func, fingerprint)
    # This would import every package that extends Numba, though no kernel takes their types.
    dispatcher._compilation_chain_init_hook = lambda: None
    return True


class _Cache:
    """In place of Numba's, which takes no lock on its index and raises on a damaged file.

    That one also readies the whole compiler before loading any code, which takes a quarter of a
    second. Kernels call nothing in Numba's runtime, so they can do without.
    """

    cache_path = None  # which the dispatcher's statistics show

    def __init__(self, function: Callable[..., Any], fingerprint: str) -> None:
        self._function, self._fingerprint = function, fingerprint

    def load_overload(self, signature: Any, context: Any) -> Any:
        code = self._entry(signature, context).read()
        return None if code is None else _rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:  # addresses that hold in this process only
            self._entry(signature, compiled.target_context).write(dumps(_reduce(compiled)))

    def _entry(self, signature: Any, context: Any) -> Entry:
        source = Path(self._function.__code__.co_filename)
        versions = sys.version, numba.__version__, llvmlite.__version__
        return Entry(
            cache_folders(source.parent),
            f"{source.stem}.{self._function.__name__}",
            f"{signature} {_target_of(context.codegen())} {versions}",
            self._fingerprint,
        )


def cache_folders(package: Path) -> list[Path]:
    """Where Numba would keep the code. Installations that share a folder are kept apart."""
    own = f"truefit-{digest(str(package))}"
    if chosen := vars(numba.config)["CACHE_DIR"]:
        return [Path(chosen, own)]
    return [package / "__pycache__", Path(user_cache_dir("numba", False), own)]
