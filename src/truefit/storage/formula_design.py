"""The record of a formula's design. The formula is kept as text and parsed again, so it can run
no code."""

from collections.abc import Callable, Mapping
from typing import Any, get_args

from truefit.base.errors import FormulaError
from truefit.formula.compiled import CompiledFormula, Roles
from truefit.formula.dates import NANOSECONDS
from truefit.formula.design import FormulaDesign
from truefit.formula.layout import Layout
from truefit.formula.series.ordering import Ordering
from truefit.formula.series.periods import PERIOD, Period
from truefit.formula.transforms.protocol import State
from truefit.storage.effects import effects_record, read_absorbed_categories, read_effects
from truefit.storage.fields import DamageError, Fields
from truefit.storage.instruments import read_stage, stage_record
from truefit.tables.columns.notation import Notation
from truefit.tables.table import Kind


def formula_design_record(design: FormulaDesign) -> dict[str, Any]:
    layout, states, date_unit, notes = design.parts
    compiled = layout.compiled
    return {
        "formula": compiled.source,
        "dot": compiled.dot,
        "kinds": dict(compiled.kinds),
        "weights": compiled.roles.weights,
        "frequencies": compiled.roles.frequencies,
        "cluster": compiled.roles.cluster,
        "subset": compiled.roles.subset,
        "ordering": compiled.roles.ordering and compiled.roles.ordering._asdict(),
        "stage": stage_record(compiled.roles.stage),
        "width": layout.width,
        "levels": {x.node.text: tuple(layout.levels[v]) for v, x in compiled.categories.items()},
        "transforms": {text: state.to_json() for text, state in states.items()},
        "date_unit": date_unit,
        "notations": {name: _notation_record(x) for name, x in compiled.notations.items()},
        "notes": notes,
        "absorbed_categories": layout.absorbed,
        "effects": design.effects and effects_record(design.effects, layout),
    }


def read_formula_design(fields: Fields) -> FormulaDesign:
    compiled, levels = _read_formula(fields), fields.part("levels")
    states = {
        text: _read_state(fields.part("transforms"), text, each.transform.restore)
        for text, each in compiled.transforms.items()
    }
    if compiled.roles.ordering and compiled.roles.ordering.times:
        states[PERIOD] = _read_state(fields.part("transforms"), PERIOD, Period.restore)
    own = {v: _levels(levels, x.node.text) for v, x in compiled.categories.items()}
    layout = Layout(
        compiled.given(states), own, absorbed=read_absorbed_categories(fields, compiled)
    )
    fields.require("width", layout.width == fields.count("width"))
    effects = read_effects(fields.part("effects"), layout) if layout.factors else None
    return FormulaDesign(
        layout, states, fields.choice("date_unit", NANOSECONDS), fields.texts("notes"), effects
    )


def _read_formula(fields: Fields) -> CompiledFormula:
    saved_kinds, saved_notations = fields.part("kinds"), fields.part("notations")
    kinds = {name: saved_kinds.choice(name, get_args(Kind)) for name in saved_kinds}
    notations = {name: _read_notation(saved_notations.part(name)) for name in saved_notations}
    roles = Roles(
        weights=fields.value("weights", str, None),
        frequencies=fields.value("frequencies", str, None),
        cluster=fields.texts("cluster"),
        subset=fields.value("subset", str, None),
        ordering=_read_ordering(fields.part("ordering")) if fields.has("ordering") else None,
        stage=read_stage(fields),
    )
    try:
        roles.check(kinds)
        return CompiledFormula(fields.text("formula"), fields.texts("dot"), kinds, roles, notations)
    except FormulaError as error:
        raise DamageError(f"its formula cannot be read. {error}") from None


def _read_ordering(fields: Fields) -> Ordering:
    time, unit = (fields.value(key, str, None) for key in ("time", "unit"))
    return Ordering(time, unit, fields.flag("allows_repeats"))


def _levels(fields: Fields, key: str) -> tuple[str, ...]:
    levels = fields.labels(key)
    fields.require(key, 0 < len(levels) == len(set(levels)))
    return levels


def _read_state(fields: Fields, key: str, restore: Callable[[Mapping[str, Any]], State]) -> State:
    """A transform writes out its own keys, so that a new one needs no change here."""
    try:
        return restore(fields.value(key, dict))
    except ValueError:
        raise fields.damaged(key) from None


def _notation_record(notation: Notation) -> dict[str, Any]:
    """Only what is not as usual, since there is one for each column."""
    record = {
        "levels": notation.levels,
        "affixes": notation.affixes,
        "decimal": notation.decimal,
        "has_ambiguous_points": notation.doubts_points,
        "thousands_sign": notation.thousands_sign,
        "symbols": notation.symbols,
        "date_format": notation.date_format,
        "other_date_formats": notation.other_formats,
        "has_mixed_dates": notation.has_mixed_dates,
        "is_inferred": notation.is_inferred,
        "years": notation.years,
        "labels": tuple(label for label, _ in notation.codes),
        "codes": tuple(code for _, code in notation.codes),
        "is_empty": notation.is_empty,
        "is_verbatim": notation.is_verbatim,
        "is_index": notation.is_index,
    }
    missing = {} if notation.missing is None else {"missing": notation.missing}
    return missing | {key: value for key, value in record.items() if value}


def _read_notation(fields: Fields) -> Notation:
    def labels(key: str) -> tuple[str, ...]:
        return fields.labels(key) if fields.has(key) else ()

    def flag(key: str) -> bool:
        return fields.has(key) and fields.flag(key)

    def choice(key: str, *allowed: str) -> Any:
        return fields.choice(key, allowed) if fields.has(key) else None

    years = None
    if fields.has("years"):
        years = tuple(fields.integers("years", 1, 9999).tolist())
        fields.require("years", len(years) == 2)
    fields.require("codes", len(labels("codes")) == len(labels("labels")))
    return Notation(
        missing=labels("missing") if fields.has("missing") else None,
        levels=labels("levels"),
        affixes=labels("affixes"),
        decimal=choice("decimal", ".", ","),
        doubts_points=flag("has_ambiguous_points"),
        thousands_sign=choice("thousands_sign", "hundreds", "points"),
        symbols=labels("symbols"),
        date_format=fields.value("date_format", str, None),
        other_formats=labels("other_date_formats"),
        has_mixed_dates=flag("has_mixed_dates"),
        is_inferred=flag("is_inferred"),
        years=years,
        codes=tuple(zip(labels("labels"), labels("codes"), strict=True)),
        is_empty=flag("is_empty"),
        is_verbatim=flag("is_verbatim"),
        is_index=flag("is_index"),
    )
