"""The parts of `y ~ x | firm + year | price ~ tax`: terms, absorbed effects and instruments."""

from functools import lru_cache
from typing import NamedTuple

from truefit.formula.syntax import Node, parse

_EXAMPLE = "'y ~ x | price ~ tax'"


class Effect(NamedTuple):
    """One absorbed factor. Its levels are the combinations of its variables' values that occur."""

    variables: tuple[Node, ...]

    @property
    def text(self) -> str:
        return "^".join(variable.text for variable in self.variables)


class Instrumenting(NamedTuple):
    """The two sides of `price ~ tax + cost`, each a sum of terms."""

    instrumented: Node
    instruments: Node

    @property
    def text(self) -> str:
        return f"{self.instrumented.text} ~ {self.instruments.text}"


class Parts(NamedTuple):
    """Every node points into the formula as it was typed."""

    left: Node
    main: Node
    effects: tuple[Effect, ...] = ()
    instrumenting: Instrumenting | None = None

    @property
    def text(self) -> str:
        return self.text_with(self.main.text)

    def text_with(self, main: str) -> str:
        """The whole formula, with other text for its main terms."""
        effects = " + ".join(effect.text for effect in self.effects)
        instrumenting = self.instrumenting.text if self.instrumenting else ""
        return " | ".join(filter(None, [f"{self.left.text} ~ {main}", effects, instrumenting]))

    @property
    def instruments_hint(self) -> str:
        """For effects that make no sense, since R's ivreg lists its instruments in their place."""
        if not self.effects or self.instrumenting:
            return ""
        terms = [node.text for node in _summands(self.main) if node.form != "constant"]
        factors = [effect.text for effect in self.effects]
        instrumented = " + ".join(term for term in terms if term not in factors)
        instruments = " + ".join(factor for factor in factors if factor not in terms)
        if not instrumented or not instruments:
            return ""
        shared = " + ".join(term for term in terms if term in factors) or "1"
        formula = f"{self.left.text} ~ {shared} | {instrumented} ~ {instruments}"
        return f" What follows '|' is absorbed. If it lists instruments, write {formula!r}."


@lru_cache(maxsize=32)
def split(formula: str) -> Parts:
    """Only a `|` outside all parentheses divides a formula."""
    left, right = parse(formula)
    if _is_chain(right, "~"):
        right, instruments = right.parts
        main, *rest = _between_bars(right)
        if not rest:
            raise main.error(
                f"A '|' goes before the instrumented terms, as in {_EXAMPLE}. "
                "With no other terms, write 'y ~ 1 | price ~ tax'."
            )
        instrumenting = _instrumenting(rest.pop(), instruments)
    else:
        (main, *rest), instrumenting = _between_bars(right), None
    if len(rest) > 1:
        raise rest[1].error(
            "The parts of a formula are its terms, effects and instruments, as in "
            "'y ~ x | firm + year | price ~ tax'. Clusters are named by the option `cluster`."
        )
    return Parts(left, main, _effects(rest[0]) if rest else (), instrumenting)


def _instrumenting(instrumented: Node, instruments: Node) -> Instrumenting:
    if _is_chain(instruments, "|"):
        raise instruments.parts[1].error(
            "The instruments come last, as in 'y ~ x | firm | price ~ tax'."
        )
    for side, role in ((instrumented, "instrumented terms"), (instruments, "instruments")):
        for node in side.walk():
            if node.form == "dot":
                raise node.error(f"'.' stands only among the main terms. Name the {role}.")
            if node.form == "call" and node.value == "offset":
                raise node.error("An offset goes among the main terms, before the first '|'.")
    return Instrumenting(instrumented, instruments)


def _effects(part: Node) -> tuple[Effect, ...]:
    if part.text == "0":  # as fixest and lfe allow
        return ()
    distinct: dict[frozenset[str], Effect] = {}
    for summand in _summands(part):
        variables = {node.text: node for node in _crossed(summand)}
        distinct.setdefault(frozenset(variables), Effect(tuple(variables.values())))
    return tuple(distinct.values())


def _crossed(node: Node) -> list[Node]:
    node = node.ungrouped()
    if _is_chain(node, "^") or _is_chain(node, ":"):
        return [variable for part in node.parts for variable in _crossed(part)]
    if node.form in ("name", "call"):
        return [node]
    if node.form == "constant" and isinstance(node.value, str):
        raise node.error("A column's name goes in backticks, not in quotes.")
    raise node.error(
        "After '|' come the effects to absorb: columns joined by '+', or crossed as in "
        f"'firm^year'. Instruments are written as in {_EXAMPLE}."
    )


def _summands(node: Node) -> list[Node]:
    node = node.ungrouped()
    if not _is_chain(node, "+"):
        return [node]
    return [summand for part in node.parts for summand in _summands(part)]


def _between_bars(node: Node) -> tuple[Node, ...]:
    return node.parts if _is_chain(node, "|") else (node,)


def _is_chain(node: Node, operator: str) -> bool:
    return node.form == "chain" and set(node.value) == {operator}
