"""Formulas: text to terms, and a table's rows to the columns of a design."""

from truefit.formula.design import FormulaDesign
from truefit.formula.learning import Learnt, learn

__all__ = ["FormulaDesign", "Learnt", "learn"]
