"""`lag`, `lead` and `diff`, rewritten as arithmetic on shifted columns.

Every other function works a row at a time, so lag(log(x)) is log(lag(x)). Only the data's own
columns need be shifted, and a shifted column is then missing, dropped or coded like any other.
"""

from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from truefit.formula.calls import arguments, function_of
from truefit.formula.literals import literal
from truefit.formula.syntax import Node, quoted
from truefit.formula.transforms import TRANSFORMS

SHIFTS = ("lag", "lead", "diff")
_SIGNATURE = "x k?"
_MOST_PERIODS = 10**9
_MOST_IN_RANGE = 10_000
_MOST_DIFFERENCES = 10  # inside one another, each of which doubles the expression


class Shift(NamedTuple):
    """A column's values some periods earlier, or later if they are negative."""

    column: str  # or "", for ones, which are missing only where there is no such row
    periods: int

    @property
    def name(self) -> str:
        function = "lag" if self.periods > 0 else "lead"
        return f"{function}({quoted(self.column) if self.column else 1}, {abs(self.periods)})"


def over_range(variable: Node) -> list[Node]:
    """A variable for each k of a range in it: lag(x, 1:2) is lag(x, 1) and lag(x, 2)."""
    ranged = {
        call.text: call
        for call in variable.walk()
        if function_of(call) in SHIFTS and _is_range(arguments(call, _SIGNATURE).get("k"))
    }
    if not ranged:
        return [variable]
    call, *others = ranged.values()
    if others:
        raise others[0].error("A term can hold only one range of periods.")
    given = arguments(call, _SIGNATURE)
    x, k = given["x"], given["k"]
    calls = [
        replace(
            call,
            parts=(x, replace(k, form="constant", value=each, parts=(), text=str(each))),
            text=f"{call.value}({x.text}, {each})",
        )
        for each in _range(k.ungrouped())
    ]
    return [_substituted(variable, call.text, each) for each in calls]


def resolved(node: Node, columns: Container[str], shifts: dict[str, Shift]) -> Node:
    """The same value, with none of these calls. The columns that it names are added to `shifts`."""
    if function_of(node) in SHIFTS:
        return _resolved_call(node, columns, shifts)
    if not node.parts:
        return node
    return replace(node, parts=tuple(resolved(part, columns, shifts) for part in node.parts))


def _resolved_call(call: Node, columns: Container[str], shifts: dict[str, Shift]) -> Node:
    for part in call.walk():
        if function_of(part) in TRANSFORMS:
            raise part.error(
                f"{part.value!r} learns from the rows that are used, so it goes outside "
                f"{call.value!r}, as in {part.value}({call.value}(x))."
            )
    if sum(function_of(part) == "diff" for part in call.walk()) > _MOST_DIFFERENCES:
        raise call.error(f"There can be at most {_MOST_DIFFERENCES} differences in one another.")

    def column(node: Node, shift: Shift) -> Node:
        shifts[shift.name] = shift
        return replace(node, form="name", value=shift.name, parts=())

    def shifted(node: Node, periods: int) -> Node:
        if node.form == "name" and node.value in columns and periods:
            return column(node, Shift(node.value, periods))
        if (function := function_of(node)) not in SHIFTS:
            own = replace(node, parts=tuple(shifted(part, periods) for part in node.parts))
            is_total = function == "is.na" or (node.form == "chain" and "%in%" in node.value)
            if is_total and periods and any(part.value in shifts for part in own.walk()):
                # These have a value whatever they are given, but none in a row that is absent.
                parts = column(node, Shift("", periods)), own, own
                return replace(node, form="call", value="ifelse", parts=parts)
            return own
        given = arguments(node, _SIGNATURE)
        k = _periods(given["k"]) if "k" in given else 1
        other = shifted(given["x"], periods + (-k if function == "lead" else k))
        if function != "diff":
            return other
        return replace(
            node, form="chain", value=("-",), parts=(shifted(given["x"], periods), other)
        )

    return shifted(call, 0)


def sources(columns: Iterable[str], shifts: Mapping[str, Shift]) -> dict[str, str]:
    """For these columns and those that they are shifted from, the data's own column."""
    shifted = {name: shift.column for name, shift in shifts.items()}
    return {name: name for name in (*columns, *shifted.values()) if name} | shifted


def unshifted(node: Node) -> Node:
    """What `lag` and `lead` enclose, which they leave as the kind of value that it is."""
    while function_of(node) in ("lag", "lead"):
        node = arguments(node, _SIGNATURE)["x"]
    return node


def _is_range(k: Node | None) -> bool:
    return k is not None and (k.ungrouped().value == (":",) or function_of(k.ungrouped()) == "c")


def _range(k: Node) -> list[int]:
    if function_of(k) == "c" and k.parts:
        return [each for part in k.parts for each in _range(part.ungrouped())]
    if k.value != (":",):
        return [_whole(k)]
    first, last = map(_whole, k.parts)
    if abs(last - first) >= _MOST_IN_RANGE:
        raise k.error(f"A range can hold at most {_MOST_IN_RANGE:,} periods.")
    step = 1 if first <= last else -1
    return list(range(first, last + step, step))


def _periods(k: Node) -> int:
    if _is_range(k):
        raise k.error("A range makes several terms, so it cannot be used here.")
    return _whole(k)


def _whole(k: Node) -> int:
    value = literal(k)
    if type(value) not in (int, float) or not abs(value) <= _MOST_PERIODS or value % 1:
        raise k.error(
            "Periods are counted by a whole number, a range such as 1:3, or a list such as "
            "c(1, 12). The order of the rows comes from the options time and unit."
        )
    return int(value)


def _substituted(node: Node, text: str, new: Node) -> Node:
    if node.text == text:
        return new
    if text not in node.text or not node.parts:
        return node
    parts = tuple(_substituted(part, text, new) for part in node.parts)
    return replace(node, parts=parts, text=node.text.replace(text, new.text))
