"""Formula text to a syntax tree. One grammar, with R's precedence, serves terms and arithmetic."""

import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal

import lark
from lark import Lark, Token, UnexpectedInput, UnexpectedToken

from truefit.base.errors import FormulaError
from truefit.kernels.cache import Entry, digest
from truefit.kernels.internals import cache_folders

MAX_LENGTH = 200_000
MAX_NESTING = 100

# Anything beyond ASCII counts as a letter, because \w leaves out the vowel signs of many scripts.
_NAME = r"(?!\.?[0-9])(?:[A-Za-z0-9_.]|[^\x00-\x7f\s])+"
_PLAIN_NAME = re.compile(_NAME)
_FLAGS = {"TRUE": True, "True": True, "FALSE": False, "False": False}
_WIDE = {chr(ord(mark) + 0xFEE0): mark for mark in "~+-*/:^"} | {"\u301c": "~", "\u223c": "~"}
_QUOTED_OR_WIDE = r"""(?s)([`"'])(?:\\.|[^\\])*?\1|[^\x00-\x7f]"""
_OTHER_LOGIC = ("and", "or", "in", "&")  # Python's words, and the second half of &&
_TIGHT_OPERATORS = ("^", ":", "/")  # R prints these without spaces

# Operators of one precedence make one flat chain, so a long sum needs no deep recursion.
_GRAMMAR = rf"""
start: either "~" right
expression: either
?right: either (TILDE either)?
?either: both (OR both)*
?both: negation (AND negation)*
?negation: comparison | NOT negation -> unary
?comparison: sum (COMPARE sum)?
?sum: product (SIGN product)*
?product: special (TIMES special)*
?special: interaction (SPECIAL interaction)*
?interaction: signed (COLON signed)*
?signed: power | SIGN signed -> unary
?power: atom (POWER signed)?
?atom: NAME | QUOTED | NUMBER | STRING
    | OPEN either ")" -> group
    | NAME OPEN (argument ("," argument)*)? ")" -> call
?argument: either | NAME "=" either -> keyword

TILDE: "~"
OR: "|"
AND: "&"
NOT: "!"
COMPARE.2: /[<>]=?|[=!]=/
SIGN: /[-+]/
TIMES: /[*\/]/
SPECIAL: /%(?:in|\/)?%/
COLON: ":"
POWER.2: /\^|\*\*/
OPEN: "("
NUMBER: /(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?/
NAME: /{_NAME}/
QUOTED: /`(?:[^`\\]|\\[\s\S])*`/
STRING: /"(?:[^"\\]|\\[\s\S])*"|'(?:[^'\\]|\\[\s\S])*'/
%ignore /\s+/
"""

Form = Literal["name", "dot", "constant", "group", "call", "keyword", "unary", "chain"]


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    form: Form
    value: Any  # a name, a constant, an operator, or the operators between a chain's parts
    parts: tuple["Node", ...]
    text: str  # spaced as R prints it; two nodes with the same text mean the same
    source: str
    start: int

    def error(self, message: str) -> FormulaError:
        return _pointing(message, self.source, self.start)

    def walk(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.parts))

    def ungrouped(self) -> "Node":
        return self.parts[0].ungrouped() if self.form == "group" else self

    def beginning(self) -> "Node":
        """A chain without its last operator and operand."""
        text = self.text.removesuffix(self.parts[-1].text).rstrip().removesuffix(self.value[-1])
        return replace(self, value=self.value[:-1], parts=self.parts[:-1], text=text.rstrip())

    def column(self, name: str) -> "Node":
        """A column's name, standing where this node stands."""
        return Node("name", name, (), quoted(name), self.source, self.start)


def quoted(name: str) -> str:
    """A column's name as a formula must spell it."""
    if _PLAIN_NAME.fullmatch(name) and name != "." and name not in _FLAGS:
        return name
    return _enclosed(name, "`")


@lru_cache(maxsize=32)
def parse(source: str) -> tuple[Node, Node]:
    """The two sides of a formula. A second `~` is an operator of the right side."""
    left, right = _parsed(source, "start")
    return left, right


@lru_cache(maxsize=32)
def parse_expression(source: str) -> Node:
    """An expression that stands alone, such as a subset."""
    (node,) = _parsed(source, "expression")
    return node


def _parsed(source: str, start: str) -> list[Node]:
    if len(source) > MAX_LENGTH:
        raise FormulaError(
            f"The formula has {len(source):,} characters; the limit is {MAX_LENGTH:,}."
        )
    if source.encode(errors="replace").decode() != source:
        raise FormulaError("The formula holds bytes that are not valid text.")
    try:
        sides = _parser().parse(_with_ascii_operators(source), start).children
    except UnexpectedInput as error:
        raise _explained(error, _with_ascii_operators(source), start == "start") from None
    return [_build(side, source, 0) for side in sides]


def _with_ascii_operators(source: str) -> str:
    """East Asian keyboards type full-width ones. Beside an ASCII tilde, they belong to names."""
    if "~" in source:
        return source
    return re.sub(_QUOTED_OR_WIDE, lambda found: _WIDE.get(found[0], found[0]), source)


