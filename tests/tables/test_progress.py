import io
import sys

import pytest

from truefit.base import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "quiet_seconds", "is_shown"),
    [(Terminal, 0, True), (Terminal, 1e9, False), (io.StringIO, 0, False)],
)
def test_a_bar_is_for_long_work_on_a_terminal(monkeypatch, capsys, stream, quiet_seconds, is_shown):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr(sys, "stderr", errors := stream())
    with progress.progress("Reading [red]", 4) as update, progress.progress("Inner") as inner:
        update(1)
        inner(1)
        print("result")
    assert ("Reading [red]" in errors.getvalue()) == is_shown
    assert "Inner" not in errors.getvalue()
    assert capsys.readouterr().out == "result\n"
