"""A forecaster's exogenous inputs, which are known in advance, such as a planned price."""

import numpy as np
from sklearn.base import BaseEstimator

from xorcube.base.sequence_validation import SequenceInput, check_aligned, validate_sequences
from xorcube.core.sequences import Sequences
from xorcube.utils.typing import Doubles


class ExogenousSchema(BaseEstimator):
    """Records the inputs' channels and names, and validates later inputs against them."""

    def fit_aligned(self, inputs: SequenceInput | None, series: Sequences) -> Sequences:
        if inputs is None:
            self.n_features_in_ = 0
            return series.drop_channels()
        exogenous = validate_sequences(self, inputs, reset=True, name="inputs")
        check_aligned(series, "X", exogenous, "inputs")
        return exogenous

    def validate_aligned(
        self, inputs: SequenceInput | None, name: str, series: Sequences, series_name: str
    ) -> Sequences:
        """Return the inputs for each step of `series`, with no channels if the model has none."""
        self._check_presence(inputs, name)
        if inputs is None:
            return series.drop_channels()
        exogenous = validate_sequences(self, inputs, name=name)
        check_aligned(series, series_name, exogenous, name)
        return exogenous

    def validate_future(
        self, inputs: SequenceInput | None, series_count: int, horizon: int
    ) -> Doubles:
        """Return the inputs of the next steps, with shape (series_count, horizon, n_channels)."""
        self._check_presence(inputs, "inputs")
        if inputs is None:
            return np.empty((series_count, horizon, 0))
        exogenous = validate_sequences(self, inputs, name="inputs")
        if exogenous.lengths.tolist() != [horizon] * series_count:
            raise ValueError(
                f"inputs must hold the {horizon} future steps of each of {series_count} series, "
                f"but has {len(exogenous.arrays)} with the lengths "
                f"{np.unique(exogenous.lengths).tolist()}."
            )
        return exogenous.concatenate_steps().reshape(series_count, horizon, -1)

    def _check_presence(self, inputs: SequenceInput | None, name: str) -> None:
        if inputs is None and self.n_features_in_:
            raise ValueError(f"The model was fitted with known inputs, so it needs {name}.")
        if inputs is not None and not self.n_features_in_:
            raise ValueError(f"{name} were given, but the model was fitted without known inputs.")
