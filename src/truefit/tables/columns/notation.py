"""How a column is written, which a model keeps so that it reads new data in the same way."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import reduce
from itertools import chain
from typing import Literal, NamedTuple

from truefit.base.errors import DataError, listed
from truefit.sources.objects import Kind
from truefit.tables.options import ReadOptions


class Notation(NamedTuple):
    """What the user has said of a column, and what its values have shown."""

    missing: tuple[str, ...] | None = None  # the marks, in place of the usual ones
    levels: tuple[str, ...] = ()  # usual marks, such as NA or None, that are levels here
    affixes: tuple[str, ...] = ()  # the units and flags named by the option `strip`
    decimal: str | None = None
    doubts_points: bool = False  # as in 1.060 beside 920
    # All like 920, or all like 1.060. Each is clear alone, and in doubt beside the other.
    thousands_sign: Literal["hundreds", "points"] | None = None
    symbols: tuple[str, ...] = ()  # a currency's or %. Parts that differ make it several.
    date_format: str | None = None
    other_formats: tuple[str, ...] = ()  # that fit as well, in another order
    has_mixed_dates: bool = False  # parts show different formats, so they settle no other's
    is_inferred: bool = False  # the decimal mark or format, so another file may show its own
    years: tuple[int, int] | None = None  # the first and last that two digits can stand for
    codes: tuple[tuple[str, str], ...] = ()  # the number behind each label of a statistical file
    is_empty: bool = False  # as far as was seen, so that it shows nothing
    is_verbatim: bool = False  # named by the option `text`
    is_index: bool = False  # a pandas index, stored as a column

    @classmethod
    def of(cls, options: ReadOptions) -> "Notation":
        missing = None if options.missing is None else tuple(options.missing)
        return cls(
            missing,
            affixes=options.strip or (),
            decimal=options.decimal,
            date_format=options.date_format,
        )

    def merge(self, later: "Notation") -> "Notation":
        """Of two parts of one column."""
        if self.is_empty or later.is_empty:
            return later if self.is_empty else self
        symbols = {*(self.symbols or [""]), *(later.symbols or [""])}
        years = self.years or later.years
        if self.years and later.years:
            years = max(self.years[0], later.years[0]), min(self.years[1], later.years[1])
        dated = min(self, later, key=lambda part: (not part.date_format, bool(part.other_formats)))
        shown = {self.shown_format, later.shown_format} - {None}
        return self._replace(
            missing=later.missing if self.missing is None else self.missing,
            affixes=self.affixes or later.affixes,
            decimal="," if later.decimal == "," else self.decimal or later.decimal,
            symbols=tuple(sorted(symbols)) if any(symbols) else (),
            is_inferred=self.is_inferred or later.is_inferred,
            thousands_sign=self.thousands_sign or later.thousands_sign,
            date_format=dated.date_format,
            other_formats=dated.other_formats,
            has_mixed_dates=len(shown) > 1 or self.has_mixed_dates or later.has_mixed_dates,
            codes=self.codes if self.codes == later.codes else (),
            years=years,
            levels=tuple(sorted({*self.levels, *later.levels})),
            is_index=self.is_index or later.is_index,
        )

    @property
    def shown_format(self) -> str | None:
        """The format of the dates, unless their order is in doubt."""
        return None if self.other_formats or self.has_mixed_dates else self.date_format

    def overridden(self, own: "Notation") -> "Notation":
        """A fit's notation, for new data that has its `own`."""
        return self._replace(
            missing=self.missing if own.missing is None else own.missing,
            affixes=own.affixes or self.affixes,
            decimal=own.decimal or self.decimal,
            date_format=own.date_format or self.date_format,
            other_formats=own.other_formats if own.date_format else self.other_formats,
            codes=own.codes or self.codes,
        )


# What pandas calls an index that it has saved, when another program or call has read it back.
_is_index_name = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__").fullmatch
PLAIN = Notation()
Notations = Mapping[str, Notation]  # by column. One that is absent is PLAIN.


def stated_notations(
    options: ReadOptions | None, kinds: Mapping[str, Kind], index: Collection[str] = ()
) -> dict[str, Notation]:
    """For a table whose columns have types, where all options but `missing` are about text."""
    notations: dict[str, Notation] = {}
    if options is not None:
        stated = Notation.of(options)
        if stated.missing is not None:
            notations = dict.fromkeys(kinds, Notation(stated.missing))
        if given := [x for x in ("decimal", "date_format", "strip") if vars(options)[x]]:
            if not (texts := [name for name, kind in kinds.items() if kind == "text"]):
                raise DataError(f"The option {given[0]} does not apply to data with no text.")
            notations |= dict.fromkeys(texts, stated)
        notations |= dict.fromkeys(options.text or (), Notation(stated.missing, is_verbatim=True))
    for name in (*index, *filter(_is_index_name, kinds)):
        notations[name] = notations.get(name, PLAIN)._replace(is_index=True)
    return notations


def require_one_symbol(name: str, notation: Notation) -> None:
    if len(notation.symbols) > 1:
        symbols = listed([symbol or "no symbol" for symbol in notation.symbols])
        raise DataError(f"The files give {name!r} with {symbols}. Convert them to one unit.")


def merged_notations(parts: Iterable[Notations]) -> dict[str, Notation]:
    parts = list(parts)
    return {
        name: reduce(Notation.merge, dict.fromkeys(part.get(name, PLAIN) for part in parts))
        for name in dict.fromkeys(chain.from_iterable(parts))
    }
