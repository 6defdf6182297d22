"""Peers in R, which are timed inside R, where it is installed."""

import functools
import math
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from benchmarks.harness import Timed
from truefit.base.threads import thread_count

_TIMING = """
seconds <- c()
while (length(seconds) < 3 && sum(seconds) < 1) {{
  start <- Sys.time()
  answer <- {call}
  seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
}}
cat(sprintf("%.17g", c(min(seconds), answer)))
"""


@functools.cache
def has_package(name: str) -> bool:
    if not shutil.which("Rscript"):
        return False
    command = ["Rscript", "-e", f"library({name})"]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def timed_in_r(
    vectors: Mapping[str, np.ndarray], setup: str, call: str, limit: float | None = None
) -> Timed:
    """The least time of `call`, which gives numbers. It sees `vectors`, flat, and `threads`.

    The time is infinite if R is stopped at the `limit`, in seconds.
    """
    with tempfile.TemporaryDirectory() as folder:
        lines = [f"threads <- {thread_count()}"]
        for name, values in vectors.items():
            kind, dtype = ("integer", "i4") if values.dtype.kind in "iu" else ("double", "f8")
            values.astype(dtype).ravel(order="F").tofile(Path(folder, name))
            lines.append(f'{name} <- readBin("{name}", "{kind}", {values.size})')
        Path(folder, "run.R").write_text("\n".join([*lines, setup, _TIMING.format(call=call)]))
        try:
            run = subprocess.run(
                ["Rscript", "run.R"], cwd=folder, check=True, capture_output=True, timeout=limit
            )
        except subprocess.TimeoutExpired:
            return Timed(math.inf, math.nan)
    seconds, *answer = map(float, run.stdout.split())
    return Timed(seconds, np.array(answer))
