"""Linear hypotheses as people write them, such as "a + 2*b = 1, c = 0". Nothing in them is run."""

import ast
import difflib
import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from truefit.base.errors import Error, FormulaError
from truefit.inference.f_tests import FTest
from truefit.inference.fitted import FittedModel
from truefit.inference.restrictions import test_restrictions

MAX_LENGTH = 200_000
_MOST_SYMBOLS = 500  # on one side of one equation
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def test_hypotheses(model: FittedModel, hypotheses: Any) -> FTest:
    covariance = model.covariance
    texts = [hypotheses] if isinstance(hypotheses, str) else hypotheses
    if (
        not isinstance(texts, list | tuple)
        or not texts
        or not all(isinstance(t, str) for t in texts)
    ):
        raise Error("A hypothesis is text such as 'a = b', or a list of such.")
    if sum(map(len, texts)) > MAX_LENGTH:
        raise FormulaError(
            f"The hypotheses are longer than the limit of {MAX_LENGTH:,} characters."
        )
    rows = np.array([row for text in texts for row in _equations(text, model.names)])
    weights = np.pad(rows[:, :-1], ((0, 0), (int(not model.design.intercept), 0)))
    return test_restrictions(covariance, weights, -rows[:, -1])


def _equations(text: str, names: Sequence[str]) -> list[np.ndarray]:
    """For each equation, the parameters' weights and then a constant, which add up to zero."""
    rows: list[np.ndarray] = []
    for equation in _arithmetic(text, names).split(","):
        sides = [_linear(side, len(names), text) for side in re.split("==?", equation)]
        rows += [left - right for left, right in itertools.pairwise(sides)] or sides
    if not all(row[:-1].any() and np.isfinite(row).all() for row in rows):
        raise FormulaError(
            f"Each hypothesis in {text[:200]!r} must involve a parameter, with finite numbers."
        )
    return rows


def _arithmetic(text: str, names: Sequence[str]) -> str:
    """The text with each name replaced by `p` and its position. The longest name wins."""
    positions = {
        spelling: i for i, name in enumerate(names) for spelling in (name, f"`{name}`") if name
    }
    if names[0] == "Intercept":
        positions.setdefault("(Intercept)", 0)
    # A name that reads as a number needs its backticks.
    spellings = sorted(
        (each for each in positions if not re.fullmatch(_NUMBER, each)), key=len, reverse=True
    )
    token = re.compile(
        rf"({'|'.join(map(re.escape, spellings))})(?![\w.\[])|({_NUMBER})|[-+*/(),=\s]"
    )
    pieces, at = [], 0
    while at < len(text):
        if not (found := token.match(text, at)):
            word = re.split(r"[-+*/,=]", text[at : at + 80])[0].strip()
            near = "".join(
                f" Did you mean {name!r}?" for name in difflib.get_close_matches(word, names, 1)
            )
            raise FormulaError(f"The fit has no parameter named {word!r}.{near}")
        name, number = found.groups()
        plain = " " if found[0].isspace() else found[0]
        pieces.append(
            f" p{positions[name]} " if name else f" {float(number)!r} " if number else plain
        )
        at = found.end()
    return "".join(pieces)


def _linear(side: str, count: int, text: str) -> np.ndarray:
    unreadable = FormulaError(
        f"{text[:200]!r} is not a linear hypothesis. Write sums of parameters times numbers, "
        "such as 'a + 2*b = 1'."
    )

    def value(node: ast.expr) -> np.ndarray:
        match node:
            case ast.Constant(float(number)):
                return np.eye(1, count + 1, count)[0] * number
            case ast.Name(name) if name.startswith("p"):
                return np.eye(1, count + 1, int(name[1:]))[0]
            case ast.UnaryOp(sign, operand):
                return -value(operand) if isinstance(sign, ast.USub) else value(operand)
            case ast.BinOp(left, operation, right):
                a, b = value(left), value(right)
                if isinstance(operation, ast.Add | ast.Sub):
                    return a + b if isinstance(operation, ast.Add) else a - b
                if isinstance(operation, ast.Mult) and not (a[:-1].any() and b[:-1].any()):
                    return a * b[-1] if a[:-1].any() else b * a[-1]
                if isinstance(operation, ast.Div) and b[-1] and not b[:-1].any():
                    return a / b[-1]
        raise unreadable

    if len(re.findall(r"[-+*/(]", side)) > _MOST_SYMBOLS:
        raise FormulaError(f"One side of a hypothesis may have at most {_MOST_SYMBOLS} operators.")
    try:
        with np.errstate(all="ignore"):
            return value(ast.parse(side.strip(), mode="eval").body)
    except SyntaxError:
        raise unreadable from None
