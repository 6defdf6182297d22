"""A new transform needs only its own code and a registration."""

from dataclasses import dataclass
from typing import NamedTuple

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest

import truefit
from truefit.formula import cases
from truefit.formula.transforms import TRANSFORMS
from truefit.formula.transforms.protocol import Learner, Transform


@dataclass
class Range(Learner):
    """Of the values above a floor."""

    floor: float = -np.inf
    least: float = np.inf
    most: float = -np.inf

    def add(self, x, frequencies):
        self.least = min([self.least, *x[x > self.floor].tolist()])
        self.most = max(self.most, x.max().item())

    def merge(self, later):
        return Range(self.floor, min(self.least, later.least), max(self.most, later.most))


class Knots(NamedTuple):
    low: float
    high: float

    def to_json(self):
        return self._asdict()


class Unit(Transform):
    """From 0 to 1."""

    def learner(self, date_unit):
        return Range()

    def finish(self, learner):
        return Knots(learner.least, learner.most)

    def apply(self, x, state):
        return (x - state.low) / (state.high - state.low)

    def restore(self, record):
        return Knots(**record)


class Hinges(Unit):
    """Two columns, about the middle of the range."""

    suffixes = ("[below]", "[above]")

    def apply(self, x, state):
        z = x - sum(state) / 2
        return [np.minimum(z, 0), np.maximum(z, 0)]


class Bands(Unit):
    """A category, cut at the middle of the range and, by a second pass, of its upper half."""

    kind = "text"

    def finish(self, learner):
        middle = (learner.least + learner.most) / 2
        return Range(middle) if learner.floor == -np.inf else Knots(learner.floor, middle)

    def apply(self, x, state):
        levels = ["low", "middle", "high"]
        return pl.Series(levels, dtype=pl.Enum(levels)).gather(np.searchsorted(state, x))


@pytest.fixture(autouse=True)
def _register(monkeypatch):
    for name, transform in {"unit": Unit, "hinges": Hinges, "bands": Bands}.items():
        monkeypatch.setitem(TRANSFORMS, name, transform)


def by_hand(data, new):
    """The model matrix of `new`, with what `data` teaches."""
    x, z, w = (data[name].to_numpy() for name in "xzw")
    hinge = (new["z"].to_numpy() - z.mean()) / z.std(ddof=1)
    hinge -= ((z.min() + z.max()) / 2 - z.mean()) / z.std(ddof=1)
    middle = (w.min() + w.max()) / 2
    upper = (w[w > middle].min() + w.max()) / 2
    return np.column_stack(
        [
            np.ones(len(new)),
            np.exp((new["x"] - x.min()) / np.ptp(x)),
            np.minimum(hinge, 0),
            np.maximum(hinge, 0),
            (new["w"] > middle) & (new["w"] <= upper),
            new["w"] > upper,
        ]
    )


@pytest.mark.parametrize("form", ["frame", "file", "dask"])
def test_new_transforms_fit_predict_save_and_load(form, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    frame, new = (pl.DataFrame(random.normal(size=(n, 4)), list("yxzw")) for n in (900, 20))
    data = frame = frame.sort("w")  # so that no block shows the whole range
    if form == "file":
        monkeypatch.setattr(cases, "_MOST_MADE_VALUES", 1)  # blocks of 256 rows
        frame.write_csv(data := tmp_path / "data.csv")
    elif form == "dask":
        data = dd.from_pandas(frame.to_pandas(), npartitions=4)

    fit = truefit.lm("y ~ exp(unit(x)) + hinges(scale(z)) + bands(w)", data)
    assert fit.names[1:] == [
        "exp(unit(x))",
        "hinges(scale(z))[below]",
        "hinges(scale(z))[above]",
        "bands(w)[middle]",
        "bands(w)[high]",
    ]
    expected = np.linalg.lstsq(by_hand(frame, frame), frame["y"].to_numpy())[0]
    np.testing.assert_allclose(fit.params, expected, rtol=1e-9)
    fit.save(tmp_path / "model.json")
    for each in fit, truefit.load(tmp_path / "model.json"):
        np.testing.assert_allclose(each.predict(new), by_hand(frame, new) @ expected, atol=1e-11)


def test_a_transform_of_several_columns_is_refused_in_arithmetic():
    with pytest.raises(truefit.FormulaError, match="'hinges' makes a term"):
        truefit.lm("y ~ log(hinges(x))", {"y": [1, 2, 4], "x": [1, 2, 3]})
