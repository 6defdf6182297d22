"""The record of what absorbed effects add to a solution."""

from typing import Any

from truefit.model.effects import Absorbed
from truefit.storage.fields import Fields


def absorbed_record(absorbed: Absorbed) -> dict[str, Any]:
    return {
        "levels": dict(absorbed.levels),
        "rank": int(absorbed.rank),
        "is_rank_exact": bool(absorbed.is_rank_exact),
        "cluster_rank": int(absorbed.cluster_rank),
        "singletons": int(absorbed.singletons),
        "within_shares": dict(absorbed.within_shares),
        "level_weights": absorbed.level_weights,
    }


def read_absorbed(fields: Fields) -> Absorbed:
    levels, shares = fields.part("levels"), fields.part("within_shares")
    fields.require("within_shares", len(list(shares)) == 1)
    return Absorbed(
        levels={name: levels.count(name) for name in levels},
        rank=fields.count("rank"),
        is_rank_exact=fields.flag("is_rank_exact"),
        cluster_rank=fields.count("cluster_rank"),
        singletons=fields.count("singletons"),
        within_shares={name: shares.number(name) for name in shares},
        level_weights=fields.optional_floats("level_weights", -1),
    )
