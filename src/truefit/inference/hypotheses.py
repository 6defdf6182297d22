"""Combinations and hypotheses as people write them, such as "a + 2*b = 1, c = 0", or as matrices.

Nothing in them is run.
"""

import ast
import difflib
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from truefit.base.errors import Error, FormulaError
from truefit.inference.f_tests import FTest, f_test
from truefit.inference.fitted import FittedModel
from truefit.inference.restrictions import test_restrictions
from truefit.inference.term_hypotheses import TermHypotheses

MAX_LENGTH = 200_000
_MOST_SYMBOLS = 500  # on one side of one equation
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


class _Item(NamedTuple):
    """What stands between two commas."""

    text: str
    sides: list[np.ndarray]  # each with the parameters' weights, and then a constant
    term: str | None  # if it names a whole term, in place of sides


def test_hypotheses(model: FittedModel, hypotheses: Any, values: Any = None) -> FTest:
    covariance = model.covariance
    if (texts := _as_texts(hypotheses)) is None:
        weights = _as_matrix(model, hypotheses)
        return test_restrictions(covariance, weights, _as_values(values, len(weights)))
    if values is not None:
        raise Error("values go with a matrix. In text, write them after '=', as in 'a = 1'.")
    items = _read(model, texts)
    terms = [item.term for item in items if item.term]
    whole = TermHypotheses(model) if terms else None
    if whole and len(items) == 1 and terms[0] in whole.columns:  # which may have thousands
        found, _, count = whole.restrictions(terms[0], [])
        return covariance.wald(*found) if found else f_test(math.nan, count, covariance.df)
    rows = np.reshape(
        [row for item in items for row in _equations(item)], (-1, len(model.names) + 1)
    )
    blocks = [_on_all(model, rows[:, :-1]), *(whole.weights(term) for term in terms if whole)]
    weights = np.vstack(blocks)
    if not all(map(len, blocks[1:])):  # a term is wholly aliased
        return f_test(math.nan, len(weights), covariance.df)
    return test_restrictions(
        covariance, weights, np.pad(-rows[:, -1], (0, len(weights) - len(rows)))
    )


def read_combinations(model: FittedModel, given: Any) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Their names, their weights on [intercept, slopes], and their constants."""
    if (texts := _as_texts(given)) is None:
        weights = _as_matrix(model, given)
        own = weights[:, -len(model.names) :]
        return [_written(row, model.names) for row in own], weights, np.zeros(len(weights))
    names, rows, width = list[str](), [], len(model.names) + 1
    for item in _read(model, texts):
        if item.term:
            positions = [j + model.design.intercept for j in model.design.terms[item.term]]
            names += map(model.names.__getitem__, positions)
            rows += [np.eye(1, width, position)[0] for position in positions]
        elif len(item.sides) > 1:
            raise FormulaError(
                f"{item.text[:200]!r} is a hypothesis, which goes to test. To estimate a "
                "difference, write it as 'a - b'."
            )
        else:
            names.append(item.text)
            rows += _equations(item)
    matrix = np.array(rows)
    return names, _on_all(model, matrix[:, :-1]), matrix[:, -1]


def _on_all(model: FittedModel, weights: np.ndarray) -> np.ndarray:
    """From weights on `params`, which may have no intercept."""
    return np.pad(weights, ((0, 0), (int(not model.design.intercept), 0)))


def _as_texts(given: Any) -> Sequence[str] | None:
    texts = [given] if isinstance(given, str) else given
    if not (isinstance(texts, list | tuple) and texts and all(isinstance(t, str) for t in texts)):
        return None
    if sum(map(len, texts)) > MAX_LENGTH:
        raise FormulaError(f"The text is longer than the limit of {MAX_LENGTH:,} characters.")
    return texts


def _as_numbers(given: Any) -> np.ndarray | None:
    try:
        numbers = np.asarray(given)
    except ValueError:  # rows of unequal lengths
        return None
    return numbers.astype(float) if numbers.dtype.kind in "biuf" and numbers.size else None


def _as_matrix(model: FittedModel, given: Any) -> np.ndarray:
    names, matrix = model.shown.names, _as_numbers(given)
    if matrix is None or not matrix.ndim:
        raise Error("Give text such as 'a - b', a list of such, or a matrix of numbers.")
    if list(getattr(given, "columns", names)) != names:
        raise Error("A frame's columns must be the fit's names, in their order.")
    if matrix.ndim > 2 or matrix.shape[-1] != len(names):
        raise Error(
            f"The matrix has shape {matrix.shape}, but needs a column for each of the fit's "
            f"{len(names):,} names."
        )
    matrix = np.atleast_2d(matrix)
    if not (is_valid := matrix.any(axis=1) & np.isfinite(matrix).all(axis=1)).all():
        raise Error(f"Row {is_valid.argmin()} of the matrix must be finite, and not all zeros.")
    is_absorbed = ~np.isin(names, model.names)
    if len(used := np.flatnonzero(is_absorbed & matrix.any(axis=0))):
        raise _absorbed(names[used[0]])
    return _on_all(model, matrix[:, ~is_absorbed])


def _absorbed(name: str) -> Error:
    return Error(f"{name!r} belongs to the absorbed effects, which have no tests or combinations.")


def _as_values(given: Any, count: int) -> np.ndarray:
    values = _as_numbers(0 if given is None else given)
    if values is None or values.size not in (1, count) or not np.isfinite(values).all():
        raise Error(f"values must be a finite number, or one for each of the {count:,} rows.")
    return np.broadcast_to(values.ravel(), count)


def _written(weights: np.ndarray, names: Sequence[str]) -> str:
    pieces = (
        f"{'-' if weight < 0 else '+'} {f'{abs(weight):.15g}*' * (abs(weight) != 1)}{name}"
        for weight, name in zip(weights.tolist(), names, strict=True)
        if weight
    )
    return " ".join(pieces).removeprefix("+ ")


def _equations(item: _Item) -> list[np.ndarray]:
    """For each, the parameters' weights and then a constant, which add up to zero."""
    rows = [left - right for left, right in itertools.pairwise(item.sides)] or item.sides
    if not all(row[:-1].any() and np.isfinite(row).all() for row in rows):
        raise FormulaError(f"{item.text[:200]!r} must involve a parameter, with finite numbers.")
    return rows


