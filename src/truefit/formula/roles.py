"""Weights, frequencies, clusters and subsets that are written as expressions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl

from truefit.base.errors import FormulaError
from truefit.formula.calls import function_of, nearest
from truefit.formula.cases import Cases, Computed
from truefit.formula.evaluation import Expression
from truefit.formula.expressions import Compiler, unknown_column
from truefit.formula.levels import LevelEncoder
from truefit.formula.syntax import Node, parse_expression
from truefit.formula.variables import Category, as_category
from truefit.tables.table import Kind

_UNCLEAR = set("+-*/&|")  # between two columns of clusters: arithmetic, or a way to join them?


def written(text: str, kinds: Mapping[str, Kind]) -> Node | None:
    """The expression that an option spells, or None if it is a column's name, however odd."""
    if text in kinds:
        return None
    try:
        node = parse_expression(text)
    except FormulaError as error:
        detail = "" if nearest(text, kinds) else f"\nNor is it an expression. {error}"
        raise FormulaError(unknown_column(text, kinds) + detail) from None
    names = {part.value for part in node.walk() if part.form == "name"}
    is_bare = not any(part.form in ("call", "constant") for part in node.walk())
    if is_bare and names.isdisjoint(kinds):
        raise FormulaError(unknown_column(text, kinds))
    return node


def as_counts(node: Node, kinds: Mapping[str, Kind]) -> Computed:
    """Weights or frequencies."""
    compiler = Compiler(kinds)
    return _computed(node, compiler, compiler.varying(node), "Weights and frequencies")


def as_subset(node: Node, kinds: Mapping[str, Kind]) -> Computed:
    compiler = Compiler(kinds)
    expression = compiler.varying(node, numeric=False)
    if expression.kind != "boolean":
        raise node.error("A subset is true or false in each row, as 'year > 2000' is.")
    return _computed(node, compiler, expression, "A subset")


def as_clusters(node: Node, kinds: Mapping[str, Kind]) -> Computed:
    """Labels, or their combinations where they are crossed as in `firm:year` or `firm^year`."""
    if node.form == "chain" and set(node.value) <= _UNCLEAR and _are_variables(node.parts):
        raise node.error(
            "To cluster in two ways, give both names. To cluster by their combinations, join "
            "them with ':'. Arithmetic on them goes inside I(...)."
        )
    compiler = Compiler(kinds)
    categories = [as_category(compiler.resolved(part), compiler) for part in crossed(node)]
    if len(categories) == 1:
        expression = Expression(categories[0].kind, categories[0].labels)
    else:
        expression = Expression("text", partial(_combinations, categories))
    return _computed(node, compiler, expression, "Clusters")


def crossed(node: Node) -> Iterator[Node]:
    """The expressions whose labels are combined to make clusters."""
    node = node.ungrouped()
    is_crossed = node.form == "chain" and set(node.value) <= {":", "^"}
    if (is_crossed and _are_variables(node.parts)) or function_of(node) == "interaction":
        if not node.parts or not _are_variables(node.parts):
            raise node.error("'interaction' takes the columns to cross, and nothing else.")
        for part in node.parts:
            yield from crossed(part)
    else:
        yield node


def _are_variables(nodes: Iterable[Node]) -> bool:
    return all(
        node.form != "keyword" and any(part.form == "name" for part in node.walk())
        for node in nodes
    )


def _combinations(categories: Sequence[Category], cases: Cases) -> pl.Series:
    """Text that is the same for the same labels, in any block."""
    texts = []
    for category in categories:
        encoder = LevelEncoder(category.kind)
        codes = encoder.codes(category.labels(cases))
        texts.append(pl.Series(map(repr, encoder.label_keys()), dtype=pl.String).gather(codes))
    return pl.select(pl.concat_str(texts, separator=":")).to_series()


def _computed(node: Node, compiler: Compiler, expression: Expression, role: str) -> Computed:
    for text in compiler.transforms:
        raise node.error(f"{role} must be known before {text!r} can be learnt from the rows.")
    whole = compiler.whole(expression)

    def values(cases: Cases) -> tuple[np.ndarray, np.ndarray | pl.Series]:
        # The unit of dates is learnt from the rows that these choose, so it cannot be used here.
        reading = cases.reading._replace(date_unit="days", optional=frozenset(compiler.columns))
        own = Cases(reading, cases.columns, cases.count, cases.locate)
        is_known = whole.known(own)
        return is_known, whole.on(own, is_known)

    return Computed(expression.kind, compiler.columns, values, compiler.shifts)
