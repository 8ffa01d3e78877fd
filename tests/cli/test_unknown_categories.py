"""A new or missing category gives the frequency-weighted mean over the known ones."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import run_cli, run_cli_csv
from fitted_models import MIXED
from scipy.special import expit

import xorcube as xc

pytestmark = pytest.mark.filterwarnings("ignore:Most values of")

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "size": RNG.uniform(40, 120, 320),
        "region": np.tile(["north", "north", "south", "west"], 80),
        "color": RNG.choice(["red", "blue"], 320),
    }
)


def fit_model(target):
    TABLE.assign(y=target).to_csv("train.csv", index=False)
    run_cli("fit", "train.csv", "-t", "y", "--holdout", 0, "-o", "model")
    return xc.load("model")


def test_regression_averages_over_known_categories():
    fit_model(3 * TABLE["size"] + TABLE.region.map({"north": 10, "south": 0, "west": -10}))
    Path("new.csv").write_text("size,region,color\n80,east,red\n80,,red\n80,east,\n80,west,green\n")
    actual = run_cli_csv("predict", "model", "new.csv").prediction
    np.testing.assert_allclose(actual, [242.5, 242.5, 242.5, 230], atol=0.5)


def test_new_value_of_irrelevant_feature_changes_no_class():
    labels = np.where(TABLE["size"] > 80, "large", "small")
    model = fit_model(labels)
    table = TABLE.assign(color="green")
    assert model.score(table, labels) > 0.98
    probabilities = model.predict_proba(table)
    np.testing.assert_array_equal(
        model.predict(table), model.classes_[probabilities.argmax(axis=1)]
    )
    np.testing.assert_allclose(expit(model.decision_function(table)), probabilities[:, 1])


def test_prediction_does_not_depend_on_other_rows():
    model = fit_model(TABLE["size"] * (TABLE.region == "north") + (TABLE.color == "red"))
    table = pd.DataFrame(
        {"size": 80, "region": ["east", "west", "east"], "color": ["red", "x", "x"]}
    )
    expected = [model.predict(table[index : index + 1])[0] for index in range(3)]
    np.testing.assert_allclose(model.predict(table), expected)


def test_format_1_model_recovers_frequencies():
    model = xc.load(Path(__file__).parents[1] / "stored/format-1/CubeClassifier-table.xcube")
    kind = model.table_.encodings_[-1]
    np.testing.assert_allclose(
        kind.frequencies, MIXED.kind.value_counts(normalize=True, sort=False)
    )
