"""Data frames of numbers, which are converted without scikit-learn's checks."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils import check_array

import xorcube as xc
from xorcube.base.validation import check_finite_array

DTYPES = ["bool", "int8", "uint8", "int64", "uint64", "float32", "float64", "Int64", "Float32"]


@given(st.lists(st.sampled_from(DTYPES), min_size=1, max_size=4))
def test_frame_conversion_matches_scikit_learn(dtypes):
    frame = pd.DataFrame(dict(enumerate(pd.array([1, 0, 1], dtype) for dtype in dtypes)))
    np.testing.assert_array_equal(check_finite_array(frame, "X"), check_array(frame), strict=True)


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pa.table])
def test_column_names_are_checked(make_frame):
    columns = {"a": [1.0, 3.0], "b": [7.0, 5.0]}
    packer = xc.TablePacker().fit(make_frame(columns))
    np.testing.assert_array_equal(packer.transform(make_frame(columns)), [[-1, 1], [1, -1]])
    with pytest.raises(ValueError, match="same order"):
        packer.transform(make_frame(dict(reversed(columns.items()))))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        packer.transform(np.zeros((1, 2)))
