import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xorcube.base.sequence_validation import convert_to_sequences
from xorcube.core.sequences import Sequences

VECTOR = np.arange(5.0)
MATRIX = np.arange(6.0).reshape(3, 2)


@pytest.mark.parametrize(
    ("values", "shapes", "is_many"),
    [
        (VECTOR, [(5, 1)], False),
        (VECTOR.tolist(), [(5, 1)], False),
        (range(5), [(5, 1)], False),
        (VECTOR[:, None].tolist(), [(5, 1)], False),
        (pd.Series(VECTOR, index=list("edcba")), [(5, 1)], False),
        (pd.Series(VECTOR, dtype=object), [(5, 1)], False),
        (MATRIX.tolist(), [(3, 2)], False),
        (pd.DataFrame(MATRIX), [(3, 2)], False),
        ([VECTOR, VECTOR], [(5, 1)] * 2, True),
        ((VECTOR, VECTOR[:2, None]), [(5, 1), (2, 1)], True),
        ([[1, 2, 3], [4]], [(3, 1), (1, 1)], True),
        ([MATRIX.tolist()] * 4, [(3, 2)] * 4, True),
        (np.stack([MATRIX, MATRIX]), [(3, 2)] * 2, True),
        (pd.Series([VECTOR, VECTOR[:3]], index=[7, 8]), [(5, 1), (3, 1)], True),
        ([pd.DataFrame(MATRIX), pd.DataFrame(MATRIX[:1])], [(3, 2), (1, 2)], True),
    ],
)
def test_convert_to_sequences_accepted_inputs(values, shapes, is_many):
    sequences = convert_to_sequences(values, "X")
    assert [array.shape for array in sequences.arrays] == shapes
    assert sequences.is_many == is_many


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([], "X is empty"),
        ([VECTOR, VECTOR[:0]], r"X\[1\] is empty"),
        (3.0, "must be a sequence of numbers"),
        ([VECTOR, [1, np.nan]], r"X\[1\] contains NaN at row 1"),
        ([MATRIX, MATRIX.T], r"X\[1\] has shape \(2, 3\) and X\[0\] has \(3, 2\)"),
        ([pd.DataFrame(MATRIX, columns=list(names)) for names in ("ab", "ba")], "has the columns"),
        ([VECTOR.tolist()] * 2, "could be 2 sequences of 5 steps"),
        (np.ones((2, 2, 2, 2)), r"a sequence is \(steps, channels\)"),
    ],
)
def test_convert_to_sequences_invalid_input_raises(values, message):
    with pytest.raises(ValueError, match=message):
        convert_to_sequences(values, "X")


@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.data())
def test_positions_index_concatenated_sequences(lengths, data):
    values = np.arange(2.0 * sum(lengths)).reshape(-1, 2)
    sequences = Sequences(np.split(values, np.cumsum(lengths)[:-1]))
    positions = np.array(data.draw(st.lists(st.integers(0, len(values) - 1))), np.int64)
    np.testing.assert_array_equal(sequences.get_steps(positions), values[positions])
    n_steps = data.draw(st.integers(1, len(values) + 2))
    np.testing.assert_array_equal(
        sequences.select_last_steps(n_steps).concatenate_steps(), values[-n_steps:]
    )
    np.testing.assert_array_equal(sequences.compute_range(), values[[0, -1]])
