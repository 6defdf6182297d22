"""Which columns can serve as predictors: what `.` stands for, and which text is an identifier."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from truefit.errors import DataError, FormulaError, listed
from truefit.formula import probes
from truefit.formula.calls import function_of
from truefit.formula.limits import MAX_DOT_LEVELS, MAX_TEXT_LEVELS
from truefit.formula.model import Model, Roles, has_dot, model_of
from truefit.formula.syntax import Node, parse, quoted
from truefit.tables.frames import MemoryTable
from truefit.tables.parted import PartedTable

_IDENTIFIER = "text that differs in most rows, as an identifier or free text does"
_CROWDED = (
    f"text with over {MAX_DOT_LEVELS:,} values. Unless it is an identifier, name it to fit it"
)


class Screening:
    """The sample only raises a suspicion. The whole column decides, so row order does not."""

    def __init__(self, table: PartedTable, memory: MemoryTable | None) -> None:
        """`memory` is the same table, if it is in memory, where one column's sample is cheap."""
        self._table, self._memory = table, memory
        self._kinds = dict(table.kinds)  # with dates for text that is found to hold them
        self._suspicions: dict[str, probes.Suspicions] = {}
        self._found_unfit: dict[str, str] = {}

    def leave_out(self, crowded: Iterable[str], empty: Iterable[str]) -> None:
        """Columns that a pass has found `.` unable to use."""
        self._found_unfit |= dict.fromkeys(crowded, _CROWDED) | dict.fromkeys(empty, "no values")

    def default_formula(self, roles: Roles) -> str:
        kinds = self._kinds
        names = [name for name in kinds if name not in (*roles.counts, *roles.cluster)]
        if not names:
            raise FormulaError("The data has no column to take as the response.")
        self._glance_at(names[-1:])
        if kinds[names[-1]] in ("text", "other"):
            example = next((name for name in names if kinds[name] == "number"), "y")
            raise FormulaError(
                f"The last column, {names[-1]!r}, holds no numbers, so it cannot be the response. "
                f"Give a formula, such as {f'{quoted(example)} ~ .'!r}."
            )
        return f"{quoted(names[-1])} ~ ."

    def model(self, formula: str, roles: Roles) -> tuple[Model, list[str]]:
        """The model, and notes on what `.` leaves out."""
        mentions = _mentions(formula)
        taken = {*mentions.left, *roles.counts, *roles.cluster}
        offered = [name for name in self._kinds if name not in taken] if mentions.has_dot else []
        self._glance_at([*offered, *mentions.outside_factors])
        dot, reasons = self._usable(offered, mentions.settled)
        model = model_of(formula, tuple(dot), tuple(self._kinds.items()), roles)
        named = [
            category.node
            for category in model.categories.values()
            if category.node.form == "name" and category.kind == "text"
            if not model.is_dotted(category)
        ]
        for node in named:
            if reason := self._unfit_text(node.value, MAX_TEXT_LEVELS):
                raise node.error(
                    f"The column {node.value!r} holds {reason}. "
                    f"To use it as a category anyway, write {f'factor({node.text})'!r}. "
                    "If it holds dates, convert them first, or write them as in 2024-01-31."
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
        texts = [name for name in columns if self._kinds.get(name) == "text"]
        if not (names := [name for name in dict.fromkeys(texts) if name not in self._suspicions]):
            return
        if self._memory:
            self._suspicions |= {name: probes.suspect(self._memory.head(name)) for name in names}
        else:
            self._suspicions |= self._table.glance(partial(probes.suspicions, names))
        self._kinds.update({name: "date" for name in names if self._suspicions[name].dates})

    def _unfit_for_dot(self, name: str) -> str | None:
        if name in self._found_unfit:
            return self._found_unfit[name]
        if (kind := self._kinds[name]) == "other":
            return "values that are not numbers, text, Booleans or dates"
        return self._unfit_text(name, MAX_DOT_LEVELS) if kind == "text" else None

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


class _Mentions(NamedTuple):
    """The names in a formula."""

    left: set[str]
    outside_factors: set[str]
    settled: set[str]
    has_dot: bool


@lru_cache(maxsize=32)
def _mentions(formula: str) -> _Mentions:
    left, right = parse(formula)
    nodes = [*left.walk(), *right.walk()]
    factors = [node for node in nodes if function_of(node) in ("factor", "relevel")]
    declared = {part for factor in factors for part in factor.parts}
    return _Mentions(
        _names(left.walk()),
        _names(node for node in nodes if node not in declared),
        _settled_names(right),
        has_dot(right),
    )


def _names(nodes: Iterable[Node]) -> set[str]:
    return {node.value for node in nodes if node.form == "name"}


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
