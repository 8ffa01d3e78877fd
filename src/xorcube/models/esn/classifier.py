"""The echo state network with a label for each sequence."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from xorcube.backends.selection import get_backend
from xorcube.base.components import (
    ReadoutMethod,
    TrainingSet,
    adapt_readout,
    check_accepts_sample_weight,
    fit_readout,
    get_traits,
)
from xorcube.base.estimator import check_fitted, make_rng, map_dask_blocks, reset_fitted_state
from xorcube.base.meta_estimator import ReadoutClassifierMixin
from xorcube.base.search import Move, run_coordinate_search
from xorcube.base.sequence_validation import SequenceInput, validate_sequences, warn_if_transposed
from xorcube.base.targets import ClassWeight, encode_weighted_labels
from xorcube.core.moments import WeightedSamples
from xorcube.core.sequences import Sequences
from xorcube.core.streams import SUMMARY_COUNT
from xorcube.linear.alpha_search import (
    compute_alpha_losses,
    create_search_path,
    merge_sampled_duplicates,
)
from xorcube.linear.statistics import RunningSums
from xorcube.models.esn.base import BaseESN, draw_reservoir_seed, fit_reservoir
from xorcube.models.esn.training_sequences import resolve_warmups
from xorcube.models.esn.tuning import ReservoirCandidate, compute_log_error
from xorcube.reservoir.stream_reservoir import StreamReservoir
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.typing import Array, Doubles, Floats, Ints

_BATCH_VALUE_COUNT = 1 << 23
# A trial uses about this many steps, within these bounds on the number of sequences.
_TRIAL_STEP_COUNT = 100_000
_MIN_TRIAL_SEQUENCE_COUNT = 50
_MAX_TRIAL_SEQUENCE_COUNT = 400
_TRIAL_DIM = 8
_INITIAL_CANDIDATE = ReservoirCandidate(leak_rate=0.3, input_gain=1.5)
_MOVES: list[list[Move]] = [
    [{"leak_rate": 1.0}, {"leak_rate": 0.08}],
    [{"history_depth": 8}],
    [{"input_gain": 0.5}, {"input_gain": 3.0}],
]


@dataclass(eq=False, repr=False, kw_only=True)
class ESNClassifier(ReadoutClassifierMixin, BaseESN):
    """Classify sequences from summaries of their reservoir states.

    Sequences need no scaling. For each reservoir feature, the readout gets its mean over each half
    of the sequence, its maximum, its minimum and its last value.

    Parameters
    ----------
    reservoir : StreamReservoir, default=None
        None compares a few small reservoirs by leave-one-out error, and enlarges the best.
    readout : classifier, default=None
        None is `RidgeReadout(standardize=False)`. A CNN gets the five summaries as channels.
    warmup : int, default=None
        The steps at the start of each sequence that the summaries omit. None is 0.
    random_state : int, RandomState or Generator, default=None
        Seeds each component that has no seed.
    n_jobs : int, default=None
        The number of threads. None uses all available cores.
    device : {"cpu", "cuda", "cuda:N", "torch:cuda", "torch:cpu"}, default=None
        The device of each xorcube component that sets none. None is "cpu". The others need PyTorch.
    verbose : bool, default=False
        Whether to show progress on standard error.
    class_weight : dict or "balanced", default=None
        A factor on the sample weights of each class.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    reservoir_ : StreamReservoir
        The fitted reservoir.
    readout_ : estimator
        The fitted readout.
    warmup_ : int
        The warm-up used.

    Examples
    --------
    >>> import numpy as np, xorcube as xc
    >>> rates = [0.2, 0.3] * 10
    >>> waves = [np.sin(rate * np.arange(40 + i) + i) for i, rate in enumerate(rates)]
    >>> model = xc.ESNClassifier(random_state=0).fit(waves, ["slow", "fast"] * 10)
    >>> model.predict([np.cos(0.3 * np.arange(50))]).tolist()
    ['fast']
    """

    class_weight: ClassWeight = None

    _TASK: ClassVar = "classification"

    @reset_fitted_state
    def fit(self, X: SequenceInput, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Select the components that are None, and fit a clone of each.

        Parameters
        ----------
        X : list of array-like, or array-like
            A list of sequences of shape (n_steps,) or (n_steps, n_channels) with any lengths, or an
            array of shape (n_samples, n_steps) or (n_samples, n_steps, n_channels).
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights.

        Returns
        -------
        self : ESNClassifier
            The fitted estimator.
        """
        self._check_parameters()
        rng = make_rng(self.random_state)
        self.readout_ = self._clone_readout(rng, has_feedback=False)
        seed = draw_reservoir_seed(rng)
        sequences = validate_sequences(self, X, reset=True, is_many=True)
        self.classes_, class_indices, weights = encode_weighted_labels(
            y, len(sequences.arrays), sample_weight, self.class_weight
        )
        is_weighted = sample_weight is not None or self.class_weight is not None
        readout_weights = weights if is_weighted else None
        check_accepts_sample_weight(self.readout_, readout_weights)
        self.warmup_ = int(resolve_warmups(self.warmup, sequences.lengths, default=0)[0])
        steps = sequences.select_sequences(np.flatnonzero(weights)).sample_steps()
        reservoir = self.reservoir or self._select_reservoir(
            sequences, class_indices, weights, steps, seed
        )
        self.reservoir_ = fit_reservoir(reservoir, steps, seed, self.n_jobs, self.device)
        features = self._compute_features(sequences)
        fit_readout(
            self.readout_, TrainingSet(features, class_indices, readout_weights, self.classes_)
        )
        warn_if_transposed(sequences, X)
        return self

    @map_dask_blocks
    def predict(self, X: SequenceInput) -> Array:
        """Predict the most probable class.

        Parameters
        ----------
        X : list of array-like, or array-like
            A list of sequences of shape (n_steps,) or (n_steps, n_channels) with any lengths, or an
            array of shape (n_samples, n_steps) or (n_samples, n_steps, n_channels).

        Returns
        -------
        ndarray of shape (n_samples,)
            Elements of `classes_`.
        """
        return self._call_readout("predict", X)

    def _call_readout(self, method: ReadoutMethod, X: SequenceInput) -> Array:
        check_fitted(self)
        sequences = validate_sequences(self, X, is_many=True)
        resolve_warmups(self.warmup_, sequences.lengths)
        readout = adapt_readout(self.readout_)
        row_size = SUMMARY_COUNT * self.reservoir_.n_features_out_
        outputs = []
        for rows in iter_row_slices(len(sequences.arrays), row_size, _BATCH_VALUE_COUNT):
            features = self._compute_features(sequences.select_sequences(rows))
            outputs.append(readout._predict_validated(features, method))
        return np.concatenate(outputs)

    def _compute_features(self, sequences: Sequences) -> Floats:
        summaries = self._compute_summaries(self.reservoir_, sequences)
        if get_traits(self.readout_).is_convolutional:
            return summaries.reshape(len(summaries), SUMMARY_COUNT, -1)
        return summaries

    def _compute_summaries(self, reservoir: StreamReservoir, sequences: Sequences) -> Floats:
        executor = get_backend(reservoir.device).get_stream_executor(reservoir.parameters_)
        inputs = sequences.concatenate_steps()
        return executor.compute_summaries(sequences.offsets, inputs, self.warmup_, self.n_jobs)

    def _select_reservoir(
        self, sequences: Sequences, class_indices: Ints, weights: Doubles, steps: Doubles, seed: int
    ) -> StreamReservoir:
        count = np.clip(
            _TRIAL_STEP_COUNT / sequences.lengths.mean(),
            _MIN_TRIAL_SEQUENCE_COUNT,
            _MAX_TRIAL_SEQUENCE_COUNT,
        )
        indices = np.random.default_rng(seed).permutation(np.flatnonzero(weights))
        indices = np.sort(indices[: int(count)])
        trial_sequences = sequences.select_sequences(indices)
        one_hot = (class_indices[indices, None] == np.unique(class_indices[indices])).astype(float)

        def compute_loss(candidate: ReservoirCandidate) -> float:
            reservoir = candidate.build_reservoir(_TRIAL_DIM, sequences.n_channels)
            reservoir = fit_reservoir(reservoir, steps, seed, self.n_jobs, self.device)
            summaries = self._compute_summaries(reservoir, trial_sequences)
            sums = RunningSums().add_samples(WeightedSamples(summaries, one_hot, weights[indices]))
            sums = merge_sampled_duplicates(sums, has_classes=True) or sums
            path = create_search_path(sums, standardize=False)
            losses = compute_alpha_losses(path, has_classes=False)
            return compute_log_error(losses.min())

        best, _ = run_coordinate_search(_INITIAL_CANDIDATE, _MOVES, compute_loss, self.verbose)
        # A ridge's time is cubic in the number of samples or of features, whichever is smaller.
        return best.build_reservoir(10 if len(class_indices) <= 2000 else 8, sequences.n_channels)
