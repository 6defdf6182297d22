"""Saved models: versioned JSON that holds a fit's moments and no rows. See docs/model-files.md."""

import base64
import hashlib
import json
import math
import os
from dataclasses import fields
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from truefit.base.errors import DataError, Error
from truefit.base.rows import Dropped
from truefit.base.writing import replacing
from truefit.inference.fitted import FittedModel
from truefit.inference.meat import Meat
from truefit.kernels.triangle import SLACK
from truefit.model.combination import Combinations, Line
from truefit.model.design import Design
from truefit.model.solution import NullSpace, Solution, Sums
from truefit.moments import MAX_COLUMNS, Moments
from truefit.moments.factor import Factor
from truefit.moments.factorising import factorise, factorise_without
from truefit.result import Fit
from truefit.sources.arrays import ArrayDesign

FORMAT = 1
MAX_BYTES = 1 << 30
_KIND = "truefit model"
_OTHER_ALIASES = "its aliased columns do not match its moments"


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    solution, meat, factor = fit.solution, fit.meat, fit.solution.factor
    model = {
        # For people and other programs to read. Loading takes the precise values from `line`.
        "names": fit.names,
        "params": [None if math.isnan(value) else value for value in fit.params.tolist()],
        "formula": fit.formula,
        "design": fit.design.to_json(),
        "dropped": {"total": fit.dropped.total, "by_variable": dict(fit.dropped.by_variable)},
        "solver": solution.solver,
        "line": _record(solution.line),
        "sums": {name: _plain(value) for name, value in solution.sums._asdict().items()},
        "ridge": solution.ridge,
        "rank": solution.rank,
        "df_model": solution.df_model,
        "aliased": solution.aliased,
        "if_aliased": solution.if_aliased,
        "error": _plain(solution.error),
        "without_inference": solution.without_inference,
        "converged": bool(solution.converged),
        **{name: _plain(getattr(solution, name)) for name in ("history", "path", "step_losses")},
        "summary": factor and _moments_record(factor, solution.target),
        "meat": meat and _meat_record(meat),
    }
    if solution.notes:
        model["notes"] = solution.notes
    if solution.null_space:
        model["null_space"] = _null_space_record(solution.null_space)
    document = {"kind": _KIND, "format": FORMAT, "model": model, "sha256": _checksum(model)}
    content = json.dumps(document, indent=1, allow_nan=False).encode()
    if len(content) > MAX_BYTES:
        raise Error(
            f"The model needs {len(content):,} bytes, and a model file may have {MAX_BYTES:,}."
        )
    with replacing(path) as file:
        file.write(content)


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a model that `Fit.save` wrote. Nothing in the file is run."""
    name = repr(os.fspath(path))
    with Path(path).expanduser().open("rb") as file:
        too_large = os.fstat(file.fileno()).st_size > MAX_BYTES
        content = b"" if too_large else file.read(1 << 20)
        is_json = content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
        if is_json:  # or it is some other file, which may be endless
            content += b"".join(islice(iter(partial(file.read, 1 << 20), b""), MAX_BYTES >> 20))
    if too_large:
        raise DataError(f"{name} is larger than the limit of {MAX_BYTES:,} bytes for a model file.")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        raise DataError(
            f"{name} is not a truefit model file, or is damaged: it is not whole JSON."
        ) from None
    if not isinstance(document, dict) or document.get("kind") != _KIND:
        raise DataError(f"{name} is not a truefit model file.")
    version = document.get("format")
    if type(version) is int and version > FORMAT:
        raise DataError(
            f"{name} has format {version}, from a newer truefit. This one reads up to "
            f"format {FORMAT}: upgrade truefit to open it."
        )
    try:
        _require(version == FORMAT, "its format is unknown")
        _require(document["sha256"] == _checksum(document["model"]), "its checksum does not match")
        return _read(document["model"])
    except KeyError as error:
        raise DataError(f"{name} is damaged: it has no {error}.") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise DataError(f"{name} is damaged: {str(error).rstrip('.')}.") from None


def _checksum(model: Any) -> str:
    return hashlib.sha256(json.dumps(model).encode()).hexdigest()


def _plain(value: Any) -> Any:
    """Float arrays become base64, which is exact and compact. A lone NaN becomes text."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return {
            "shape": value.shape,
            "float64": base64.b64encode(value.astype("<f8").tobytes()).decode(),
        }
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value


