"""Column names: stripped, present and distinct."""

from collections.abc import Iterable, Mapping, Sequence

from truefit.base.errors import DataError, listed


def name_columns(headings: Iterable[object], notes: list[str]) -> list[str]:
    """Names for the columns. As in R, a blank one is V and its position, and a repeat ends .1."""
    given = [str(heading).strip() for heading in headings]
    reserved = set(given)
    if len(reserved) == len(given) and "" not in reserved:
        return given
    names: dict[str, None] = {}
    repeats = []
    for position, heading in enumerate(given, 1):
        name = stem = heading or f"V{position}"
        suffix = 0
        while name in names or (name != heading and name in reserved):
            suffix += 1
            name = f"{stem}.{suffix}"
        names[name] = None
        if heading and suffix:
            repeats.append(name)
    if repeats:
        notes.append(f"Columns that repeat an earlier name are called {listed(repeats)}.")
    return list(names)


def with_unnamed(
    index: Iterable[str], headings: Iterable[object], names: Iterable[str]
) -> list[str]:
    """The columns of an index, and a first one with no heading, as pandas and R write theirs."""
    first = next(iter(headings), None)
    return [*index, next(iter(names))] if isinstance(first, str) and not first else [*index]


def require_columns(wanted: Sequence[str], present: Mapping[str, object], data: str) -> None:
    if absent := [name for name in wanted if name not in present]:
        raise DataError(
            f"There is no column {listed(absent)} in {data}, which has {listed(list(present))}."
        )
