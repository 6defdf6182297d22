"""The model file: a fit's record as JSON, with a checksum."""

import hashlib
import json
import math
import os
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from truefit.base.errors import DataError, Error
from truefit.base.writing import replacing
from truefit.inference.fitted import FittedModel
from truefit.model.design import Design
from truefit.model.solution import Solution
from truefit.moments.factor import Factor
from truefit.storage import format_1
from truefit.storage.fields import DamageError, Fields, as_json
from truefit.storage.moments import refactorise, response_record
from truefit.storage.schema import FORMAT, model_record, read_model

MAX_BYTES = 1 << 30
_CHUNK = 1 << 20
_KIND = "truefit model"
_UPGRADES = {1: format_1.upgrade_model}  # each to the next format


def write_file(model: FittedModel, path: str | os.PathLike[str]) -> None:
    record = as_json(
        {
            # For people and other programs to read. The precise values are in `line`.
            "names": model.shown.names,
            "params": [
                None if math.isnan(value) else value for value in model.shown.params.tolist()
            ],
            **model_record(model, response_record),
        }
    )
    document = {"kind": _KIND, "format": FORMAT, "model": record, "sha256": _checksum(record)}
    content = json.dumps(document, indent=1, allow_nan=False).encode()
    if len(content) > MAX_BYTES:
        raise Error(
            f"The model needs {len(content):,} bytes, and a model file may have {MAX_BYTES:,}."
        )
    with replacing(path) as file:
        file.write(content)


def read_file(path: str | os.PathLike[str]) -> FittedModel:
    name, document = repr(os.fspath(path)), _read_json(path)
    if not isinstance(document, dict) or document.get("kind") != _KIND:
        raise DataError(f"{name} is not a truefit model file.")
    version = document.get("format")
    if type(version) is int and version > FORMAT:
        raise DataError(
            f"{name} has format {version}, from a newer truefit. This one reads up to "
            f"format {FORMAT}: upgrade truefit to open it."
        )
    try:
        return _read_model(Fields(_current_record(document)))
    except (DamageError, Error) as error:
        raise DataError(f"{name} is damaged: {str(error).rstrip('.')}.") from None


def _read_json(path: str | os.PathLike[str]) -> Any:
    name = repr(os.fspath(path))
    with Path(path).expanduser().open("rb") as file:
        if os.fstat(file.fileno()).st_size > MAX_BYTES:
            raise DataError(
                f"{name} is larger than the limit of {MAX_BYTES:,} bytes for a model file."
            )
        content = file.read(_CHUNK)
        # Any other file may be endless.
        if content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
            content += b"".join(islice(iter(partial(file.read, _CHUNK), b""), MAX_BYTES // _CHUNK))
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        raise DataError(
            f"{name} is not a truefit model file, or is damaged: it is not whole JSON."
        ) from None


def _current_record(document: dict[str, Any]) -> Any:
    record: Any = document.get("model")
    version = document.get("format")
    if type(version) is not int or version < 1:
        raise DamageError("its format is unknown")
    try:
        if document.get("sha256") != _checksum(record):
            raise DamageError("its checksum does not match")
        for each in range(version, FORMAT):
            record = _UPGRADES[each](record)
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
        raise DamageError(f"it does not follow format {version}") from None
    return record


def _read_model(fields: Fields) -> FittedModel:
    def read_factor(moments: Fields, design: Design, solution: Solution) -> tuple[Factor, int]:
        predictors = len(design.predictors)
        return refactorise(moments, predictors, design.intercept, solution.aliased), predictors + 1

    model = read_model(fields, read_factor)
    # The names are worked out again, so they show that each coefficient has found its column.
    fields.require("names", model.shown.names == list(fields.texts("names")))
    fields.require(
        "line", len(model.params) or model.solution.absorbed
    )  # which raises if one is out of range
    return model


def _checksum(record: Any) -> str:
    return hashlib.sha256(json.dumps(record).encode()).hexdigest()
