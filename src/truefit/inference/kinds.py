"""Every kind of standard errors, by what users give as `cov`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

from truefit.base.arguments import check_choice
from truefit.base.errors import Error
from truefit.model.options import RobustErrors
from truefit.model.solution import Solution
from truefit.model.source import Source

if TYPE_CHECKING:
    from truefit.inference.meat import Meat

Cov: TypeAlias = Literal["classical", "HC0", "HC1", "HC2", "HC3"]


@dataclass(frozen=True)
class Sandwich:
    name: str

    def meats(self, solutions: Sequence[Solution], source: Source) -> "list[Meat]":
        from truefit.inference.robust import sandwich_meats

        return sandwich_meats(solutions, source, self.name)


def errors_named(cov: Cov, is_clustered: bool) -> RobustErrors | None:
    check_choice("cov", cov, get_args(Cov))
    if is_clustered and cov in ("HC2", "HC3"):
        raise Error(f"Clustered errors take cov='HC0' or 'HC1' (the default), not {cov!r}.")
    return Sandwich(cov) if is_clustered or cov != "classical" else None
