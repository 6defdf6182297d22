"""Which columns can serve as predictors: what `.` stands for, and which text is an identifier."""

import operator
from collections.abc import Collection, Sequence
from functools import partial

from truefit.errors import DataError, FormulaError, listed
from truefit.formula import probes
from truefit.formula.calls import function_of
from truefit.formula.limits import MAX_DOT_LEVELS, MAX_TEXT_LEVELS
from truefit.formula.model import Model, Roles, has_dot
from truefit.formula.syntax import Node, parse, quoted
from truefit.tables.parted import PartedTable

_IDENTIFIER = "text that differs in most rows, as an identifier or free text does"
_CROWDED = (
    f"text with over {MAX_DOT_LEVELS:,} values. Unless it is an identifier, name it to fit it"
)


class Screening:
    """The sample only raises a suspicion. The whole column decides, so row order does not."""

    def __init__(self, table: PartedTable) -> None:
        self.crowded: set[str] = set()  # columns known to have too many levels for `.`
        self._table = table
        self._suspicions: dict[str, probes.Suspicions] = {}

    def default_formula(self, roles: Roles) -> str:
        kinds = self._table.kinds
        names = [name for name in kinds if name not in (*roles.counts, *roles.cluster)]
        if not names:
            raise FormulaError("The data has no column to take as the response.")
        if kinds[names[-1]] in ("text", "other"):
            example = next((name for name in names if kinds[name] == "number"), "y")
            raise FormulaError(
                f"The last column, {names[-1]!r}, holds no numbers, so it cannot be the response. "
                f"Give a formula, such as {f'{quoted(example)} ~ .'!r}."
            )
        return f"{quoted(names[-1])} ~ ."

    def model(self, formula: str, roles: Roles) -> tuple[Model, list[str]]:
        """The model, and notes on what `.` leaves out."""
        left, right = parse(formula)
        taken = {*_names(left), *roles.counts, *roles.cluster}
        kinds = self._table.kinds
        offered = [name for name in kinds if name not in taken] if has_dot(right) else []
        dot, reasons = self._usable(offered, _settled_names(right))
        model = Model(formula, dot, kinds, roles)
        model.check_removed(kinds)
        named = [
            category.node
            for category in model.categories.values()
            if category.node.form == "name" and category.kind == "text"
            if not model.is_dotted(category)
        ]
        self._glance_at([node.value for node in named])
        for node in named:
            if reason := self._unfit_text(node.value, MAX_TEXT_LEVELS):
                raise node.error(
                    f"The column {node.value!r} holds {reason}. "
                    f"To use it as a category anyway, write {f'factor({node.text})'!r}. "
                    "If it holds dates, convert it first."
                )
            reasons.pop(node.value, None)
        left_out: dict[str, list[str]] = {}
        for name, reason in reasons.items():
            left_out.setdefault(reason, []).append(name)
        return model, [
            f"'.' leaves out {listed(names, 20)}, for holding {reason}."
            for reason, names in left_out.items()
        ]

    def _usable(
        self, offered: Sequence[str], settled: Collection[str]
    ) -> tuple[list[str], dict[str, str]]:
        """The columns that `.` stands for, and why others are left out where that needs saying."""
        self._glance_at(offered)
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

    def _glance_at(self, columns: Sequence[str]) -> None:
        if names := [name for name in columns if name not in self._suspicions]:
            texts = [name for name in names if self._table.kinds[name] == "text"]
            self._suspicions |= self._table.glance(partial(probes.suspicions, names, texts))

    def _unfit_for_dot(self, name: str) -> str | None:
        if name in self.crowded:
            return _CROWDED
        has_values = partial(probes.has_values, name)
        if self._suspicions[name].empty and not self._table.fold([name], has_values, operator.or_):
            return "no values"
        if self._table.kinds[name] == "other":
            return "values that are not numbers, text, Booleans or dates"
        return self._unfit_text(name, MAX_DOT_LEVELS)

    def _unfit_text(self, name: str, most: int) -> str | None:
        suspected = self._suspicions[name]
        if suspected.measurements:
            self._table.fold([name], partial(probes.refuse_stray_word, name), lambda *_: None)
        if not suspected.identifier:
            return None
        tally = self._table.fold(
            [name], partial(probes.tally, name, most), partial(probes.merge_tallies, most)
        )
        if tally is None and most == MAX_DOT_LEVELS:
            return _CROWDED
        if tally is None:
            return f"text with over {most:,} values, as an identifier or free text has"
        return _IDENTIFIER if probes.mostly_unique(tally.counts) else None


def _names(node: Node) -> set[str]:
    return {part.value for part in node.walk() if part.form == "name"}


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
    return {node.value for node in settled if node.form == "name"}
