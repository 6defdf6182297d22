"""Every public name is documented, and each call has an example that runs."""

import doctest
import inspect
import shutil
from pathlib import Path

import numpy as np
import pytest

import truefit
import truefit.sklearn
from truefit.views import plots

EXAMPLES = Path(__file__).parents[2] / "examples"


def public_objects():
    for module in truefit, truefit.schedules, truefit.sklearn, plots:
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isclass(value) or inspect.isfunction(value):
                yield name, value
            for member in dir(value) if inspect.isclass(value) else ():
                own = inspect.getattr_static(value, member)
                code = getattr(own, "fget", None) or getattr(own, "func", None)
                function = code or getattr(own, "__func__", own)
                is_ours = inspect.isfunction(function) and function.__module__.startswith("truefit")
                if is_ours and not member.startswith("_"):
                    yield f"{name}.{member}", own if code else function


PUBLIC = dict(public_objects())
CALLS = [name for name, value in PUBLIC.items() if inspect.isfunction(value)]


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring(name, tmp_path, monkeypatch):
    text = inspect.cleandoc(PUBLIC[name].__doc__)
    assert text
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(text, {"truefit": truefit, "np": np}, name, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(test).failed


@pytest.mark.parametrize("name", CALLS)
def test_a_call_has_its_arguments_and_an_example(name):
    text, parameters = PUBLIC[name].__doc__, inspect.signature(PUBLIC[name]).parameters
    assert ">>>" in text
    assert not [each for each in parameters if each not in ("self", "cls") and each not in text]
