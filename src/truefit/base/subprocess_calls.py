"""For `forks`: a fresh interpreter that makes calls, and passes back what comes of them."""

import functools
import io
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from truefit.base.errors import Error, warn

_START = (
    "import sys; sys.path[:] = sys.argv[2:]\n"
    "from truefit.base.subprocess_calls import serve; serve(int(sys.argv[1]))"
)
_CANNOT_SEND = (
    "This process was forked after Polars had run, so another must read the table, and {}. "
    "Start workers with multiprocessing.get_context('spawn'), or with joblib."
)


class _Subprocess:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: Any = None

    def ask(self, request: tuple[Any, ...]) -> tuple[Any, Exception | None, list[Warning]]:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                # multiprocessing would refuse, as a pool's workers may have no children.
                command = [sys.executable, "-c", _START, str(os.getpid()), *map(str, sys.path)]
                self._process = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
                )
            try:
                with suppress(BrokenPipeError):  # it may have stopped reading to say why
                    pickle.dump(request, self._process.stdin, pickle.HIGHEST_PROTOCOL)
                    self._process.stdin.flush()
                reply = pickle.load(self._process.stdout)
                if isinstance(reply, str):
                    raise pickle.UnpicklingError(reply)
                return reply
            except BaseException as error:  # Ctrl-C too: half an exchange cannot be resumed
                self._stop()
                if not isinstance(error, Exception):
                    raise
                cause = "it stopped" if isinstance(error, EOFError) else f"that failed: {error}"
                raise Error(_CANNOT_SEND.format(cause)) from error

    def _stop(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()


@functools.cache
def _subprocess_of(process: int) -> _Subprocess:
    return _Subprocess()


def call_in_subprocess(
    function: Callable[..., Any], arguments: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    arguments = [_portable(each) for each in arguments]
    options = {name: _portable(each) for name, each in options.items()}
    request = function, arguments, options, os.getcwd(), dict(os.environ)
    result, error, noted = _subprocess_of(os.getpid()).ask(request)
    for warning in noted:
        warn(warning)
    if error:
        raise error
    return result


def _portable(argument: Any) -> Any:
    """An open file cannot be pickled, but what is left of its content can."""
    if not callable(getattr(argument, "read", None)):
        return argument
    content = argument.read()
    stream = io.StringIO(content) if isinstance(content, str) else io.BytesIO(content)
    vars(stream)["name"] = getattr(argument, "name", None)
    return stream


def serve(caller: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # whether Ctrl-C stops a call is up to the caller
    threading.Thread(target=_end_with, args=[caller], daemon=True).start()
    requests, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    sys.stdout = sys.stderr  # nothing else may write among the replies
    with suppress(BrokenPipeError):
        while requests.peek(1):
            try:
                reply = pickle.dumps(_outcome(*pickle.load(requests)), pickle.HIGHEST_PROTOCOL)
            except Exception as error:
                replies.write(pickle.dumps(str(error)))
                replies.flush()
                break
            replies.write(reply)
            replies.flush()
    os._exit(0)


def _outcome(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    options: Mapping[str, Any],
    folder: str,
    environment: Mapping[str, str],
) -> tuple[Any, Exception | None, list[Any]]:
    os.chdir(folder)
    os.environ.update(environment)
    result, failure = None, None
    with warnings.catch_warnings(record=True) as noted:
        warnings.simplefilter("always", UserWarning)
        try:
            result = function(*arguments, **options)
        except Exception as error:
            failure = error
            if not isinstance(error, Error):  # pickling loses the traceback
                error.add_note(traceback.format_exc())
    return result, failure, [each.message for each in noted]


def _end_with(caller: int) -> None:
    """Even in the middle of a call, and even if the caller is killed."""
    while os.getppid() == caller:
        time.sleep(0.2)
    os._exit(0)
