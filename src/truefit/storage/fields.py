"""Checked reading of a record's values."""

import base64
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

_MAX_EXPONENT = 1022


class DamageError(Exception):
    """Its message ends the sentence "The file is damaged: ..."."""


class Fields:
    """A record that may have been edited. Kernels rely on these checks, as they make none."""

    def __init__(self, record: Any, name: str = "model") -> None:
        self._record, self._name = record, name
        if not isinstance(record, dict):
            raise DamageError(f"its {name!r} is missing or wrong")

    def __iter__(self) -> Iterator[str]:
        return iter(self._record)

    def has(self, key: str) -> bool:
        """A key that is absent is the same as one that is null."""
        return self._record.get(key) is not None

    def require(self, key: str, holds: Any) -> None:
        if not holds:
            raise self.damaged(key)

    def damaged(self, key: str) -> DamageError:
        return DamageError(f"its {f'{self._name}.{key}'!r:.80} is missing or wrong")

    def part(self, key: str) -> "Fields":
        return Fields(self._record.get(key), f"{self._name}.{key}")

    def value(self, key: str, *types: type | None) -> Any:
        value = self._record.get(key)
        self.require(key, (None if value is None else type(value)) in types)
        return value

    def flag(self, key: str) -> bool:
        return self.value(key, bool)

    def text(self, key: str) -> str:
        return self.value(key, str)

    def choice(self, key: str, choices: Collection[str]) -> Any:
        self.require(key, self.text(key) in choices)
        return self.text(key)

    def count(self, key: str) -> int:
        self.require(key, self.value(key, int) >= 0)
        return self._record[key]

    def number(self, key: str) -> float:
        value = self._record.get(key)
        is_number = isinstance(value, float) or (type(value) is int and abs(value) < 2**1023)
        self.require(key, is_number or value in ("nan", "inf", "-inf"))
        return float(self._record[key])

    def exponent(self, key: str) -> int:
        self.require(key, abs(self.value(key, int)) <= 2 * _MAX_EXPONENT)
        return self._record[key]

    def sequence(self, key: str, *types: type) -> tuple[Any, ...]:
        values = self.value(key, list, tuple)
        self.require(key, all(issubclass(each, types) for each in set(map(type, values))))
        return tuple(values)

    def texts(self, key: str) -> tuple[str, ...]:
        return self.sequence(key, str)

    def labels(self, key: str) -> tuple[str, ...]:
        """JSON can spell half of a surrogate pair, which no table can hold."""
        labels = self.texts(key)
        joined = "".join(labels)
        self.require(key, joined.encode(errors="replace").decode() == joined)
        return labels

    def integers(self, key: str, least: int, most: int) -> np.ndarray:
        values = self._record.get(key)
        if not isinstance(values, np.ndarray):
            values = np.array(self.sequence(key, int), object)
        self.require(key, not len(values) or least <= values.min() <= values.max() <= most)
        return _for_kernels(values, np.int64)

    def exponents(self, key: str, width: int) -> np.ndarray:
        values = self.integers(key, -_MAX_EXPONENT, _MAX_EXPONENT)
        self.require(key, len(values) == width)
        return values

    def floats(self, key: str, *shape: int) -> np.ndarray:
        """An array of the given shape, in which -1 allows any length."""
        array = self._record.get(key)
        if not isinstance(array, np.ndarray):
            array = self.part(key)._decoded()
        self.require(key, array.ndim == len(shape))
        self.require(key, all(b in (a, -1) for a, b in zip(array.shape, shape, strict=True)))
        return _for_kernels(array, np.float64)

    def optional_floats(self, key: str, *shape: int) -> np.ndarray | None:
        return self.floats(key, *shape) if self.has(key) else None

    def _decoded(self) -> np.ndarray:
        try:
            content = base64.b64decode(self.text("float64"), validate=True)
            return np.frombuffer(content, "<f8").astype(float).reshape(self.sequence("shape", int))
        except (ValueError, TypeError):
            raise DamageError(f"its {self._name!r} is not an array") from None


def _for_kernels(array: np.ndarray, dtype: type) -> np.ndarray:
    """They would compile afresh for an array that is read-only, as one mapped from disk is."""
    return np.array(array, dtype, copy=None if array.flags.writeable else True)


def as_json(value: Any) -> Any:
    """Float arrays become base64, which is exact and compact. NaN and infinity become text."""
    if isinstance(value, dict):
        return {key: as_json(each) for key, each in value.items()}
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        content = value.astype("<f8", copy=False).tobytes()
        return {"shape": value.shape, "float64": base64.b64encode(content).decode()}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return repr(value) if isinstance(value, float) and not np.isfinite(value) else value
