"""From a source with the columns of both stages to their solutions."""

from functools import partial

from truefit.base.errors import require_observations
from truefit.model.instruments import StageColumns
from truefit.model.source import Source
from truefit.moments import Moments
from truefit.moments.summing import sum_rows
from truefit.solvers.instruments.spans import Spans
from truefit.solvers.instruments.stages import Stages


def solve_stages(source: Source, columns: StageColumns) -> Stages:
    """The rows are summed again if their moments are too coarse for the promises.

    That holds even of moments that suit any least-squares fit, since weak instruments magnify
    their errors.
    """
    design, moments = source.designs[0], source.moments()
    require_observations(moments.nobs)

    def spans_of(moments: Moments) -> Spans:
        return Spans.of(moments if design.intercept else moments.about_zero(), design, columns)

    if not moments.is_exact:
        spans = spans_of(moments)
        if all(each.is_sure_of_aliasing for each in spans.factors) and spans.is_identified:
            stages = Stages(spans, source.reread.route if source.reread else "fast")
            if stages.are_precise:
                return stages
        moments = source.exact_moments() if source.exact_moments else _sum_exactly(source)
    if not (spans := spans_of(moments)).is_identified:
        raise spans.identification_error(design.predictors, bool(design.absorbed_factors))
    return Stages(spans, "exact")


def _sum_exactly(source: Source) -> Moments:
    return source.partitions().fold(partial(sum_rows, exact=True), Moments.merge).centred()
