"""The commands' arguments and options, with their help."""

import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from truefit import __version__


class _Option(NamedTuple):
    value: str | None  # its name in the help, or None for a switch
    help: str
    settings: dict[str, Any] = {}


def _converted(convert: Callable[[str], float], wanted: str, text: str) -> float:
    try:
        return convert(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not {wanted}.") from None


_PATH = {"type": Path}
_INTEGER = {"type": partial(_converted, int, "a whole number")}
_NUMBER = {"type": partial(_converted, float, "a number")}


def _number_or_word(text: str) -> float | str:
    try:
        return int(text) if text.isdecimal() and len(text) < 16 else float(text)
    except ValueError:
        return text  # "auto", or a mistake that the fit's own check will name


def _count_or_lines(text: str) -> int | list[int]:
    if text.isdecimal():
        return int(text)
    lines: list[int] = []
    for part in text.removesuffix(",").split(","):
        span = re.fullmatch(r" *(\d+)(?:-(\d+))? *", part)
        if not (span and (numbers := range(int(span[1]), int(span[2] or span[1]) + 1))):
            raise ArgumentTypeError(f"{text!r} is neither a count nor lines such as 2,3 or 2-5.")
        lines += numbers
    return lines


_REPEATED = {"action": "append"}
_POSITIONAL = {
    "model": _Option("MODEL", "A file from 'truefit fit --save'.", _PATH),
    "data": _Option(
        "DATA", "A text, Parquet or Excel file, a quoted glob, or - for standard input."
    ),
    "formula": _Option(
        "FORMULA",
        'Such as "log(price) ~ area + city". By default, the last column on the others.',
        {"nargs": "?"},
    ),
}
GROUPS = {
    "output": {
        "json": _Option(None, "Print one JSON object."),
        "save": _Option("MODEL", "Save the model, for 'truefit predict'.", _PATH),
        "plot": _Option("IMAGE", "Draw a picture: .png, .svg, .pdf or .gif.", _PATH),
        "plot_kind": _Option(
            "KIND", "Which picture, such as loss, path, residuals or qq.", {"default": "auto"}
        ),
        "plot_x": _Option("COLUMN", "The column that lies across the picture."),
        "plot_by": _Option("COLUMN", "Draw a line for each of this column's levels."),
        "report": _Option("PAGE", "Write a one-page HTML report.", _PATH),
        "output": _Option("FILE", "Write here, not to standard output.", _PATH),
        "interval": _Option(
            "KIND",
            "Add lower and upper: prediction or confidence.",
            {"choices": ("prediction", "confidence")},
        ),
        "scale": _Option(
            "SCALE",
            "formula (the default), or response, which undoes a left side such as log(y).",
            {"choices": ("formula", "response"), "default": "formula"},
        ),
        "level": _Option("LEVEL", "The interval's coverage, by default 0.95.", _NUMBER),
    },
    "table": {
        "table": _Option("FILE", "Save the fits side by side: .tex, .md, .html or .csv.", _PATH),
        "keep": _Option(
            "TERM", "Show only such terms. Give it once for each.", {"action": "append"}
        ),
        "stars": _Option(None, "Mark p-values below 0.05, 0.01 and 0.001."),
    },
    "estimates": {
        "anova": _Option("TYPE", "Test each term, by type 1, 2 or 3.", _INTEGER),
        "estimate": _Option("SUM", 'Estimate a combination such as "a + 20*b".', _REPEATED),
        "means": _Option("COLUMN", "A category's adjusted means.", _REPEATED),
        "pairs": _Option("COLUMN", "Their differences, with Tukey's adjustment.", _REPEATED),
        "marginal_effects": _Option("COLUMN", "The average slope in a column.", _REPEATED),
        "within": _Option("COLUMN", "Give the last three for each of its levels.", _REPEATED),
    },
    "model": {
        "subset": _Option("EXPRESSION", 'Fit only the rows where this holds, as in "year > 2000".'),
        "weights": _Option("COLUMN", "Precision weights; in predict, those of the new rows."),
        "frequencies": _Option("COLUMN", "How many times each row occurred."),
        "ridge": _Option(
            "PENALTY", "Penalise the slopes' squares: a number, or auto.", {"type": _number_or_word}
        ),
        "lasso": _Option(
            "PENALTY", "Penalise the slopes' sizes: a number, or auto.", {"type": _number_or_word}
        ),
        "standardize": _Option(
            None,
            "Penalise slopes per standard deviation; the default with --lasso.",
            {"action": BooleanOptionalAction},
        ),
        "positive": _Option(None, "Keep slopes at 0 or above."),
        "collinear": _Option("MODE", "drop (the default), min_norm or error."),
        "cov": _Option(
            "KIND",
            "Standard errors: classical (the default), HC0 to HC3, NeweyWest or DriscollKraay.",
        ),
        "lags": _Option(
            "N", "For NeweyWest or DriscollKraay. By default, a rule of thumb.", _INTEGER
        ),
        "cluster": _Option(
            "COLUMN", "Cluster the errors. Give it twice for two ways.", {"action": "append"}
        ),
        "time": _Option(
            "COLUMN", "Whole numbers or dates, which lags, windows and those errors follow."
        ),
        "unit": _Option("COLUMN", "Splits the rows into series, such as a panel's firms."),
    },
    "many fits": {
        "by": _Option(
            "COLUMN", "Fit each group, and write CSV. Give it once for each.", {"action": "append"}
        ),
        "window": _Option(
            "LENGTH",
            "Fit at each row, on so many rows (252), a span of --time (90d), or all so far (all).",
            {"type": _number_or_word},
        ),
        "half_life": _Option(
            "LENGTH", "Fit at each row, with weights that fade.", {"type": _number_or_word}
        ),
        "min_rows": _Option("N", "Leave a window with fewer observations empty.", _INTEGER),
    },
    "solver": {
        "solver": _Option(
            "NAME",
            "auto (the default), direct, dual, iterative, bgd, sgd or minibatch.",
            {"default": "auto"},
        ),
        "scheduler": _Option("ADDRESS", "Have this Dask scheduler's workers read the files."),
    },
    "descent": {
        "learning_rate": _Option("RATE", "Run textbook descent at this rate.", _NUMBER),
        "epochs": _Option("N", "The most passes that descent may make.", _INTEGER),
        "batch_size": _Option("N", "Rows in a mini-batch.", _INTEGER),
        "tol": _Option("SHARE", "Stop this near the least loss; 0 runs every epoch.", _NUMBER),
        "seed": _Option("N", "For the order of the rows.", _INTEGER),
    },
    "reading": {
        "separator": _Option("CHARACTER", "What stands between fields."),
        "decimal": _Option("MARK", "The decimal mark: . or ,"),
        "encoding": _Option("NAME", "Such as utf-8, cp1252 or gbk."),
        "header": _Option(
            None, "Whether the first row holds names.", {"action": BooleanOptionalAction}
        ),
        "sheet": _Option("NAME", "A workbook's sheet."),
        "date_format": _Option("FORMAT", "Such as %%d/%%m/%%Y."),
        "missing": _Option(
            "MARK",
            "A mark for a missing value, in place of the usual ones. Give it once for each.",
            {"action": "append"},
        ),
        "skip": _Option(
            "LINES",
            "Leave out so many lines at the top (3), or lines by number (2,3 or 2-5 or 2,).",
            {"type": _count_or_lines},
        ),
        "rows": _Option("N", "Read at most this many rows of data.", _INTEGER),
        "text": _Option(
            "COLUMN", "Keep this column as text. Give it once for each.", {"action": "append"}
        ),
        "strip": _Option(
            "TEXT",
            "A unit or flag to take off numbers. Give it once for each.",
            {"action": "append"},
        ),
    },
}
_FORMULA = re.compile("(?s)[^-~].*[~～]")
_PRINTING = "json", "plot", "plot_kind", "plot_x", "plot_by"
# What each command does, its positional arguments, and its options beside those for reading.
_COMMANDS = {
    "fit": (
        "Fit a linear model to a table, and print its coefficients and statistics. Several "
        "formulas are set side by side.",
        ["data", "formula"],
        [
            *_PRINTING,
            "save",
            "report",
            "output",
            *GROUPS["table"],
            *GROUPS["estimates"],
            *GROUPS["model"],
            *GROUPS["many fits"],
            *GROUPS["solver"],
            *GROUPS["descent"],
        ],
    ),
    "predict": (
        "Write a saved model's prediction for each row of a table, as CSV.",
        ["model", "data"],
        ["output", "interval", "level", "scale", "weights"],
    ),
    "compare": (
        "Solve one problem directly and by each kind of gradient descent, side by side.",
        ["data", "formula"],
        [*_PRINTING, "subset", "time", "unit", "weights", "ridge", "learning_rate", "epochs"],
    ),
}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Without the usage, which would bury it."""
        self.exit(2, f"error: {message}\nSee '{self.prog} --help'.\n")


def parse(words: Sequence[str]) -> Namespace:
    """The arguments, with the name of the command in `command`. Help and mistakes exit."""
    about = "Fast least squares with ten correct digits and no tuning."
    root = _Parser("truefit", description=about, allow_abbrev=False)
    root.add_argument(
        "--version", action="version", version=f"truefit {__version__}", help="Show the version."
    )
    commands = root.add_subparsers(title="commands", metavar="COMMAND")
    for name, (about, positional, options) in _COMMANDS.items():
        parser = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        if name in words[:1]:
            flags = _add_arguments(parser, positional, [*options, *GROUPS["reading"]])
            # Only a command's own parser lets the formula come after an option, and that way
            # of parsing takes no notice of "--".
            read = parser.parse_known_args if "--" in words else parser.parse_known_intermixed_args
            found, others = read(words[1:], Namespace(command=name))
            if name == "fit":
                are_formulas = all(map(_FORMULA.match, [found.formula or "", *others]))
                found.further_formulas, others = (others, []) if are_formulas else ([], others)
            if others:
                parser.error(_unexpected(others, flags))
            return found
    root.parse_args(words)
    root.print_help(sys.stderr)
    raise SystemExit(2)


def given(arguments: Namespace, group: str) -> dict[str, Any]:
    """Those of a group's options that were given, by their names in Python."""
    values = {name: getattr(arguments, name, None) for name in GROUPS[group]}
    return {name: value for name, value in values.items() if value is not None}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _add_arguments(
    parser: ArgumentParser, positional: Sequence[str], options: Sequence[str]
) -> list[str]:
    formulas = "[formula ...]" if "table" in options else "[formula]"
    shown = [formulas if name == "formula" else name for name in positional]
    parser.usage = f"{parser.prog} {' '.join(shown).upper()} [options]"
    for name in positional:
        value, text, settings = _POSITIONAL[name]
        parser.add_argument(name, metavar=value, help=text, **settings)
    for title, members in GROUPS.items():
        group = parser.add_argument_group(title)
        for name in filter(options.__contains__, members):
            value, text, settings = members[name]
            form: Any = {"metavar": value} if value else {"action": "store_true", "default": None}
            group.add_argument(
                *["-o"] * (name == "output"), flag(name), help=text, **form | settings
            )
    return list(map(flag, options))


def _unexpected(words: Sequence[str], flags: Sequence[str]) -> str:
    from difflib import get_close_matches

    if option := next((word for word in words if re.match("-[-a-zA-Z]", word)), None):
        close = get_close_matches(option.partition("=")[0], flags, 1)
        return f"There is no option {option!r}." + "".join(f" Did you mean {c}?" for c in close)
    return f"{words[0]!r} is one argument too many. Put a formula or a glob in quotes."
