"""The records of absorbed effects: a design's by level, and a solution's totals."""

from typing import Any

import numpy as np

from truefit.formula.compiled import CompiledFormula
from truefit.formula.effects import FittedEffects
from truefit.formula.factors import AbsorbedFactor, standing_alone
from truefit.formula.groups import FactorLevels, Labels
from truefit.formula.layout import Layout
from truefit.model.effects import ColumnEffects, Links
from truefit.storage.fields import Fields


def effects_record(effects: FittedEffects, layout: Layout) -> dict[str, Any]:
    factors, values = {}, effects.of_columns.by_column(effects.of_columns.columns)
    for k, (factor, levels) in enumerate(zip(layout.factors, effects.levels, strict=True)):
        components = effects.components[k - 1] if k else (None, None)
        labels = levels.labels if factor.variable is None else ()
        factors[str(k)] = {
            "name": factor.name,
            "labels": {str(v): _labels_record(own) for v, own in enumerate(labels)},
            "crossed": None if levels.crossed is None else levels.crossed.astype(float),
            "singletons": np.flatnonzero(~effects.is_kept[k]),
            "values": values[k],
            "components_of_first": None if k == 0 else np.asarray(components[0], float),
            "components": None if k == 0 else np.asarray(components[1], float),
            "links": effects.links and effects.links.values[k],
        }
    return {
        "columns": tuple(effects.of_columns.columns),
        "factors": factors,
        "link_tolerance": effects.links and float(effects.links.tolerance),
    }


def read_effects(fields: Fields, layout: Layout) -> FittedEffects:
    columns, factors = fields.texts("columns"), layout.factors
    fields.require("columns", {*layout.names, layout.compiled.response} <= set(columns))
    parts = [fields.part("factors").part(str(k)) for k in range(len(factors))]
    levels = [_read_levels(*pair, layout) for pair in zip(parts, factors, strict=True)]
    sized = [(part, own.size) for part, own in zip(parts, levels, strict=True)]
    is_kept = [np.ones(size, bool) for _, size in sized]
    for own, (part, size) in zip(is_kept, sized, strict=True):
        own[part.integers("singletons", 0, size - 1)] = False
    values = [part.floats("values", len(columns), -1, size) for part, size in sized]
    fields.require("factors", {each.shape[1] for each in values} in ({1}, {2}))
    components = [
        (
            _codes(part, "components_of_first", size, sized[0][1]),
            _codes(part, "components", size, size),
        )
        for part, size in sized[1:]
    ]
    links = None
    if fields.has("link_tolerance"):
        links = Links(
            [x.floats("links", size) for x, size in sized], fields.number("link_tolerance")
        )
    of_columns = ColumnEffects.from_columns(columns, values)
    return FittedEffects(levels, is_kept, of_columns, components, links)


def _labels_record(labels: Labels) -> dict[str, Any]:
    return {"integers": labels} if isinstance(labels, np.ndarray) else {"texts": tuple(labels)}


def _read_labels(fields: Fields) -> Labels:
    if fields.has("integers"):
        integers = fields.integers("integers", -(2**63), 2**63 - 1)
        fields.require("integers", 0 < len(integers) == len(np.unique(integers)))
        return integers
    texts = fields.labels("texts")
    fields.require("texts", 0 < len(texts) == len(set(texts)))
    return texts


def _read_levels(fields: Fields, factor: AbsorbedFactor, layout: Layout) -> FactorLevels:
    if factor.variable is not None:
        return FactorLevels([factor.labels(layout.levels)])
    count = len(factor.categories)
    labels = [_read_labels(fields.part("labels").part(str(v))) for v in range(count)]
    if count == 1:
        return FactorLevels(labels)
    crossed = _codes(fields, "crossed", np.array([[len(own)] for own in labels]), count, -1)
    fields.require("crossed", 0 < crossed.shape[1] == np.unique(crossed, axis=1).shape[1])
    return FactorLevels(labels, crossed)


def _codes(fields: Fields, key: str, limit: int | np.ndarray, *shape: int) -> np.ndarray:
    """They are kept as floats, whose arrays are compact."""
    values = fields.floats(key, *shape)
    fields.require(key, ((values >= 0) & (values < limit)).all())
    return values.astype(np.int32)


def read_absorbed_categories(fields: Fields, compiled: CompiledFormula) -> tuple[int, ...]:
    """The variables of the terms that were absorbed."""
    if not fields.has("absorbed_categories"):
        return ()
    allowed = standing_alone(compiled.terms, compiled.categories)
    variables = fields.sequence("absorbed_categories", int)
    fields.require("absorbed_categories", len(set(variables) & set(allowed)) == len(variables))
    return variables
