"""What the summary and the report say of a fit's instruments."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from truefit.base.errors import Error, listed
from truefit.inference.fitted import FittedModel
from truefit.model.instruments import CRAGG_DONALD, InstrumentTest
from truefit.views.text import number, p_value

if TYPE_CHECKING:
    import polars as pl

_STRONG = 10  # Staiger and Stock's rule of thumb for a first-stage F
_REJECTED = 0.05
_MOST_FIRST_STAGES = 8
_CLASSICAL = (CRAGG_DONALD, "Sargan")  # whatever the fit's kind of errors


def tests_frame(model: FittedModel) -> "pl.DataFrame":
    import polars as pl

    if not model.instrumentation:
        raise Error("iv_tests needs a fit with instruments, such as 'y ~ x | price ~ tax'.")
    schema = dict(zip(InstrumentTest._fields, (str, float, int, int, float), strict=True))
    return pl.DataFrame(list(model.instrumentation.tests), schema, orient="row")


def instrument_statistics(model: FittedModel) -> dict[str, str]:
    """The tests that apply, by their labels. Of many first stages, only the weakest."""
    if not model.instrumentation:
        return {}
    first_stages, others = _tests(model)
    shown = sorted(first_stages, key=lambda test: test.value)[:_MOST_FIRST_STAGES]
    figures = {}
    for test in [*(each for each in first_stages if each in shown), *others]:
        # For one instrumented column, Cragg and Donald's is the classical first-stage F.
        is_repeat = test.test == CRAGG_DONALD and len(first_stages) == 1 and not model.meat
        if test.df1 and not is_repeat:
            kind = " (classical)" * bool(model.meat and test.test in _CLASSICAL)
            figures[test.test[0].upper() + test.test[1:] + kind] = _outcome(test)
    return figures


def instrument_concerns(model: FittedModel) -> Iterator[tuple[str, str]]:
    """The topic and the sentences of each."""
    if not model.instrumentation:
        return
    first_stages, (cragg_donald, *others) = _tests(model)
    names = model.instrumentation.first_stages
    weak = {x: test for x, test in zip(names, first_stages, strict=True) if test.value < _STRONG}
    outcome = "The estimates may be biased towards least squares, and their errors too small."
    if weak:
        least = number(min(test.value for test in weak.values()), 3)
        finding = f"the first-stage F is below {_STRONG} for {listed(list(weak))} ({least})"
        if cragg_donald.value < _STRONG:
            finding += f", and Cragg-Donald's is {number(cragg_donald.value, 3)}"
        yield "Weak instruments", f"The instruments are weak: {finding}. {outcome}"
    elif cragg_donald.value < _STRONG:
        finding = f"the Cragg-Donald F is {number(cragg_donald.value, 3)}, below {_STRONG}"
        if len(first_stages) > 1:
            finding += ", so they hardly tell the instrumented columns apart"
        yield "Weak instruments", f"The instruments are weak: {finding}. {outcome}"
    elif any(math.isnan(test.value) for test in first_stages):
        yield (
            "Untested instruments",
            "A first-stage F is NaN because its covariance is singular: it has too few clusters "
            "or rows for so many instruments.",
        )
    if (test := others[-1]).p < _REJECTED:
        yield (
            "Instruments disagree",
            f"The instruments lead to different estimates ({test.test} p {p_value(test.p)}), so "
            "some of them may be invalid.",
        )


def _tests(model: FittedModel) -> tuple[list[InstrumentTest], list[InstrumentTest]]:
    assert model.instrumentation
    first_stages, tests = model.instrumentation
    return list(tests[: len(first_stages)]), list(tests[len(first_stages) :])


def _outcome(test: InstrumentTest) -> str:
    if test.test == CRAGG_DONALD:
        return number(test.value)
    degrees = f"{test.df1:,}" if test.df2 is None else f"{test.df1:,} and {test.df2:,}"
    noun = "degree" if degrees == "1" else "degrees"
    return f"{number(test.value)} on {degrees} {noun} of freedom, p {p_value(test.p)}"
