"""What a summary says of absorbed effects."""

from truefit.base.errors import listed
from truefit.inference.fitted import FittedModel
from truefit.model.effects import Absorbed
from truefit.views.text import counted, number, printable


def effects_statistics(model: FittedModel, absorbed: Absorbed) -> dict[str, str]:
    factors = [f"{printable(name)} ({counted(n, 'level')})" for name, n in absorbed.levels.items()]
    rank = f"rank {'' if absorbed.is_rank_exact else 'at most '}{absorbed.rank:,}"
    return {
        "R-squared within": number(model.r2_within),
        "Absorbed": f"{', '.join(factors)}; {rank}",
    }


def effects_notes(model: FittedModel, absorbed: Absorbed) -> list[str]:
    found = []
    if absorbed.singletons:
        found.append(
            f"Dropped {counted(absorbed.singletons, 'singleton')}: a row that is alone in its "
            "level says nothing of the slopes."
        )
    if model.is_all_effects:
        found.append(
            "The effects reproduce the response, which leaves the slopes and their tests nothing "
            "to explain."
        )
    if (dummies := model.dummies) and dummies.redundancy:
        found.append(dummies.redundancy)
    if not absorbed.is_rank_exact:
        found.append(
            "With so many levels in three factors or more, the rank of the effects is an upper "
            "bound. If it is too high, the standard errors are a little too large."
        )
    if dummies:
        has_errors = absorbed.level_weights is not None and not model.meat
        found.append(
            f"{listed(list(absorbed.levels))} had too many levels for columns, and "
            f"{'was' if len(absorbed.levels) == 1 else 'were'} absorbed."
            + " The levels and the intercept have no standard errors or tests."
            * (not has_errors)
        )
    return found
