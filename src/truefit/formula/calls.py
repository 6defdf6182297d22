"""Reading the name and arguments of a call, and suggesting what a wrong name was meant to be."""

import difflib
from collections.abc import Iterable

from truefit.base.errors import FormulaError
from truefit.formula.syntax import Node

_SPELLINGS = {
    "C": "factor",
    "as.factor": "factor",
    "centre": "center",
    "ceiling": "ceil",
    "absolute": "abs",
    "pow": "power",
    "where": "ifelse",
    "if_else": "ifelse",
    "isnan": "is.na",
    "minimum": "pmin",
    "maximum": "pmax",
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}
_MOST_COMPARED = 20_000  # among more, a near miss is slow to find and means little
_KEYWORD_SPELLINGS = {"reference": "ref", "baseline": "ref"}


# For functions of R, patsy and spreadsheets that formulas lack, what does their job.
_ALTERNATIVES = {
    "bs(x, df) or ns(x, df)": "s te rcs cr cc pspline lo loess spline bSpline lspline",
    "log(x)": "ln",
    "scale(x)": "standardize standardise zscore",
    "center(x) or scale(x)": "mean sd",
    "pmin(x, y) or pmax(x, y)": "min max clip",
    "factor(x)": "ordered as.character",
    "trunc(x) or as.numeric(x)": "as.integer int",
    "a:b": "interaction paste paste0",
    "ifelse(test, yes, no)": "if case_when coalesce",
    "is.na(x)": "isna isnull is.null is.nan",
    "cut(x, quantile(x), include.lowest = TRUE)": "qcut ntile quantile",
    "I(x %in% c(...))": "isin c",
}
_LEAST_LIKENESS = 0.85  # of a misspelt function's name, which must not be that of another
_OTHERS_OF_R = "cumsum cummax cummin cospi sinpi tanpi atan2 signif logb logit expit polym sec"


def function_of(node: Node) -> str | None:
    """The function that a node calls, under its one name here."""
    if node.form != "call":
        return None
    module, _, name = node.value.partition(".")
    name = name if module in ("np", "numpy", "math") else node.value
    return _SPELLINGS.get(name, name)


def arguments(call: Node, signature: str) -> dict[str, Node]:
    """Matches keywords first and the rest by position, as R does. "?" marks optional ones."""
    parameters = [word.rstrip("?") for word in signature.split()]
    usage = f"{call.value!r} takes {', '.join(parameters)}"
    given: dict[str, Node] = {}
    for part in call.parts:
        if part.form == "keyword":
            name = _KEYWORD_SPELLINGS.get(part.value, part.value)
            if name not in parameters or name in given:
                raise part.error(f"The argument {part.value!r} is unknown or repeated: {usage}.")
            given[name] = part.parts[0]
    free = [name for name in parameters if name not in given]
    for part in call.parts:
        if part.form != "keyword":
            if not free:
                raise part.error(f"There are too many arguments: {usage}.")
            given[free.pop(0)] = part
    if any(name in signature.split() for name in free):
        raise call.error(f"An argument is missing: {usage}.")
    return given


def flag(node: Node | None, default: bool) -> bool:
    if node is None:
        return default
    if not isinstance(node.value, bool) and node.text not in ("T", "F"):
        raise node.error("TRUE or FALSE is needed here.")
    return node.text.startswith("T")


def unknown_function(call: Node, known: Iterable[str]) -> FormulaError:
    """With a hint only if the name is a slip for a known one, or another does the same job."""
    name = function_of(call) or ""
    hints = [f" Use {ours}." for ours, theirs in _ALTERNATIVES.items() if name in theirs.split()]
    match = nearest(name, [each for each in known if _is_slip(name, each)])
    if match and name not in _OTHERS_OF_R.split():
        hints.append(f" Did you mean {match!r}?")
    return call.error(f"There is no function {call.value!r}.{''.join(hints[:1])}")


def _is_slip(written: str, name: str) -> bool:
    """Whether they differ only in case or the order of letters, or if long by about a letter."""
    written, name = written.casefold()[:100].replace("_", "."), name.casefold()
    if written[0] != name[0]:
        return False
    likeness = difflib.SequenceMatcher(None, written, name).ratio()
    return sorted(written) == sorted(name) or likeness >= _LEAST_LIKENESS


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    folded = {candidate.casefold()[:100]: candidate for candidate in candidates}
    wanted = name.casefold()[:100]
    if len(folded) > _MOST_COMPARED:
        return folded.get(wanted)
    matches = difflib.get_close_matches(wanted, folded, n=1)
    return folded[matches[0]] if matches else None


def suggestion(name: str, candidates: Iterable[str]) -> str:
    match = nearest(name, candidates)
    return "" if match is None else f" Did you mean {match!r}?"
