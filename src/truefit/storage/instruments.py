"""The records of a formula's stage, and of the tests of a fit with instruments."""

from collections.abc import Iterable, Sequence
from typing import Any

from truefit.model.instruments import (
    CRAGG_DONALD,
    InstrumentedColumn,
    InstrumentTest,
    Stage,
    first_stage_test,
)
from truefit.storage.fields import Fields


def tests_record(tests: Sequence[InstrumentTest]) -> dict[str, Any]:
    return {
        each.test: {"value": each.value, "df1": each.df1, "df2": each.df2, "p": each.p}
        for each in tests
    }


def read_tests(fields: Fields, instrumented: Iterable[str]) -> tuple[InstrumentTest, ...]:
    def read(name: str, own: Fields) -> InstrumentTest:
        df2 = own.count("df2") if own.has("df2") else None
        return InstrumentTest(name, own.number("value"), own.count("df1"), df2, own.number("p"))

    tests, leading = fields.part("tests"), [*map(first_stage_test, instrumented), CRAGG_DONALD]
    names = list(tests)
    fields.require("tests", len(names) > len(leading) and names[: len(leading)] == leading)
    return tuple(read(name, tests.part(name)) for name in names)


def stage_record(stage: Stage | None) -> Any:
    if not isinstance(stage, InstrumentedColumn):
        return stage
    variables, picks = zip(*stage.picks, strict=True)
    return {"response": stage.name, "variables": variables, "picks": picks}


def read_stage(fields: Fields) -> Stage | None:
    if not fields.has("stage"):
        return None
    if isinstance(fields.value("stage", str, dict), str):
        return fields.choice("stage", ["second"])
    own = fields.part("stage")
    variables, picks = own.sequence("variables", int), own.sequence("picks", int, str)
    own.require("picks", 0 < len(variables) == len(picks))
    return InstrumentedColumn(own.text("response"), tuple(zip(variables, picks, strict=True)))
