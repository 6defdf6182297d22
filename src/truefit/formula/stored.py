"""A design as plain JSON. The formula is kept as text and parsed again, so it can run no code."""

from collections.abc import Callable, Sequence
from typing import Any, get_args

from truefit.base.errors import Error, FormulaError
from truefit.formula.compiled import CompiledFormula, Roles
from truefit.formula.dates import NANOSECONDS
from truefit.formula.layout import Layout
from truefit.formula.transforms.protocol import States
from truefit.tables.columns.notation import PLAIN, Notation
from truefit.tables.table import Kind

Check = Callable[[Any], bool]


def write(
    layout: Layout,
    states: States,
    date_unit: str,
    notes: Sequence[str],
) -> dict[str, Any]:
    model = layout.compiled
    return {
        "formula": model.source,
        "dot": list(model.dot),
        "kinds": dict(model.kinds),
        "weights": model.roles.weights,
        "frequencies": model.roles.frequencies,
        "cluster": list(model.roles.cluster),
        "levels": {x.node.text: list(layout.levels[v]) for v, x in model.categories.items()},
        "transforms": {text: state.to_json() for text, state in states.items()},
        "date_unit": date_unit,
        "predictors": list(layout.names),  # redundant, so that damage to the rest shows
        "notes": list(notes),
        "notations": {name: _notation_record(x) for name, x in model.notations.items()},
    }


def read(record: Any) -> tuple[Layout, States, str, tuple[str, ...]]:
    _require(isinstance(record, dict), "design")
    for field, check in _FIELDS.items():
        _require(field in record and check(record[field]), field)
    roles = Roles(record["weights"], record["frequencies"], tuple(record["cluster"]))
    try:
        roles.check(record["kinds"])
        model = CompiledFormula(
            record["formula"], record["dot"], record["kinds"], roles, _notations(record)
        )
    except FormulaError as error:
        raise Error(f"The saved model's formula is damaged. {error}") from None

    texts = {v: category.node.text for v, category in model.categories.items()}
    _require(record["levels"].keys() == set(texts.values()), "levels")
    layout = Layout(model, {v: tuple(record["levels"][text]) for v, text in texts.items()})
    # The width comes first, since crossed levels could make far more names than the file holds.
    predictors = tuple(record["predictors"])
    _require(layout.width == len(predictors) and layout.names == predictors, "predictors")

    _require(record["transforms"].keys() == model.transforms.keys(), "transforms")
    try:
        saved = record["transforms"].items()
        states = {text: model.transforms[text].transform.restore(own) for text, own in saved}
    except ValueError:
        _require(False, "transforms")
    return (
        layout,
        states,
        record["date_unit"],
        tuple(record["notes"]),
    )


def _notation_record(notation: Notation) -> dict[str, Any]:
    return {
        field: list(value) if isinstance(value, tuple) else value
        for field, value, usual in zip(Notation._fields, notation, PLAIN, strict=True)
        if value != usual
    }


def _notations(record: dict[str, Any]) -> dict[str, Notation]:
    if "notations" not in record:  # release 0.1.0 kept only whether any column had decimal commas
        _require(isinstance(record.get("had_decimal_commas"), bool), "notations")
        numbers = [name for name, kind in record["kinds"].items() if kind == "number"]
        return dict.fromkeys(
            numbers if record["had_decimal_commas"] else (), Notation(decimal=",", is_inferred=True)
        )
    _require(_dict_of(_is_notation)(record["notations"]), "notations")
    return {name: _notation(own) for name, own in record["notations"].items()}


def _notation(record: dict[str, Any]) -> Notation:
    fields: dict[str, Any] = {k: tuple(x) if isinstance(x, list) else x for k, x in record.items()}
    return Notation(**fields)


def _require(holds: bool, field: str) -> None:
    if not holds:
        raise Error(f"The saved model is damaged: its {field!r} is missing or wrong.")


def _is_text(value: Any) -> bool:
    # JSON can spell half of a surrogate pair, which no table can hold.
    return isinstance(value, str) and value.encode(errors="replace").decode() == value


def _list_of(check: Check) -> Check:
    return lambda value: isinstance(value, list) and all(map(check, value))


def _are_texts(value: Any) -> bool:
    """Checked as one string, since there may be millions."""
    return isinstance(value, list) and set(map(type, value)) <= {str} and _is_text("".join(value))


def _dict_of(check: Check) -> Check:
    return lambda value: (
        isinstance(value, dict) and all(_is_text(k) and check(v) for k, v in value.items())
    )


def _are_levels(value: Any) -> bool:
    return _are_texts(value) and 0 < len(value) == len(set(value))


def _is_year(value: Any) -> bool:
    return type(value) is int and 0 < value < 10_000


def _is_notation(value: Any) -> bool:
    return isinstance(value, dict) and all(
        field in _NOTATION_FIELDS and _NOTATION_FIELDS[field](x) for field, x in value.items()
    )


_FIELDS: dict[str, Check] = {
    "formula": _is_text,
    "dot": _are_texts,
    "kinds": _dict_of(lambda value: value in get_args(Kind)),
    "weights": lambda value: value is None or _is_text(value),
    "frequencies": lambda value: value is None or _is_text(value),
    "cluster": _are_texts,
    "levels": _dict_of(_are_levels),
    "transforms": lambda value: isinstance(value, dict),
    "date_unit": lambda value: _is_text(value) and value in NANOSECONDS,
    "predictors": _are_texts,
    "notes": _are_texts,
}
_NOTATION_FIELDS: dict[str, Check] = {
    "missing": _are_texts,
    "levels": _are_texts,
    "rival_formats": _are_texts,
    "is_inferred": lambda value: value is True,
    "decimal": lambda value: value in (".", ","),
    "doubts_points": lambda value: value is True,
    "symbols": _are_texts,
    "date_format": _is_text,
    "years": lambda value: _list_of(_is_year)(value) and len(value) == 2,
    "is_empty": lambda value: value is True,
    "is_verbatim": lambda value: value is True,
    "is_index": lambda value: value is True,
}
