"""Readouts fused with the stream loop: predictions per step, or summary statistics per segment."""

from xorcube.backends.numba.kernels.arithmetic import copy_vectors
from xorcube.backends.numba.kernels.jit import (
    ConstDoubles,
    ConstInts,
    Doubles,
    Floats,
    Ints,
    inline,
    kernel,
    subroutine,
)
from xorcube.backends.numba.kernels.online import RLSArrays, compute_dot, update_rls
from xorcube.backends.numba.kernels.passes import (
    PackedNetwork,
    Workspace,
    load_sample,
    prepare_weights,
    run_forward,
)
from xorcube.backends.numba.kernels.scaling import Scaling, scale_value
from xorcube.backends.numba.kernels.stream import (
    Reservoir,
    Scratch,
    Segments,
    Signals,
    get_feedback_offset,
    run_segments,
)
from xorcube.backends.numba.kernels.tiles import LANES, ROWS

# (predictions as [step][output], (lags, autoregressive coefficients as [lag][output]), target
# minima followed by maxima, warm-up length, clip factor). Predictions are clipped to the target
# range, which after the warm-up is extended on both sides by the clip factor times its width.
OutputStage = tuple[Doubles, tuple[ConstInts, ConstDoubles], Doubles, int, float]
# (output stage, coefficients as [output][feature], intercepts)
LinearReadout = tuple[OutputStage, Doubles, Doubles]
# (linear readout, recursive least squares state, targets as [step][output])
OnlineReadout = tuple[LinearReadout, RLSArrays, ConstDoubles]
# (output stage, workspace, network, feature scaling, buffer for the scaled features, target
# scales, target means)
NetworkReadout = tuple[
    OutputStage, Workspace, PackedNetwork, Scaling, Floats, ConstDoubles, ConstDoubles
]
# (summaries as [segment][statistic][feature], zeroed accumulator per feature, (start, stop) of
# the summarized steps per segment)
SummaryReadout = tuple[Floats, Doubles, ConstInts]

SUMMARIES = ("first-half mean", "second-half mean", "maximum", "minimum", "last")
N_SUMMARIES = len(SUMMARIES)


