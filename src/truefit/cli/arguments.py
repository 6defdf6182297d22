"""The arguments and options that the commands share, with their help."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def _option(panel: str, text: str, metavar: str | None = None, *names: str) -> Any:
    return Option(*names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A text, Parquet or Excel file, a quoted glob, or - for standard input.",
    ),
]
Formula = Annotated[
    str | None,
    Argument(
        metavar="[FORMULA]",
        help='Such as "log(price) ~ area + city". By default, the last column on the others.',
        show_default=False,
    ),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A file from 'truefit fit --save'.")]

Json = Annotated[bool, _option("Output", "Print one JSON object.", None, "--json")]
Save = Annotated[Path | None, _option("Output", "Save the model, for 'truefit predict'.", "MODEL")]
Plot = Annotated[
    Path | None, _option("Output", "Draw a picture: .png, .svg, .pdf or .gif.", "IMAGE")
]
PlotKind = Annotated[
    str, _option("Output", "Which picture, such as loss, path, residuals or qq.", "KIND")
]
Report = Annotated[Path | None, _option("Output", "Write a one-page HTML report.", "PAGE")]
Output = Annotated[
    Path | None, _option("Output", "Write here, not to standard output.", "FILE", "--output", "-o")
]
Interval = Annotated[
    str | None, _option("Output", "Add lower and upper: prediction or confidence.", "KIND")
]
Level = Annotated[
    float | None, _option("Output", "The interval's coverage, by default 0.95.", "LEVEL", "--level")
]

Weights = Annotated[str | None, _option("Model", "Precision weights.", "COLUMN")]
Frequencies = Annotated[str | None, _option("Model", "How many times each row occurred.", "COLUMN")]
Ridge = Annotated[
    str, _option("Model", "Penalise the slopes' squares: a number, or auto.", "PENALTY")
]
Positive = Annotated[bool, _option("Model", "Keep slopes at 0 or above.", None, "--positive")]
Collinear = Annotated[str, _option("Model", "drop (the default), min_norm or error.", "MODE")]
Cov = Annotated[
    str, _option("Model", "Standard errors: classical (the default), or HC0 to HC3.", "KIND")
]
Cluster = Annotated[
    list[str] | None, _option("Model", "Cluster the errors. Give it twice for two ways.", "COLUMN")
]

Scheduler = Annotated[
    str | None, _option("Solver", "Have this Dask scheduler's workers read the files.", "ADDRESS")
]
Solver = Annotated[
    str, _option("Solver", "auto (the default), direct, iterative, bgd, sgd or minibatch.", "NAME")
]
Rate = Annotated[float | None, _option("Solver", "Run textbook descent at this rate.", "RATE")]
Epochs = Annotated[int | None, _option("Solver", "The most passes that descent may make.", "N")]
BatchSize = Annotated[int | None, _option("Solver", "Rows in a mini-batch.", "N")]
Tol = Annotated[
    float | None, _option("Solver", "Stop this near the least loss; 0 runs every epoch.", "SHARE")
]
Seed = Annotated[int | None, _option("Solver", "For the order of the rows.", "N")]

Separator = Annotated[str | None, _option("Reading", "What stands between fields.", "CHARACTER")]
Decimal = Annotated[str | None, _option("Reading", "The decimal mark: . or ,", "MARK")]
Encoding = Annotated[str | None, _option("Reading", "Such as utf-8, cp1252 or gbk.", "NAME")]
Header = Annotated[
    bool | None,
    _option("Reading", "Whether the first row holds names.", None, "--header/--no-header"),
]
Sheet = Annotated[str | None, _option("Reading", "A workbook's sheet, by name or number.", "NAME")]
DateFormat = Annotated[str | None, _option("Reading", "Such as %d/%m/%Y.", "FORMAT")]