def _record(part: Any) -> dict[str, Any]:
    return {field.name: _plain(getattr(part, field.name)) for field in fields(part)}


def _meat_record(meat: Meat) -> dict[str, Any]:
    record = {
        name: getattr(meat, name) for name in ("kind", "matrix", "clusters", "unknown", "axes")
    }
    record["swings"] = meat.dfbetas
    if meat.shifts is not None:
        record["shifts"] = meat.shifts
    return {name: _plain(value) for name, value in record.items()}


def _null_space_record(null_space: NullSpace) -> dict[str, Any]:
    record = {
        name: getattr(null_space.combinations, name) for name in ("matrix", "exponents", "shifts")
    }
    return {name: _plain(value) for name, value in record.items()} | {
        "tolerances": _plain(null_space.tolerances)
    }


def _moments_record(factor: Factor, target: int) -> dict[str, Any]:
    """Without any other responses that shared the moments."""
    columns = np.r_[: 1 + factor.moments.predictors, target]
    own = factor.moments.rearranged(columns, factor.moments.predictors)
    arrays = {"gram": own.gram[:, :-SLACK], "penalties": factor.penalties[columns]}
    return _record(own) | {name: _plain(array) for name, array in arrays.items()}


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _of_type(value: Any, *kinds: type | None) -> Any:
    _require(
        type(value) in kinds or value is None and None in kinds, f"{value!r:.40} is out of place"
    )
    return value


def _floats(record: Any, *shape: int) -> np.ndarray:
    """An array of a given shape, in which -1 allows any length. Kernels rely on this check."""
    found = [_of_type(length, int) for length in record["shape"]]
    fits = len(found) == len(shape) and all(
        a == b or b < 0 <= a for a, b in zip(found, shape, strict=True)
    )
    _require(fits, "an array has the wrong shape")
    return (
        np.frombuffer(base64.b64decode(record["float64"], validate=True), "<f8")
        .astype(float)
        .reshape(found)
    )


def _exponents(values: Any, width: int) -> np.ndarray:
    _require(
        len(values) == width and all(abs(_of_type(each, int)) <= 1022 for each in values),
        "a scale is wrong",
    )
    return np.array(values, np.int64)