@inline
def _compute_autoregressive_term(stage: OutputStage, feedback: Doubles, output: int) -> float:
    lags, coefficients = stage[1]
    n_outputs = stage[2].size // 2
    total = 0.0
    for i in range(coefficients.size // n_outputs):
        coefficient = coefficients[i * n_outputs + output]
        total += coefficient * feedback[get_feedback_offset(feedback, lags[i], n_outputs) + output]
    return total


@inline
def _store_prediction(
    stage: OutputStage, feedback: Doubles, step: int, output: int, value: float
) -> None:
    """Add the autoregressive term to `value`, clip it and store it."""
    predictions, _, target_range, warmup, clip_factor = stage
    n_outputs = target_range.size // 2
    low = target_range[output]
    high = target_range[n_outputs + output]
    margin = 0.0 if feedback[0] < warmup else clip_factor * (high - low)
    value += _compute_autoregressive_term(stage, feedback, output)
    predictions[step * n_outputs + output] = min(max(value, low - margin), high + margin)


@subroutine
def _apply_linear_readout(
    readout: LinearReadout, features: Floats, feedback: Doubles, segment: int, step: int
) -> None:
    stage, coefficients, intercepts = readout
    for output in range(intercepts.size):
        value = compute_dot(coefficients, output * features.size, features) + intercepts[output]
        _store_prediction(stage, feedback, step, output, value)


@kernel
def predict_linear(
    queue: Ints,
    scratch: Scratch,
    reservoir: Reservoir,
    segments: Segments,
    signals: Signals,
    readout: LinearReadout,
) -> None:
    """Predict each step with a linear readout."""
    run_segments(_apply_linear_readout, readout, queue, scratch, reservoir, segments, signals)


@inline
def _apply_online_readout(
    readout: OnlineReadout, features: Floats, feedback: Doubles, segment: int, step: int
) -> None:
    linear, rls_state, targets = readout
    stage, coefficients, intercepts = linear
    _apply_linear_readout(linear, features, feedback, segment, step)
    _, _, target_range, warmup, _ = stage
    row = rls_state[3]
    n_outputs = intercepts.size
    if feedback[0] >= warmup:
        for output in range(n_outputs):
            target = targets[step * n_outputs + output]
            target_range[output] = min(target_range[output], target)
            target_range[n_outputs + output] = max(target_range[n_outputs + output], target)
            residual = target - _compute_autoregressive_term(stage, feedback, output)
            row[1 + features.size + output] = residual
        update_rls(rls_state, features, coefficients, intercepts)


@kernel
def predict_and_learn(
    queue: Ints,
    scratch: Scratch,
    reservoir: Reservoir,
    segments: Segments,
    signals: Signals,
    readout: OnlineReadout,
) -> None:
    """Predict each step, then update the readout with its target if the warm-up has ended."""
    run_segments(_apply_online_readout, readout, queue, scratch, reservoir, segments, signals)


@inline
def _apply_network_readout(
    args: tuple[NetworkReadout, Ints], features: Floats, feedback: Doubles, segment: int, step: int
) -> None:
    readout, queue = args
    stage, workspace, network, scaling, field, target_scales, target_means = readout
    for i in range(features.size):
        field[i] = scale_value(features[i], scaling, i)
    load_sample(workspace[0], network[0][0], (field, 1, field.size), 0, 0)
    run_forward(queue, workspace, network, 1, workspace[0])
    head = network[0][-1]
    scores = workspace[0][head.output_offset :]
    for output in range(target_means.size):
        value = scores[output * ROWS] * target_scales[output] + target_means[output]
        _store_prediction(stage, feedback, step, output, value)


@kernel
def predict_with_network(
    queue: Ints,
    scratch: Scratch,
    reservoir: Reservoir,
    segments: Segments,
    signals: Signals,
    readout: NetworkReadout,
) -> None:
    """Predict each step with a CNN. Call `prepare_network` on its workspace first."""
    args = (readout, queue)
    run_segments(_apply_network_readout, args, queue, scratch, reservoir, segments, signals)


@kernel
def prepare_network(workspace: Workspace, network: PackedNetwork) -> None:
    """Initialize `workspace` from the current parameters of `network`."""
    prepare_weights(workspace[0], network)


@subroutine
def _update_summary(
    readout: SummaryReadout, features: Floats, feedback: Doubles, segment: int, step: int
) -> None:
    summaries, sums, spans = readout
    n_features = features.size
    start = spans[2 * segment]
    stop = spans[2 * segment + 1]
    if step < start:
        return
    summary = summaries[segment * N_SUMMARIES * n_features :]
    maxima = summary[2 * n_features :]
    minima = summary[3 * n_features :]
    half_length = (stop - start + 1) // 2
    if step == start:
        copy_vectors(features, 0, LANES, maxima, 0, LANES, n_features)
        copy_vectors(features, 0, LANES, minima, 0, LANES, n_features)
    for i in range(n_features):
        maximum = max(maxima[i], features[i])
        minimum = min(minima[i], features[i])
        maxima[i] = maximum
        minima[i] = minimum
        sums[i] += features[i]
    if step == start + half_length - 1:
        for i in range(n_features):
            mean = sums[i] / half_length
            # If the length is odd, the middle step belongs to both halves.
            overlap = features[i] * ((stop - start) % 2)
            summary[i] = mean
            sums[i] = overlap
    if step == stop - 1:
        for i in range(n_features):
            mean = sums[i] / half_length
            last = features[i]
            summary[n_features + i] = mean
            summary[4 * n_features + i] = last
            sums[i] = 0.0


@kernel
def summarize_segments(
    queue: Ints,
    scratch: Scratch,
    reservoir: Reservoir,
    segments: Segments,
    signals: Signals,
    readout: SummaryReadout,
) -> None:
    """Write the SUMMARIES of each segment's features."""
    run_segments(_update_summary, readout, queue, scratch, reservoir, segments, signals)
