from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from fitted_models import DATED_TABLE, FRAME, LABELS, MIXED, VALUES
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import xorcube as xc

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "stored/format-1"


@parametrize_with_checks([xc.TableEncoder()])
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize("library", ["pandas", "pyarrow", "polars"])
def test_transform_invariant_to_frame_library(library):
    frame = DATED_TABLE.assign(day=pd.to_datetime(DATED_TABLE.day), flag=FRAME.a > 0)
    expected = xc.TableEncoder(keep=["day"]).fit_transform(DATED_TABLE.assign(flag=frame.flag))
    if library != "pandas":
        frame = pa.Table.from_pandas(frame)
    if library == "polars":
        frame = pytest.importorskip("polars").from_arrow(frame)
    np.testing.assert_array_equal(xc.TableEncoder(keep=["day"]).fit_transform(frame), expected)
    model = xc.CubeRegressor(table=xc.TableEncoder(keep=["day"])).fit(frame, VALUES)
    assert model.score(frame, VALUES) > 0.9


def test_excluded_columns_warn_unless_dropped():
    frame = DATED_TABLE.assign(id=range(120))
    with pytest.warns(UserWarning, match=r"day \(date\), id \(identifier\).*`keep`") as caught:
        encoder = xc.TableEncoder().fit(frame)
    assert caught[0].filename == __file__
    assert encoder.left_out_ == {"day": "date", "id": "identifier"}
    with pytest.warns(UserWarning, match="Left out"):
        xc.CubeClassifier().fit(frame, LABELS)
    assert xc.TableEncoder(drop=["day"], keep="id").fit(frame).left_out_ == {"day": "dropped"}
    with pytest.raises(ValueError, match="no column named dya"):
        xc.TableEncoder(drop=["dya"]).fit(frame)


def test_categorical_override_and_dtype():
    frame = pd.DataFrame({"zip": [10, 20, 10, 30]})
    expected = np.eye(3)[[0, 1, 0, 2]]
    encoder = xc.TableEncoder(categorical=["zip"])
    np.testing.assert_array_equal(encoder.fit_transform(frame), expected)
    np.testing.assert_array_equal(
        xc.TableEncoder().fit_transform(frame.astype("category")), expected
    )


def test_target_column_is_optional_and_never_a_feature():
    encoder = xc.TableEncoder(target=["y"])
    expected = encoder.fit_transform(MIXED)
    np.testing.assert_array_equal(encoder.fit_transform(MIXED.assign(y=VALUES)), expected)


def test_set_output_in_pipeline():
    pipeline = make_pipeline(xc.TableEncoder(), Ridge()).set_output(transform="pandas")
    names = pipeline.fit(MIXED, VALUES)[-1].feature_names_in_.tolist()
    assert names == ["a", "b", "b_missing", "c", "d", "é", "kind_0", "kind_1"]


def test_save_and_load_encoder(tmp_path):
    encoder = xc.TableEncoder(keep=["day"]).fit(DATED_TABLE)
    xc.save(encoder, tmp_path / "encoder")
    actual = xc.load(tmp_path / "encoder").transform(DATED_TABLE)
    np.testing.assert_array_equal(actual, encoder.transform(DATED_TABLE))


@pytest.mark.parametrize("frame", [MIXED, MIXED[["a", "b"]], pa.table(MIXED[["a", "b"]])])
def test_cube_estimator_encodes_text_and_missing_values(frame):
    model = xc.CubeClassifier(random_state=0).fit(frame, LABELS)
    assert model.score(frame, LABELS) > 0.9
    encoded = model.table_.transform(frame)
    np.testing.assert_array_equal(model.predict_proba(encoded), model.predict_proba(frame))
    assert not hasattr(model.fit(FRAME, LABELS), "table_")


