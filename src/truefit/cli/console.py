"""Results go to standard output. Notes and mistakes go to standard error, with no traceback."""

import _thread
import io
import json
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from truefit.base.errors import Error
from truefit.base.writing import refuse_overwriting
from truefit.cli.wording import for_command
from truefit.views.text import printable


def show(text: str) -> None:
    print(text, flush=True)


def show_json(record: Any) -> None:
    show(json.dumps(record, allow_nan=False))


def binary_output() -> BinaryIO:
    """Buffered even under `python -u`, where a write may stop short without an error."""
    return open(1, "wb", closefd=False)


def note(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr)


def _interrupt_once(number: int, frame: Any) -> None:
    """Polars raises for Ctrl-C itself, and the same signal would then cut the clean-up short."""
    if not isinstance(sys.exception(), KeyboardInterrupt):
        raise KeyboardInterrupt


def _repeat_lost_interrupt(unraisable: Any) -> None:
    """If Ctrl-C lands in a finaliser, such as a reader's, Python prints it and carries on."""
    if unraisable.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(unraisable)
        return
    again = threading.Timer(0.1, _thread.interrupt_main)
    again.daemon = True
    again.start()


@contextmanager
def reporting() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack the letters of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: note(f"warning: {for_command(str(message))}")
    sys.unraisablehook = _repeat_lost_interrupt
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt_once)
    try:
        yield
    except Error as error:
        _fail(for_command(str(error)))
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        sys.exit(130)
    except BrokenPipeError:  # the reader has had enough
        sys.exit(1)
    except OSError as error:
        _fail(
            f"{error.strerror}: {error.filename!r}"
            if error.filename
            else error.strerror or str(error)
        )
    except MemoryError:
        _fail("There is not enough memory for this.")
    finally:
        try:
            print(end="", flush=True)
        except OSError:  # Python would try again at exit, and complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str) -> NoReturn:
    note(f"error: {message}")
    sys.exit(1)


def check_outputs(inputs: Sequence[str], outputs: Mapping[str, Path | None]) -> None:
    """Refuse, before any long work, a file that cannot be written or would replace an input."""
    taken: dict[Path, str] = {}
    for option, given in outputs.items():
        if given is None:
            continue
        path, name = given.expanduser().resolve(), repr(str(given))
        refuse_overwriting(given, inputs, option)
        if path.is_dir() or not path.parent.is_dir():
            raise Error(f"{option} {name} must name a file in a folder that exists.")
        if taken.setdefault(path, option) != option:
            raise Error(f"{taken[path]} and {option} name the same file.")
