import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import xorcube as xc

ESTIMATORS = [
    xc.ImagePacker(),
    xc.ImagePacker(layout="rows_center"),
    xc.ImagePacker(layout="resize_gradient"),
    xc.TablePacker(7),
    xc.Augment(),
    xc.Augment(field_noise=0.1),
    xc.ReservoirEncoder(),
    xc.ReservoirEncoder(input_scaling=0.1),
    xc.CNNClassifier(),
    xc.CNNRegressor(),
    xc.LCNRegressor(),
    xc.FaceCodec(),
    xc.RidgeReadout(),
    xc.RidgeReadout(0.5),
    xc.RidgeReadout(task="classification"),
    xc.CubeClassifier(),
    xc.CubeRegressor(),
    xc.StreamReservoir(5),
    xc.ESNRegressor(reservoir=xc.StreamReservoir(6)),
    xc.ESNClassifier(reservoir=xc.StreamReservoir(5)),
]
ROW_INDEPENDENCE_CHECKS = [
    "methods_sample_order_invariance",
    "methods_subset_invariance",
    "fit1d",
    "fit2d_predict1d",
]
FIXED_WIDTH_CHECKS = ["n_features_in", "n_features_in_after_fitting", "classifiers_train"]


def get_expected_failed_checks(estimator):
    reasons = {}
    is_ridge = isinstance(estimator, xc.CubeRegressor | xc.RidgeReadout)
    if hasattr(estimator, "predict") and not (is_ridge and is_regressor(estimator)):
        reasons["sample_weight_equivalence_on_dense_data"] = "fit uses a validation split"
    if isinstance(estimator, xc.StreamReservoir | xc.ESNRegressor):
        reasons |= dict.fromkeys(ROW_INDEPENDENCE_CHECKS, "rows are the steps of one sequence")
    if isinstance(estimator, xc.ESNClassifier):
        reasons |= dict.fromkeys(FIXED_WIDTH_CHECKS, "sequences may have any length")
    return {f"check_{name}": reason for name, reason in reasons.items()}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=get_expected_failed_checks)
def test_check_estimator(estimator, check):
    check(estimator)


def test_grid_search_nested_parameters(wine):
    model = xc.CubeClassifier(reservoir=xc.ReservoirEncoder(dim=6), random_state=0)
    search = GridSearchCV(model, {"reservoir__input_scaling": [0, 0.5]}, cv=3).fit(*wine)
    assert search.best_estimator_.reservoir_.input_scaling == 0.5
    assert search.best_score_ > 0.9


def test_set_params_nested_none_raises():
    with pytest.raises(ValueError, match=r"reservoir__leak_rate.*pass an instance"):
        xc.CubeClassifier().set_params(reservoir__leak_rate=0.3)
    model = xc.CubeClassifier().set_params(reservoir=xc.ReservoirEncoder(), reservoir__dim=5)
    assert model.reservoir.dim == 5


def test_global_pandas_output_does_not_affect_components(wine):
    images = np.random.default_rng(0).random((8, 4, 4, 3))
    y = [0, 1] * 4
    with config_context(transform_output="pandas"):
        assert xc.CubeClassifier().fit(images, y).predict(images).tolist() == y
        assert len(xc.sensitivity_study(*wine, noise=[0], epochs=1).rows) == 6


def test_pipeline_with_pandas_output(digits):
    X, y = digits
    pipeline = make_pipeline(
        xc.ImagePacker(),
        xc.ReservoirEncoder(random_state=0),
        xc.RidgeReadout(task="classification"),
    )
    frame = pd.DataFrame(X.reshape(len(X), -1)).add_prefix("pixel")
    assert pipeline.set_output(transform="pandas").fit(frame, y).score(frame, y) > 0.95
    assert pipeline[-1].feature_names_in_[0] == "reservoirencoder0"


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_unfitted_estimator_raises(estimator):
    method = getattr(estimator, "transform", None) or estimator.predict
    with pytest.raises(NotFittedError, match="not fitted"):
        method(np.ones((2, 4)))


def test_predict_does_not_mutate_model(wine):
    model = xc.CubeClassifier(
        reservoir=xc.ReservoirEncoder(dim=5), readout=xc.CNNClassifier(epochs=2)
    ).fit(*wine)
    expected = pickle.dumps(model)
    model.predict_proba(wine[0])
    assert pickle.dumps(model) == expected
