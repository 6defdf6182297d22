"""Formulas: text to terms, and a table's rows to the columns of a design."""

from truefit.formula.design import FormulaDesign
from truefit.formula.learning import Dropped, Learnt, learn

__all__ = ["Dropped", "FormulaDesign", "Learnt", "learn"]
