"""The words of a collinearity warning, whichever solver found the relations."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from truefit.base.errors import listed
from truefit.model.design import Design

INTERCEPT = -1  # its position among the predictors
_MOST_COLUMNS = 3  # of one term to be named singly; past this the term is named
_MOST_SENTENCES = 4


def describe_relations(design: Design, relations: Mapping[int, Collection[int]]) -> str:
    """Sentences that name both sides of each relation.

    `relations` gives, for each aliased predictor's position, those of the predictors that
    reproduce it, perhaps with `INTERCEPT`. A constant column has none.
    """
    term_of = {position: term for term, own in design.terms.items() for position in own}
    constants = [position for position, others in relations.items() if not len(others)]
    by_term: defaultdict[str | None, list[int]] = defaultdict(list)
    for position, others in relations.items():
        if len(others):
            by_term[term_of.get(position)].append(position)
    # Terms that the same terms reproduce share a sentence, and so do all after the first few.
    by_cause: defaultdict[frozenset[str | None], list[int]] = defaultdict(list)
    for positions in by_term.values():
        cause = frozenset(term_of.get(other) for each in positions for other in relations[each])
        has_sentence = cause in by_cause or len(by_cause) < _MOST_SENTENCES - 1
        by_cause[cause if has_sentence else frozenset()] += positions

    sentences = []
    for positions in by_cause.values():
        verb = "is a linear combination" if len(positions) == 1 else "are linear combinations"
        others = {other for each in positions for other in relations[each]}
        causes = name_columns(design, others) + " and the effects" * bool(design.absorbed_factors)
        sentences.append(f"{name_columns(design, positions)} {verb} of {causes}.")
    if constants:
        verb = "is" if len(constants) == 1 else "are"
        state = "constant" if design.intercept else "all zeros"
        if design.absorbed_factors:
            state = f"reproduced by the effects of {listed(design.absorbed_factors)}"
        sentences.append(f"{name_columns(design, constants)} {verb} {state}.")
    return " ".join(sentences)


def name_columns(design: Design, positions: Collection[int]) -> str:
    """A short list of predictors, in which many columns of one term go by the term's name."""
    term_of = {position: term for term, own in design.terms.items() for position in own}
    by_term: defaultdict[str, list[int]] = defaultdict(list)
    for position in sorted(set(positions) - {INTERCEPT}):
        by_term[term_of.get(position, design.predictors[position])].append(position)
    names: list[str] = ["Intercept"] if INTERCEPT in positions else []
    counts = {}
    for term, own in by_term.items():
        if len(own) > _MOST_COLUMNS:
            counts[term] = len(own)
        else:
            names += [design.predictors[position] for position in own]
    phrases = [f"{count:,} columns of {term!r}" for term, count in counts.items()]
    if len(phrases) > _MOST_SENTENCES:
        phrases = [f"{sum(counts.values()):,} columns of {listed(list(counts))}"]
    return " and ".join([listed(names), *phrases] if names else phrases)


def too_few_rows(nobs: int, rank: int | None, parameters: int, is_shortest: bool = True) -> str:
    """For data with no more rows than columns, whose rank may not be known."""
    determined = "fewer than" if rank is None else f"only {rank:,} of"
    which = "the shortest slopes that fit" if is_shortest else "some of many slopes that fit"
    return (
        f"{nobs:,} observations determine {determined} {parameters:,} parameters. These are "
        f"{which}. To predict well, use ridge, such as ridge='auto'."
    )