def _read(model: dict[str, Any]) -> Fit:
    design = _read_design(model)
    width, line, sums = len(design.predictors) + 2, model["line"], model["sums"]
    solution = Solution(
        _of_type(model["solver"], str),
        Line(
            _floats(line["coefficients"], 2, width),
            _exponents(line["exponents"], width),
            _floats(line["shifts"], width),
            _of_type(line["cancels"], bool),
            _of_type(line["is_close"], bool),
        ),
        Sums._make(
            float(sums[name]) if kind is float else _of_type(sums[name], int)
            for name, kind in Sums.__annotations__.items()
        ),
        float(model["ridge"]),
        target=width - 1,
        rank=_of_type(model["rank"], int, None),
        df_model=_of_type(model["df_model"], int, float, None),
        aliased=tuple(_of_type(position, int) for position in model["aliased"]),
        if_aliased=_of_type(model["if_aliased"], str),
        error=float(model["error"]),
        without_inference=_of_type(model["without_inference"], str, None),
        converged=_of_type(model["converged"], bool),
        history=_floats(model["history"], -1),
        path=model["path"] and _floats(model["path"], -1, -1),
        step_losses=model["step_losses"] and _floats(model["step_losses"], -1),
        null_space=_read_null_space(model.get("null_space"), width - 1),
        notes=tuple(_of_type(note, str) for note in _of_type(model.get("notes", []), list)),
    )
    _require(solution.sums.nobs > 0 and solution.sums.weight > 0, "it has no observations")
    aliased, meat = sorted(set(solution.aliased) & set(range(width - 2))), None
    if model["summary"] is not None:
        moments = _read_moments(model["summary"], width)
        penalties = _floats(model["summary"]["penalties"], width)
        solution.factor = factorise(moments, design.intercept, None, penalties)
        saved = np.array(solution.aliased, np.int64) + 1
        if not np.array_equal(solution.factor.aliased, saved):
            # Where several choices serve, the last bits decide, and those vary between machines.
            _require(((saved > 0) & (saved < width - 1)).all(), _OTHER_ALIASES)
            solution.factor = factor = factorise_without(
                moments, design.intercept, saved, penalties
            )
            _require(
                (factor.relation_residuals <= 100 * factor.relation_tolerances).all(),
                _OTHER_ALIASES,
            )
        aliased = (solution.factor.aliased - 1).tolist()
        if record := model["meat"]:
            rank, clusters = (
                len(solution.factor.kept),
                tuple(_of_type(n, int) for n in record["clusters"]),
            )
            shifts = record.get("shifts") and _floats(record["shifts"], rank)
            matrix, unknown = (
                _floats(record["matrix"], *([] if shifts is None else [2]), rank, rank),
                _floats(record["unknown"], -1, rank),
            )
            meat = Meat(
                _of_type(record["kind"], str),
                matrix,
                clusters,
                unknown,
                record["axes"] and _floats(record["axes"], rank, rank),
                record.get("swings") and _floats(record["swings"], 2, -1, width - 1),
                shifts,
            )
    _require(sorted(solution.aliased) == aliased, _OTHER_ALIASES)
    _require(solution.factor or solution.without_inference, "it has no moments")
    causes = {name: _of_type(count, int) for name, count in model["dropped"]["by_variable"].items()}
    return Fit(
        FittedModel(
            design, solution, meat, Dropped(_of_type(model["dropped"]["total"], int), causes)
        )
    )


def _read_null_space(record: Any, width: int) -> NullSpace | None:
    if record is None:
        return None
    tolerances = _floats(record["tolerances"], -1)
    combinations = Combinations(
        _floats(record["matrix"], 2, len(tolerances), width),
        _exponents(record["exponents"], width),
        _floats(record["shifts"], width),
    )
    return NullSpace(combinations, tolerances)


def _read_design(model: dict[str, Any]) -> Design:
    record = model["design"]
    if model["formula"] is not None:
        from truefit.formula import FormulaDesign

        return FormulaDesign.from_json(record)
    return ArrayDesign(
        _of_type(record["intercept"], bool),
        tuple(_of_type(name, str) for name in record["predictors"]),
        _of_type(record["response"], str),
        _of_type(record["is_named"], bool),
        {name: np.dtype(_of_type(unit, str)).name for name, unit in record["time_units"].items()},
        tuple(_of_type(name, str) for name in record["needs"]),
    )


def _read_moments(record: dict[str, Any], width: int) -> Moments:
    _require(width - 2 <= MAX_COLUMNS, "its moments are too wide")
    gram = _floats(record["gram"], 3, width * (width + 1) // 2)
    _require(np.isfinite(gram).all() and gram[0, 0] > 0, "its moments are not a set of sums")
    return Moments(
        width - 2,
        np.pad(gram, ((0, 0), (0, SLACK))),
        _exponents(record["exponents"], width),
        _floats(record["shifts"], width),
        int(_exponents([record["weight_exponent"]], 1)[0]),
        _of_type(record["nobs"], int),
        float(record["log_weights"]),
        _floats(record["noise"], width),
        _of_type(record["is_exact"], bool),
        _floats(record["roundings"], width),
    )