@cache
def _parser() -> Lark:
    """Kept on disk beside the kernels, as building it takes a tenth of a short command."""
    entry = Entry(
        cache_folders(Path(__file__).parent), "grammar", lark.__version__, digest(_GRAMMAR)
    )
    if (saved := entry.read()) is not None:
        return Lark.load(io.BytesIO(saved))
    parser = Lark(_GRAMMAR, parser="lalr", lexer="basic", start=["start", "expression"])
    parser.save(content := io.BytesIO())
    entry.write(content.getvalue())
    return parser


def _build(tree: Any, source: str, depth: int) -> Node:
    if isinstance(tree, Token):
        return _leaf(tree, source)
    if depth > MAX_NESTING:
        first = tree
        while not isinstance(first, Token):
            first = first.children[0]
        message = f"The formula is nested more than {MAX_NESTING} deep."
        raise _pointing(message, source, first.start_pos or 0)

    def built(children: list[Any]) -> tuple[Node, ...]:
        return tuple([_build(child, source, depth + 1) for child in children])

    head, *rest = tree.children
    if tree.data == "call":
        parts = built(rest[1:])
        if head == "Q" and len(parts) == 1 and parts[0].text.startswith('"'):
            return parts[0].column(parts[0].value)
        text = f"{head}({', '.join(part.text for part in parts)})"
        return Node("call", str(head), parts, text, source, head.start_pos)
    if tree.data in ("group", "keyword", "unary"):
        parts = built(rest)
        before, after = {"group": ("", ")"), "keyword": (" = ", ""), "unary": ("", "")}[tree.data]
        text = f"{head}{before}{parts[0].text}{after}"
        return Node(str(tree.data), str(head), parts, text, source, head.start_pos)  # type: ignore[arg-type]
    parts = built(tree.children[::2])
    operators = tuple("^" if token == "**" else str(token) for token in rest[::2])
    text = parts[0].text + "".join(
        (operator if operator in _TIGHT_OPERATORS else f" {operator} ") + part.text
        for operator, part in zip(operators, parts[1:], strict=True)
    )
    return Node("chain", operators, parts, text, source, parts[0].start)


def _leaf(token: Token, source: str) -> Node:
    text, start = str(token), token.start_pos or 0
    if token.type == "NUMBER":
        text = text.removesuffix("L")
        is_int64 = text.isdigit() and len(text) <= 19 and int(text) < 2**63
        return Node("constant", int(text) if is_int64 else float(text), (), text, source, start)
    if token.type == "NAME":
        if text in _FLAGS:
            return Node("constant", _FLAGS[text], (), text, source, start)
        return Node("dot" if text == "." else "name", text, (), text, source, start)
    inside = re.sub(r"\\([\\`'\"])", r"\1", text[1:-1])
    if token.type == "STRING":
        return Node("constant", inside, (), _enclosed(inside, '"'), source, start)
    return Node("name", inside.strip(), (), quoted(inside.strip()), source, start)


def _enclosed(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


def _explained(error: UnexpectedInput, source: str, has_sides: bool) -> FormulaError:
    at = error.pos_in_stream or 0
    found = str(error.token) if isinstance(error, UnexpectedToken) else source[at]
    if not found:
        at = len(source.rstrip())
    if has_sides and ("~" not in source or not source.partition("~")[0].strip()):
        message = "A formula has a response, '~' and terms, as in 'y ~ x'."
    elif not found:
        is_open = source.count("(") > source.count(")")
        message = "A ')' is missing." if is_open else "The formula ends too soon."
    elif found in ("`", '"', "'"):
        message = f"This {found!r} is never closed."
    elif found == "=":
        message = "'=' is not expected here. A test for equality is '=='."
    elif found in _OTHER_LOGIC or (found == "~" and not has_sides):
        message = f"{found!r} is not expected here. Tests use '&', '|', '!' and 'x %in% c(1, 2)'."
    elif found == "[" and "|" in source[:at]:
        message = "Varying slopes are not supported. Put 'x:factor(g)' among the main terms."
    elif found in ("[", "~") and source.count("~") == 2:
        message = "Instruments go after '|', without brackets, as in 'y ~ x | price ~ tax'."
    else:
        message = f"{found[:40]!r} is not expected here."
    return _pointing(message, source, at)


def _pointing(message: str, source: str, at: int, context: int = 40) -> FormulaError:
    """The message, above the nearby part of the formula and a caret."""
    before = ("..." if at > context else "") + source[max(at - context, 0) : at]
    after = source[at : at + context] + ("..." if len(source) > at + context else "")
    line = "".join(letter if letter.isprintable() else " " for letter in before + after)
    indent = sum(map(_printed_width, line[: len(before)]))
    return FormulaError(f"{message}\n  {line}\n  {' ' * indent}^")


def _printed_width(letter: str) -> int:
    if unicodedata.category(letter) == "Mn":
        return 0
    return 2 if unicodedata.east_asian_width(letter) in "WF" else 1
