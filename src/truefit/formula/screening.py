"""Which columns can serve as predictors: what `.` stands for, and which text is an identifier."""

from collections import Counter
from collections.abc import Collection
from functools import cached_property

import numpy as np
import polars as pl

from truefit.errors import DataError, FormulaError, listed
from truefit.formula.blocks import Reading, read_blocks
from truefit.formula.calls import function_of
from truefit.formula.levels import Numbering
from truefit.formula.model import Model, Roles, has_dot
from truefit.formula.syntax import Node, parse, quoted
from truefit.moments import MAX_COLUMNS
from truefit.tables.numerals import is_plain_number
from truefit.tables.table import StrayValue, Table

_FEWEST_UNIQUE_LABELS = 6  # a tiny table can have a row for each level and still mean it
_FEWEST_MEASUREMENTS = 10  # fewer different numbers beside a word are a scale such as 1, 2, "3+"
_IDENTIFIER = "text that differs in most rows, as an identifier or free text does"


class Screening:
    """The sample only raises a suspicion. The whole column decides, so row order does not."""

    def __init__(self, table: Table) -> None:
        self.notes: list[str] = []
        self._table = table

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

    def model(self, formula: str, roles: Roles) -> Model:
        left, right = parse(formula)
        kinds, dot = self._table.kinds, []
        if has_dot(right):
            dot = self._usable(
                {*_names(left), *roles.counts, *roles.cluster}, _settled_names(right)
            )
        model = Model(formula, dot, kinds, roles)
        model.check_removed(kinds)
        for category in model.categories.values():
            node = category.node
            is_unscreened = node.form == "name" and node.value not in dot
            if is_unscreened and (reason := self._unfit_text(node.value)):
                raise node.error(
                    f"The column {node.value!r} holds {reason}. "
                    f"To use it as a category anyway, write {f'factor({node.text})'!r}."
                )
        return model

    def _usable(self, taken: Collection[str], settled: Collection[str]) -> list[str]:
        usable: list[str] = []
        left_out: dict[str, list[str]] = {}
        for name, kind in self._table.kinds.items():
            if name in taken:
                continue
            if self._is_empty(name):
                reason: str | None = "no values"
            elif kind == "other":
                reason = "values that are not numbers, text, Booleans or dates"
            else:
                try:
                    reason = self._unfit_text(name)
                except DataError:
                    if name not in settled:
                        raise
                    continue
            if reason is None:
                usable.append(name)
            elif name not in settled:
                left_out.setdefault(reason, []).append(name)
        for reason, names in left_out.items():
            self.notes.append(f"'.' leaves out {listed(names, 20)}, for holding {reason}.")
        return usable

    @cached_property
    def _sample(self) -> pl.DataFrame:
        return self._table.sample()

    def _is_empty(self, name: str) -> bool:
        head = self._sample[name]
        if not len(head) or (head.count() and not head.dtype.is_float()):
            return False
        if head.count() and not np.isnan(head.to_numpy()).all():
            return False
        return not any(block.count for block in read_blocks(self._table, self._reading(name)))

    def _unfit_text(self, name: str) -> str | None:
        if self._table.kinds[name] != "text":
            return None
        head = self._sample[name]
        seen = Counter(head.to_list())
        del seen[None]
        if head.dtype == pl.String and _are_measurements(seen):
            self._refuse_stray_word(name)
        if seen and not _mostly_unique(np.array(list(seen.values()))):
            return None
        numbering, counts = Numbering("text"), np.zeros(MAX_COLUMNS, dtype=np.int64)
        for block in read_blocks(self._table, self._reading(name)):
            codes = numbering.codes(block.labels(name))
            if numbering.count > MAX_COLUMNS:
                return f"text with over {MAX_COLUMNS:,} values, as an identifier or free text has"
            counts += np.bincount(codes, minlength=MAX_COLUMNS)
        return _IDENTIFIER if _mostly_unique(counts) else None

    def _refuse_stray_word(self, name: str) -> None:
        """One word among measurements makes pandas or Polars load them all as text."""
        for block in read_blocks(self._table, self._reading(name)):
            words = (
                block.labels(name)
                .str.strip_chars()
                .cast(pl.Float64, strict=False)
                .is_null()
                .arg_true()
            )
            if len(words):
                stray = StrayValue.of_kind(words[0], block.labels(name)[words[0]], "number")
                raise stray.error(name, block.locate)

    def _reading(self, name: str) -> Reading:
        # Small blocks, since the first few usually settle the question.
        return Reading({name: False}, self._table.kinds, "days", made_columns=128)


def _mostly_unique(counts: np.ndarray) -> bool:
    unique = np.count_nonzero(counts == 1)
    return bool(unique >= _FEWEST_UNIQUE_LABELS and 2 * unique > counts.sum())


def _are_measurements(seen: Counter[str]) -> bool:
    counts = [count for text, count in seen.items() if is_plain_number(text.strip())]
    return len(counts) > _FEWEST_MEASUREMENTS and 2 * sum(counts) > seen.total()


def _names(node: Node) -> set[str]:
    return {part.value for part in node.walk() if part.form == "name"}


def _settled_names(right: Node) -> set[str]:
    """Columns that the formula subtracts or puts under factor(), so that nothing need be said."""
    settled: list[Node] = []
    for node in right.walk():
        if function_of(node) == "factor":
            settled += node.parts[:1]
        elif node.form == "chain":
            for operator, part in zip(node.value, node.parts[1:], strict=True):
                if operator == "-":
                    part = part.ungrouped()
                    is_sum = part.form == "chain" and set(part.value) == {"+"}
                    settled += part.parts if is_sum else [part]
    return {node.value for node in settled if node.form == "name"}
