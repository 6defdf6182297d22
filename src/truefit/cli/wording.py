"""The library's messages, with options as they are typed on the command line."""

import ast
import re
import shlex

from truefit.cli.arguments import GROUPS, flag

_NAME = "|".join(name for group in GROUPS.values() for name in group)
_TEXT = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = rf"{_TEXT}|\[(?:{_TEXT}|[-\d., ])*\]|True|False|-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_MENTION = re.compile(
    rf"(?<![\w=])(?:{_TEXT})"  # the user's own words, which stay
    rf"|(?P<bare>^(?:{_NAME}|kind)(?= must )|(?<=[Tt]he option )(?:{_NAME})\b)"
    rf"|(?<![\w(.-])(?P<name>{_NAME})(?==| \(--|(?<=date_format)\b)"
    rf"(?:=(?P<value>{_VALUE})?)?(?: \(--[a-z-]+(?P<typed> [^)]+)?\))?"
)


def for_command(message: str) -> str:
    first, end, formula = message.partition("\n")
    return _MENTION.sub(_typed, first) + end + formula


def _typed(mention: re.Match[str]) -> str:
    if (name := mention["name"] or mention["bare"]) is None:
        return mention[0]
    name = "plot_kind" if name == "kind" else name
    if mention["typed"] or not mention["value"]:
        return flag(name) + (mention["typed"] or "")
    try:
        value = ast.literal_eval(mention["value"])
    except SyntaxError:  # the user's words after all, in a quotation that was cut short
        return mention[0]
    if isinstance(value, bool):
        return flag(name if value else f"no_{name}")
    texts = map(str, (value or [""]) if isinstance(value, list) else [value])
    return " ".join(f"{flag(name)}{'=' if x[:1] == '-' else ' '}{shlex.quote(x)}" for x in texts)
