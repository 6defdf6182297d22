"""Fits on a GPU, written once against the Array API. The rows stay there; summaries come back."""

from truefit.device.prediction import predict
from truefit.device.sources import array_sources, summarise_batch

__all__ = ["array_sources", "predict", "summarise_batch"]
