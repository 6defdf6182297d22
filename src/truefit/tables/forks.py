"""Polars' threads do not survive a fork, and work sent to them afterwards never returns."""

import functools
import multiprocessing
import os
import threading

import polars as pl

from truefit.errors import Error

_PATIENCE = 5.0  # seconds
_HOME = os.getpid()


def require_polars_threads() -> None:
    may_be_forked = os.getpid() != _HOME or (
        multiprocessing.parent_process()
        and multiprocessing.get_start_method(True) in ("fork", None)
    )
    if may_be_forked and not _do_they_answer(os.getpid()):
        raise Error(
            "This process was forked after Polars had run, so Polars cannot read the table here. "
            "Start workers with multiprocessing.get_context('spawn'), or with joblib."
        )


@functools.cache
def _do_they_answer(process: int) -> bool:
    probe = threading.Thread(target=pl.read_csv, args=[b"a,b\n1,2\n"], daemon=True)
    probe.start()
    probe.join(_PATIENCE)
    return not probe.is_alive()
