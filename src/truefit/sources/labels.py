"""What counts as the same label, for levels and for clusters, however they are stored."""

import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from truefit.base.errors import DataError
from truefit.sources.objects import is_missing

PADDING = " \t\n\r\0\u00a0\u2007\u202f\u3000\u200b\ufeff"
# 6.0 is 6, but other zeros may tell codes apart: 011 from 11, or 1.10 from 1.1.
WHOLE_WITH_POINT = r"^(?:-?(0)|(-?[1-9][0-9]*))\.0*$"
_whole_with_point = re.compile(WHOLE_WITH_POINT).match
_whole_with_point_in = re.compile(r"\.0*\n").search


def tidy(text: str) -> str:
    """Stripped, and with accents composed, so that text that looks the same is the same."""
    return unicodedata.normalize("NFC", text.strip(PADDING))


def key_of(text: str) -> str:
    """Two labels are the same if their keys are equal."""
    text = tidy(text)
    return whole[1] or whole[2] if (whole := _whole_with_point(text)) else text


def are_keys(texts: Sequence[str]) -> bool:
    """A quick test that each label is its own key. It may wrongly say no."""
    lines = "\n" + "\n".join(texts) + "\n"
    marks = [mark for mark in PADDING if mark in lines]
    if any(f"\n{mark}" in lines or f"{mark}\n" in lines for mark in marks):
        return False
    return unicodedata.is_normalized("NFC", lines) and not _whole_with_point_in(lines)


def encode(labels: np.ndarray) -> tuple[Sequence[Any], np.ndarray]:
    """The keys of a column of labels, and each row's position among them."""
    keys: Any
    if labels.dtype.kind in "OUST":
        try:
            distinct, codes = _by_first_appearance(labels.tolist())
        except TypeError:
            raise DataError(
                "Cluster labels must be single values, such as numbers or text."
            ) from None
        if (keys := _keys(distinct)) is not distinct:
            keys, merged = _by_first_appearance(keys)
            codes = merged[codes]
        is_lacking = codes == (keys.index("") if "" in keys else -1)
    else:
        keys, codes = np.unique(labels, return_inverse=True)
        is_lacking = labels != labels
    if is_lacking.any():
        raise DataError(f"The cluster label at row {is_lacking.argmax()} is missing.")
    return keys, codes


def _keys(labels: list[Any]) -> list[Any]:
    """A missing label has the empty key."""
    types = set(map(type, labels))
    if not any(issubclass(each, str) for each in types):
        return ["" if is_missing(label) else label for label in labels]
    if types == {str} and are_keys(labels):
        return labels
    return ["" if is_missing(label) else key_of(str(label)) for label in labels]


def _by_first_appearance(values: list[Any]) -> tuple[list[Any], np.ndarray]:
    seen = dict(zip(dict.fromkeys(values), itertools.count()))
    return list(seen), np.fromiter(map(seen.__getitem__, values), np.int64, len(values))
