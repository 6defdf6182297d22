"""`solver="bgd"`, `"sgd"` and `"minibatch"`, or a `GradientDescent`."""

from dataclasses import dataclass

from truefit.base.errors import Error
from truefit.model.descent_settings import GradientDescent
from truefit.model.options import Feature, Options, Solver
from truefit.model.solution import Solution
from truefit.model.source import Ability, Source
from truefit.moments import MAX_COLUMNS

CHEAP_MOMENTS = 500  # columns, past which a sparse matrix's moments cost far more than the steps


@dataclass(frozen=True)
class DescentSolver(Solver):
    title = "Gradient descent"
    honours = frozenset([Feature.RIDGE, Feature.CROSS_VALIDATED_RIDGE])

    settings: GradientDescent

    def solve(self, source: Source, options: Options) -> list[Solution]:
        from truefit.solvers.descent.engine import descend

        settings, is_wide = self.settings, self._is_wide(source, options)
        if settings.batch_size:
            source.require(Ability.MINIBATCHES, "Stochastic or mini-batch descent")
        if settings.batch_size == 1:
            source.require(Ability.BLOCKS, "Descent by single rows")
        if not is_wide:
            return descend(source, settings, options.penalty)
        from truefit.solvers.descent.wide.engine import descend_widely

        ability = Ability.BLOCKS if settings.batch_size else Ability.PARTITIONS
        source.require(ability, "Descent on so many columns")
        return descend_widely(source, settings, options.penalty.strength)

    def _is_wide(self, source: Source, options: Options) -> bool:
        """Whether to do without the moments, which some settings need."""
        settings = self.settings
        needs = {
            "momentum": settings.momentum,
            "adam": settings.adam,
            "average": settings.average,
            "keep_step_losses": settings.keep_step_losses,
            "keep_path='steps'": settings.keep_path == "steps",
            "ridge='auto'": Feature.CROSS_VALIDATED_RIDGE in options.features(),
        }
        need = next((name for name, is_asked in needs.items() if is_asked), None)
        if need and source.width > MAX_COLUMNS:
            raise Error(
                f"Gradient descent honours {need} on at most {MAX_COLUMNS:,} columns, "
                f"and there are {source.width:,}."
            )
        return not need and source.width > (CHEAP_MOMENTS if source.is_sparse else MAX_COLUMNS)
