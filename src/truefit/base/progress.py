"""A progress bar that appears only once work has proved long."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from truefit.base.threads import is_alone

QUIET_SECONDS = 1.0
_terminal = threading.Lock()  # two bars at once would draw over each other


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Give a function to call with the amount done so far, out of `total` if that is known.

    The bar is drawn on standard error, only if that is a terminal, and is erased at the end.
    """
    started = time.monotonic()
    watched = sys.stderr is not None and sys.stderr.isatty() and not is_alone()
    draw: Callable[[float], None] | None = None

    def update(done: float) -> None:
        nonlocal draw
        if draw:
            draw(done)
        elif watched and time.monotonic() - started >= QUIET_SECONDS and _terminal.acquire(False):
            stack.callback(_terminal.release)
            draw = stack.enter_context(_bar(description, total, done))

    with ExitStack() as stack:
        yield update


@contextmanager
def _bar(description: str, total: float | None, done: float) -> Iterator[Callable[[float], None]]:
    from rich import progress as parts
    from rich.console import Console

    with parts.Progress(
        parts.TextColumn("{task.description}", markup=False),  # it may hold a file's name
        parts.BarColumn(),
        parts.TaskProgressColumn(),
        parts.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,  # results must not be diverted to standard error
    ) as bar:
        task = bar.add_task(description, total=total, completed=int(done))
        yield lambda done: bar.update(task, completed=done)