def _read(model: FittedModel, texts: Sequence[str]) -> list[_Item]:
    names, items = model.names, []
    known = list(dict.fromkeys([*names, *model.design.terms]))
    for text, arithmetic in _Names(known, model).arithmetic(texts):
        positions = [int(position) for position in re.findall(r"p(\d+)", arithmetic)]
        if (last := max(positions, default=0)) < len(names):
            sides = [_linear(side, len(names), text) for side in re.split("==?", arithmetic)]
            items.append(_Item(text, sides, None))
        elif re.fullmatch(r"\s*p\d+\s*(==?\s*0\.0\s*)?", arithmetic):
            items.append(_Item(text, [], known[last]))
        else:
            first = model.design.predictors[model.design.terms[known[last]][0]]
            raise FormulaError(
                f"{known[last]!r} is a whole term, so it must stand alone, unlike in "
                f"{text[:200]!r}. Its parameters have names such as {first!r}."
            )
    return items


class _Names:
    """Finds names in text. The longest wins, and the spaces in a call are optional."""

    def __init__(self, names: Sequence[str], model: FittedModel) -> None:
        self._names, self._model = names, model
        exact = {each: i for i, name in enumerate(names) for each in (name, f"`{name}`") if name}
        if model.design.intercept:
            exact.setdefault("(Intercept)", 0)
        self._positions = {
            other: i for each, i in exact.items() for other in _respelt(each)
        } | exact
        # A name that reads as a number needs its backticks.
        spellings = [each for each in self._positions if not re.fullmatch(_NUMBER, each)]
        choices = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)"
        self._token = re.compile(rf"({choices})(?![\w.\[:])|({_NUMBER})|[-+*/(),=\s]")

    def arithmetic(self, texts: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Each item as written, and with each name replaced by `p` and its position."""
        for text in texts:
            pieces, start, at = list[str](), 0, 0
            while at < len(text):
                if not (found := self._token.match(text, at)):
                    raise self._unknown(text[at : at + 80])
                name, number = found.groups()
                if name:
                    pieces.append(f" p{self._positions[name]} ")
                elif found[0] == ",":
                    yield text[start:at].strip(), "".join(pieces)
                    pieces, start = [], at + 1
                else:
                    pieces.append(f" {float(number)!r} " if number else found[0].strip() or " ")
                at = found.end()
            yield text[start:].strip(), "".join(pieces)

    def _unknown(self, rest: str) -> Error:
        # An operator within brackets is part of the name.
        word = re.match(r"(?:\([^()]*\)|\[[^][]*\]|[^-+*/,=])*", rest)[0].strip()  # type: ignore[index]
        if word not in self._names and word in (
            *self._model.shown.names,
            *self._model.design.absorbed_factors,
        ):
            return _absorbed(word)
        if word in self._model.design.baselines:
            return FormulaError(
                f"{word!r} is the baseline, so it has no parameter. Write 0 for it."
            )
        near = [name for name in self._names if _crossed(name) == _crossed(word)]
        near += difflib.get_close_matches(word, self._names, 1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        return FormulaError(f"The fit has no parameter named {word!r}, nor such a term.{hint}")


def _crossed(name: str) -> list[str]:
    """The parts of an interaction, whatever their order and spacing."""
    return sorted(name.replace(" ", "").split(":"))


def _respelt(name: str) -> list[str]:
    """As a call may have been typed: with no spaces, or with single quotes."""
    squeezed = re.sub(r"\(.*\)", lambda call: call[0].replace(" ", ""), name)
    return [squeezed, squeezed.replace('"', "'"), name.replace('"', "'")]


def _linear(side: str, count: int, text: str) -> np.ndarray:
    unreadable = FormulaError(
        f"{text[:200]!r} is not a linear hypothesis or combination. Write sums of parameters "
        "times numbers, such as 'a + 2*b'."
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