@pytest.mark.parametrize("dtype", [float, object])
def test_numeric_frame_bypasses_encoder(dtype):
    frame = FRAME.assign(id=range(120)).astype(dtype)
    model = xc.CubeRegressor(random_state=0).fit(frame, VALUES)
    assert model.feature_names_in_.tolist() == list(frame)
    array = frame.to_numpy(float)
    expected = clone(model).fit(array, VALUES).predict(array)
    np.testing.assert_allclose(model.predict(frame), expected, atol=1e-6)


def test_table_parameter_validation():
    with pytest.raises(ValueError, match="table must be a TableEncoder"):
        xc.CubeRegressor(table="auto").fit(MIXED, VALUES)
    with pytest.warns(UserWarning, match="X is an array"):
        xc.CubeRegressor(table=xc.TableEncoder(drop=["a"])).fit(FRAME.to_numpy(), VALUES)


def test_clone_of_format_1_model_selects_same_columns():
    model = xc.load(FORMAT_1_DIRECTORY / "CubeRegressor-dates.xcube")
    refitted = clone(model).fit(DATED_TABLE.assign(y=VALUES), VALUES)
    np.testing.assert_array_equal(
        refitted.table_.transform(DATED_TABLE), model.table_.transform(DATED_TABLE)
    )


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_duration_is_encoded_as_seconds(tmp_path, unit):
    seconds = np.arange(20.0, 40.0)
    frame = pd.DataFrame({"wait": pd.to_timedelta([*seconds, None], unit="s").as_unit("us")})
    xc.save(xc.TableEncoder().fit(frame), tmp_path / "encoder")
    actual = xc.load(tmp_path / "encoder").transform(frame.astype(f"m8[{unit}]"))
    np.testing.assert_array_equal(actual[:, 0], [*seconds, np.median(seconds)])
    assert actual[:, 1].nonzero()[0].tolist() == [20]


@pytest.mark.parametrize(
    ("labels", "column"), [(list("abc"), 1), (list("abc"), -2), ([2, 0, 1], 0), (None, 1)]
)
def test_integer_selects_label_or_position_from_zero(labels, column):
    values = np.array([[0.5, 1.5, 2.5], [3.5, 4.5, 5.5]])
    X = values if labels is None else pd.DataFrame(values, columns=labels)
    actual = xc.TableEncoder(drop=[column]).fit_transform(X)
    np.testing.assert_array_equal(actual, values[:, [0, 2]])


def test_absent_integer_label_raises():
    frame = pd.DataFrame([[0.5, 1.5, 2.5]], columns=[5, 0, 2])
    with pytest.raises(ValueError, match="drop has 1, which is not a column"):
        xc.TableEncoder(drop=[1]).fit(frame)
    with pytest.raises(ValueError, match="no column named 5"):
        xc.TableEncoder().fit(frame).transform(frame.set_axis(range(3), axis=1))


@pytest.mark.parametrize("columns", ["a", ["a"]])
def test_target_among_features_warns(columns):
    with pytest.warns(UserWarning, match="y is also the column 'a'"):
        xc.TableEncoder().fit(MIXED, MIXED[columns])
    xc.TableEncoder(target=["a"]).fit(MIXED, MIXED[columns])
    xc.TableEncoder().fit(MIXED, MIXED[columns] + 1)


def test_single_reordered_row_of_pandas_dtypes():
    frame = pd.DataFrame(
        {
            0: pd.Categorical([3, 1, None, 3]),
            1: pd.array([True, None, False, True], "boolean"),
            2: pd.array([4, None, 7, 4], "Int64"),
            3: pd.date_range("2024-03-30", periods=4, tz="Europe/Oslo"),
        },
        index=[7] * 4,
    )
    encoder = xc.TableEncoder(keep=[3])
    for row, expected in enumerate(encoder.fit_transform(frame)):
        np.testing.assert_array_equal(encoder.transform(frame.iloc[[row], ::-1])[0], expected)


@pytest.mark.parametrize("frame", [FRAME, MIXED])
def test_cube_estimator_warns_if_target_is_feature(frame):
    with pytest.warns(UserWarning, match="y is also the column 'a'"):
        xc.CubeRegressor().fit(frame, frame.a)
