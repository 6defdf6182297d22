"""Which columns a formula's variables are made from, and what a call may name among them."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from truefit.base.errors import Error, FormulaError, listed
from truefit.formula.calls import function_of, suggestion
from truefit.formula.expressions import Compiler
from truefit.formula.layout import Layout
from truefit.formula.syntax import Node


def names_in(node: Node) -> set[str]:
    return {part.value for part in node.walk() if part.form == "name"}


def as_names(option: str, value: Any) -> list[str]:
    """An option that is None, a name, or a list of names."""
    names = [] if value is None else [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise Error(f"{option} must be a column's name or a list of names, not {value!r:.80}.")
    return list(names)


class Variables:
    """A lag counts as a column of its own, under a name such as "lag(x, 1)"."""

    def __init__(self, layout: Layout) -> None:
        self._compiled = compiled = layout.compiled
        self.compiler, own = Compiler(compiled.kinds), compiled.variables.keys() - layout.absorbed
        self.nodes = {v: self.compiler.resolved(compiled.variables[v].node) for v in sorted(own)}
        self.offsets = [self.compiler.resolved(node) for node in compiled.offsets]
        self.categories = {v: x for v, x in compiled.categories.items() if v in own}
        nodes = [*self.nodes.values(), *self.offsets]
        self.uses = Counter(column for node in nodes for column in self.columns_in(node))
        factors = (x.node for factor in layout.factors for x in factor.categories)
        self._absorbed = {name for node in factors for name in (node.text, *names_in(node))}

    def columns_in(self, node: Node) -> list[str]:
        return sorted(names_in(node) & self._compiled.predictor_columns.keys())

    def require(self, name: str) -> None:
        if name not in (columns := list(self.uses)):
            self.refuse_absorbed(name)
            hint = suggestion(name, columns) or f" They are made from {listed(columns) or 'none'}."
            raise FormulaError(f"The model's terms use no column {name!r}.{hint}")

    def is_absorbed(self, name: str) -> bool:
        """Whether the absorbed effects would change with a column or a category."""
        v = self.category(name)
        return not self._absorbed.isdisjoint(
            [name] if v is None else self.columns_in(self.nodes[v])
        )

    def refuse_absorbed(self, name: str) -> None:
        if self.is_absorbed(name):
            raise FormulaError(
                f"The absorbed effects depend on {name!r}, and their differences have no errors. "
                "For their values, see fixed_effects()."
            )

    def category(self, name: str) -> int | None:
        """The category that is a column, or is written as `name` with any spacing."""
        categories, squeezed = self.categories.items(), "".join(name.split())
        found = [v for v, x in categories if x.column == name]
        found += [v for v, x in categories if "".join(x.node.text.split()) == squeezed]
        return found[0] if found else None

    def category_from(self, name: str, held: Collection[str] = ()) -> int | None:
        """Or else a category such as cut(name, 3), if nothing else uses the column."""
        if (v := self.category(name)) is not None or self.uses[name] != 1:
            return v
        own = (v for v in self.lone_categories(held) if self.columns_in(self.nodes[v]) == [name])
        return next(own, None)

    def lone_categories(self, held: Collection[str] = ()) -> list[int]:
        """Those whose levels can vary alone. They have no column that is `held`, and share none
        with another variable, except as a season does with a trend in t + factor(t %% 12)."""

        def is_free(column: str, node: Node) -> bool:
            is_season = function_of(node) in ("factor", "relevel") and not self.is_discrete(column)
            return column not in held and (self.uses[column] == 1 or is_season)

        nodes = {v: self.nodes[v] for v in self.categories}
        return [v for v, x in nodes.items() if all(is_free(own, x) for own in self.columns_in(x))]

    def is_discrete(self, column: str) -> bool:
        is_label = self._compiled.kinds[column] in ("text", "boolean")
        return is_label or self.category(column) is not None

    def numeric_columns(self) -> list[str]:
        """Those that some term takes as a number and none as a category, in the terms' order."""
        nodes = (node for v, node in self.nodes.items() if v not in self.categories)
        columns = dict.fromkeys(column for node in nodes for column in self.columns_in(node))
        return [column for column in columns if not self.is_discrete(column)]
