"""Which columns can serve as predictors: what `.` stands for, and which text is an identifier."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from truefit.base.errors import DataError, FormulaError, listed
from truefit.formula import text_columns
from truefit.formula.calls import function_of
from truefit.formula.columns import Columns
from truefit.formula.compiled import CompiledFormula, Roles, compile_formula, has_dot
from truefit.formula.limits import MAX_DOT_LEVELS, MAX_TEXT_LEVELS
from truefit.formula.literals import literal
from truefit.formula.parts import split
from truefit.formula.roles import crossed
from truefit.formula.series.calls import unshifted
from truefit.formula.syntax import Node, parse, quoted
from truefit.tables.columns.notation import PLAIN, require_one_symbol
from truefit.tables.parted import PartedTable

_TAKE_LABELS = ("factor", "relevel", "I", "is.na", ("==",), ("!=",), ("%in%",))
_IDENTIFIER = "text that differs in most rows, as an identifier or free text does"
_TOO_MANY_LEVELS = (
    f"text with over {MAX_DOT_LEVELS:,} values. Unless it is an identifier, name it to fit it"
)


class Screening:
    """The sample only raises a suspicion. The whole column decides, so row order does not."""

    def __init__(self, table: PartedTable) -> None:
        self._table, self._columns = table, Columns(table)
        self._kinds = self._columns.kinds
        self._found_unfit: dict[str, str] = {}

    def leave_out(self, too_many_levels: Iterable[str], empty: Iterable[str]) -> None:
        """Columns that a pass has found `.` unable to use."""
        self._found_unfit |= dict.fromkeys(too_many_levels, _TOO_MANY_LEVELS) | dict.fromkeys(
            empty, "no values"
        )

    def default_formula(self, roles: Roles) -> str:
        kinds = self._kinds
        taken = *roles.counts, *roles.cluster, *roles.order_columns
        names = [name for name in kinds if name not in taken and not self._is_index(name)]
        if not names:
            raise FormulaError("The data has no column to take as the response.")
        self._columns.look_into(names[-1:], computed=names[-1:])
        if kinds[names[-1]] in ("text", "other"):
            example = next((name for name in names if kinds[name] == "number"), "y")
            raise FormulaError(
                f"The last column, {names[-1]!r}, holds no numbers, so it cannot be the response. "
                f"Give a formula, such as {f'{quoted(example)} ~ .'!r}."
            )
        return f"{quoted(names[-1])} ~ ."

    def compile(self, formula: str, roles: Roles) -> tuple[CompiledFormula, list[str]]:
        """The compiled formula, and notes on what `.` leaves out."""
        mentions = _mentions(formula, self._role_nodes(roles))
        numbers = [*roles.counts, *(roles.ordering.times if roles.ordering else ())]
        columns, computed = self._columns, {*mentions.computed, *numbers}
        taken = {*mentions.apart, *roles.counts, *roles.cluster, *roles.order_columns}
        offered = [name for name in self._kinds if name not in taken] if mentions.has_dot else []
        undeclared = dict.fromkeys([*offered, *mentions.outside_factors, *numbers])
        declared = mentions.in_factors.difference(undeclared)
        columns.look_into([*undeclared, *declared], computed, declared)
        roles.check(self._kinds)
        dot, reasons = self._usable(offered, mentions.settled)
        notations = tuple(columns.notations.items())
        compiled = compile_formula(
            formula, tuple(dot), tuple(self._kinds.items()), roles, notations
        )
        for name, notation in compiled.notations.items():
            if compiled.columns.get(name):
                require_one_symbol(name, notation)
        named = [
            category.node
            for category in compiled.categories.values()
            if category.node.form == "name" and category.kind == "text"
            if not compiled.is_dotted(category)
        ]
        for node in named:
            if reason := self._unfit_text(node.value, MAX_TEXT_LEVELS):
                raise node.error(
                    f"The column {node.value!r} holds {reason}. "
                    f"To use it as a category anyway, write {f'factor({node.text})'!r}. "
                    f"If it holds numbers, write {f'as.numeric({node.text})'!r}, "
                    "and if dates, give date_format."
                )
            reasons.pop(node.value, None)
        left_out: dict[str, list[str]] = {}
        for name, reason in reasons.items():
            left_out.setdefault(reason, []).append(name)
        return compiled, columns.notes(compiled.kinds) + [
            f"'.' leaves out {listed(names, 20)}, for holding {reason}."
            for reason, names in left_out.items()
        ]

    def reconsider(self, compiled: CompiledFormula, levels: Mapping[int, Sequence[str]]) -> bool:
        """Whether the levels show that some text is no category, so that learning must restart."""
        undeclared = {v: x for v, x in compiled.categories.items() if x.node.form == "name"}
        return self._columns.reconsider({x.node.value: levels[v] for v, x in undeclared.items()})

    def _role_nodes(self, roles: Roles) -> list[Node]:
        """The expressions beside the formula, less the columns that only label clusters."""
        nodes = roles.expressions(self._kinds)
        labels = [part for text in roles.cluster if text in nodes for part in crossed(nodes[text])]
        others = [node for text, node in nodes.items() if text not in roles.cluster]
        return others + [node for node in labels if node.form != "name"]

    def _is_index(self, name: str) -> bool:
        return self._columns.notations.get(name, PLAIN).is_index

    def _usable(
        self, offered: Sequence[str], settled: Collection[str]
    ) -> tuple[list[str], dict[str, str]]:
        """The columns that `.` stands for, and why others are left out where that needs saying."""
        usable, reasons = [], {}
        for name in offered:
            try:
                reason = self._unfit_for_dot(name)
            except DataError:
                if name not in settled:
                    raise
                continue
            if reason is None:
                usable.append(name)
            elif name not in settled:
                reasons[name] = reason
        return usable, reasons

    def _unfit_for_dot(self, name: str) -> str | None:
        if name in self._found_unfit:
            return self._found_unfit[name]
        if self._is_index(name):
            return "a pandas index"
        if (kind := self._kinds[name]) == "other":
            return "values that are not numbers, text, Booleans or times"
        return self._unfit_text(name, MAX_DOT_LEVELS) if kind == "text" else None

    def _unfit_text(self, name: str, most: int) -> str | None:
        if not self._columns.appearances[name].may_be_identifier:
            return None
        tally = self._table.parts([name]).fold(
            partial(text_columns.tally, name, most), partial(text_columns.merge_tallies, most)
        )
        if tally is None and most == MAX_DOT_LEVELS:
            return _TOO_MANY_LEVELS
        if tally is None:
            return f"text with over {most:,} values, as an identifier or free text has"
        return _IDENTIFIER if text_columns.mostly_unique(tally.counts) else None


class _Mentions(NamedTuple):
    """The names in a formula."""

    apart: set[str]  # from the main terms, so that `.` leaves them out
    outside_factors: set[str]
    in_factors: set[str]
    computed: set[str]  # with, as numbers
    settled: set[str]
    has_dot: bool


def _mentions(formula: str, beside: Sequence[Node]) -> _Mentions:
    left, right = parse(formula)
    nodes = [*left.walk(), *right.walk(), *(part for node in beside for part in node.walk())]
    factors = [node for node in nodes if function_of(node) in ("factor", "relevel")]
    parts = split(formula)
    effects = [variable for effect in parts.effects for variable in effect.variables]
    labels = [*effects, *(part for factor in factors for part in factor.parts)]
    declared = set(map(unshifted, labels))
    return _Mentions(
        _names(x for side in (left, *effects, *(parts.instrumenting or ())) for x in side.walk()),
        _names(node for node in nodes if node not in declared),
        _names(declared),
        _computed_names(right, False).union(*(_computed_names(x, True) for x in (left, *beside))),
        _settled_names(right),
        has_dot(right),
    )


def _names(nodes: Iterable[Node]) -> set[str]:
    return {node.value for node in nodes if node.form == "name"}


def _computed_names(node: Node, is_arithmetic: bool) -> set[str]:
    if (node := unshifted(node)).form == "name":
        return {node.value} if is_arithmetic else set()
    takes_labels = function_of(node) in _TAKE_LABELS or node.value in _TAKE_LABELS
    if function_of(node) == "ifelse":  # a column that stands in for a number is one too
        takes_labels = not any(type(literal(part)) in (int, float) for part in node.parts)
    is_arithmetic = is_arithmetic or node.form == "call"
    parts = (x for x in map(unshifted, node.parts) if not (takes_labels and x.form == "name"))
    return {name for part in parts for name in _computed_names(part, is_arithmetic)}


def _settled_names(right: Node) -> set[str]:
    """Columns that the formula subtracts or puts under factor(), so that nothing need be said."""
    settled: list[Node] = []
    for node in right.walk():
        if function_of(node) == "factor":
            settled += node.parts[:1]
        elif node.form == "chain":
            for sign, part in zip(node.value, node.parts[1:], strict=True):
                if sign == "-":
                    part = part.ungrouped()
                    is_sum = part.form == "chain" and set(part.value) == {"+"}
                    settled += part.parts if is_sum else [part]
    return _names(settled)
