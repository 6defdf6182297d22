"""Batch, stochastic and mini-batch gradient descent, as one engine."""

from truefit.descent.engine import descend
from truefit.descent.loss import loss_and_gradient
from truefit.descent.settings import SHORTHANDS, GradientDescent

__all__ = ["SHORTHANDS", "GradientDescent", "descend", "loss_and_gradient"]
