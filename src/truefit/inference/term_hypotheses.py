"""The hypothesis that a whole term has no effect."""

import numpy as np
import scipy.linalg

from truefit.inference.aliasing import involvement
from truefit.inference.fitted import FittedModel
from truefit.inference.restrictions import Restrictions, orthonormal, zero_parameters

_NEGLIGIBLE = 1e-9  # of a relation among columns that are scaled to one spread


class TermHypotheses:
    """A term that is wholly aliased counts as left out of the model. The aliased columns of any
    other still belong to it, or else a test would depend on which of its levels gave way."""

    def __init__(self, model: FittedModel) -> None:
        self._covariance, self._factor = model.covariance, model.covariance.factor
        self._width = 1 + len(model.slopes)
        self._place_of = np.full(self._width, -1)
        self._place_of[self._factor.kept] = np.arange(len(self._factor.kept))
        every = {term: np.add(own, 1, dtype=np.intp) for term, own in model.design.terms.items()}
        self.columns = {term: own for term, own in every.items() if len(self._places(own))}
        self.is_left_out = ~np.isin(self._factor.aliased, self._columns_of(list(self.columns)))

    def weights(self, term: str) -> np.ndarray:
        """On [intercept, slopes], of the combinations that are zero if the term has no effect."""
        return self._on_parameters(*self._determined([term] * (term in self.columns)))

    def restrictions(self, term: str, above: list[str]) -> tuple[Restrictions | None, int, int]:
        """Those for the terms `above` and then what this one adds, with the number of each."""
        above = [other for other in above if other in self.columns]
        places, first = self._places(self._columns_of([*above, term])), self._determined(above)
        count, relations = len(first[0]), self._relations([*above, term], places)
        if first[1] is None and not relations.any():
            return zero_parameters(self._covariance, places), count, len(places) - count
        earlier = np.eye(count) if first[1] is None else first[1]
        earlier = np.pad(earlier, ((0, 0), (0, len(places) - count)))
        own = _null_space(np.vstack([relations, earlier]))
        weights = self._on_parameters(places, np.vstack([earlier, own]))
        found = orthonormal(self._covariance, weights, np.zeros(len(weights))) if len(own) else None
        return found, len(earlier), len(own)

    def _determined(self, terms: list[str]) -> tuple[np.ndarray, np.ndarray | None]:
        """The terms' places among the kept columns, and the combinations of these that no other
        term could stand in for. None stands for all."""
        places = self._places(self._columns_of(terms))
        relations = self._relations(terms, places)
        return places, _null_space(relations) if relations.any() else None

    def _relations(self, terms: list[str], places: np.ndarray) -> np.ndarray:
        """How the other terms' aliased columns rest on these, with all scaled to one spread."""
        factor = self._factor
        others = ~self.is_left_out & ~np.isin(factor.aliased, self._columns_of(terms))
        if not (others := others & factor.is_varying(factor.aliased)).any():
            return np.zeros((0, len(places)))
        relations = (factor.relations * involvement(factor))[np.ix_(others, places)]
        return (
            relations
            * factor.spreads[factor.kept[places]]
            / factor.spreads[factor.aliased[others], None]
        )

    def _on_parameters(self, places: np.ndarray, combinations: np.ndarray | None) -> np.ndarray:
        factor, columns = self._factor, self._factor.kept[places]
        if combinations is None:
            own = np.eye(len(places))
        else:
            own = np.ldexp(
                combinations * factor.spreads[columns], factor.moments.scaling.exponents[columns]
            )
        weights = np.zeros((len(own), self._width))
        weights[:, columns] = own
        return weights

    def _columns_of(self, terms: list[str]) -> np.ndarray:
        return np.concatenate([np.empty(0, np.intp), *(self.columns[term] for term in terms)])

    def _places(self, columns: np.ndarray) -> np.ndarray:
        places = self._place_of[columns]
        return places[places >= 0]


def _null_space(matrix: np.ndarray) -> np.ndarray:
    return scipy.linalg.null_space(matrix, _NEGLIGIBLE).T
