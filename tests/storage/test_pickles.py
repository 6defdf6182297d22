"""A pickled Fit or Accumulator is a versioned record, and comes back with the same bits."""

import copy
import io
import pickle

import joblib
import numpy as np
import pytest
from storage.saved import FITS, TALL, X, Y, assert_same

import truefit
from truefit.sklearn import LinearRegression

pytestmark = pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")


def unpickled(value):
    """It may name only what later releases promise to keep."""

    class Strict(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("truefit"):
                assert name in ("Fit", "Accumulator", "restore_factor", "LinearRegression")
            return super().find_class(module, name)

    return Strict(io.BytesIO(pickle.dumps(value))).load()


@pytest.mark.parametrize("name", FITS)
def test_a_fit(name):
    fit, data = FITS[name]()
    for restore in unpickled, copy.deepcopy, copy.copy:
        assert_same(restore(fit), fit, data)


@pytest.mark.parametrize("restore", [unpickled, copy.deepcopy])
def test_fits_of_one_call_can_still_go_on_together(restore):
    X, Y = TALL[:, :30], TALL[:, 30:50]
    fits, whole = truefit.fit_many(X[:300], Y[:300]), np.linalg.lstsq(np.c_[np.ones(400), X], Y)[0]
    resumed = truefit.Accumulator.resume(*restore(fits)).add(X[300:], Y[300:]).fit_many()
    np.testing.assert_allclose([each.params for each in resumed], whole.T, atol=1e-13)
    model = restore(LinearRegression().fit(X[:300], Y[:300])).partial_fit(X[300:], Y[300:])
    np.testing.assert_allclose(model.coef_, whole[1:].T, atol=1e-13)
    assert len(pickle.dumps(fits)) < 2 * len(pickle.dumps(fits[0]))


def test_a_model_mapped_from_disk(tmp_path):
    fit, data = FITS["wide"]()
    joblib.dump(fit, tmp_path / "fit")
    assert_same(joblib.load(tmp_path / "fit", mmap_mode="r"), fit, data)


@pytest.mark.parametrize("restore", [unpickled, copy.deepcopy, copy.copy])
def test_an_accumulator(restore):
    assert restore(truefit.Accumulator()).nobs == 0
    accumulator = truefit.Accumulator().add(X[:5, :3], Y[:5], np.zeros(5))
    for rows in slice(20), slice(20, 40):
        restored = restore(accumulator)
        fits = [each.add(X[rows, :3], Y[rows]).fit_many()[1] for each in (restored, accumulator)]
        assert fits[0].vcov.tobytes() == fits[1].vcov.tobytes()
        assert (fits[0].nobs, fits[0].summary()) == (rows.stop, fits[1].summary())


def test_an_accumulator_remembers_what_its_fit_left_unchecked():
    X = np.random.default_rng(0).normal(size=(100_000, 16))
    resumed = truefit.Accumulator.resume(truefit.fit(X, X.sum(axis=1), ridge=1e5))
    with pytest.raises(truefit.DataError, match="more precise moments"):
        unpickled(resumed).fit()


@pytest.mark.parametrize("value", [truefit.Accumulator(), truefit.fit([1, 2, 3], [1, 2, 4])])
def test_a_newer_format_is_refused(value):
    with pytest.raises(truefit.DataError, match="format 3, by a newer truefit"):
        copy.copy(value).__setstate__(value.__getstate__() | {"format": 3})


def test_resuming_from_a_list():
    with pytest.raises(truefit.Error, match=r"not from list.*resume\(\*fits\)"):
        truefit.Accumulator.resume(truefit.fit_many(X[:, :2], Y))
