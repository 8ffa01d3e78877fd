"""Reference implementations in float64 NumPy, which the kernels are tested against."""

import numpy as np
from scipy.special import log_softmax

from xorcube import Conv

ACTIVATIONS = {
    None: lambda x: x,
    "none": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.where(x > 0, x, 0.01 * x),
    "tanh": np.tanh,
}


def make_neighbor_indices(dim):
    """Return the neighbor of each vertex along each axis, with shape (dim, 2**dim)."""
    return np.arange(1 << dim) ^ (1 << np.arange(dim)[:, None])


def pad_to_hypercube(x, dim):
    """Zero-pad the last axis of `x` to length 2**dim."""
    x = np.asarray(x, np.float64)
    return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, (1 << dim) - x.shape[-1])])


def run_episodes(weights, fields, leak_rate, n_steps, n_slices):
    """Return the newest `n_slices` slices after an episode of `n_steps` on each field."""
    W, W_in, bias, initial_state = (np.float64(array) for array in weights)
    _, dim, n_vertices = W.shape
    neighbors = make_neighbor_indices(dim)
    x = pad_to_hypercube(fields, dim)
    history = np.repeat(initial_state[None], len(x), axis=0)
    for step in range(n_steps):
        inputs = x[:, (np.arange(n_vertices) ^ step) & (n_vertices - 1)]
        total = (W_in * inputs[:, neighbors]).sum(1) + (W * history[:, :, neighbors]).sum((1, 2))
        newest = (1 - leak_rate) * history[:, 0] + leak_rate * (np.tanh(total) + bias)
        history = np.concatenate([newest[:, None], history[:, :-1]], axis=1)
    return history[:, :n_slices].reshape(len(x), -1)


def run_stream(weights, samples, leak_rate, n_slices, readout=None, lags=(), outputs=None):
    """Return the state after each of `samples`, starting from zeros.

    The `outputs` at each of `lags` are extra input channels. If `readout` is given,
    `readout(state)` overwrites each step's outputs.
    """
    W, W_in, bias = (np.float64(array) for array in weights)
    neighbors = make_neighbor_indices(W.shape[1])
    history = np.zeros((len(W), len(bias)))
    states = []
    for step, sample in enumerate(samples):
        feedback = [
            outputs[step - lag] if step >= lag else np.zeros_like(outputs[0]) for lag in lags
        ]
        channels = np.concatenate([sample, *feedback])
        total = channels @ W_in + bias + (W * history[:, neighbors]).sum((0, 1))
        newest = (1 - leak_rate) * history[0] + leak_rate * np.tanh(total)
        history = np.vstack([newest, history[:-1]])
        states.append(history[:n_slices].ravel())
        if readout:
            outputs[step] = readout(states[-1])
    return np.array(states)


def compute_spectral_radius(W):
    """Return the spectral radius of the delay line's dense companion matrix."""
    depth, dim, n_vertices = W.shape
    companion = np.eye(depth * n_vertices, k=-n_vertices)
    for age in range(depth):
        companion[np.arange(n_vertices), age * n_vertices + make_neighbor_indices(dim)] = W[age]
    return np.abs(np.linalg.eigvals(companion)).max()


def compute_cnn_scores(layers, weights, fields, dim):
    """Return a CNN's outputs for `fields` of shape (n_samples, n_channels, width)."""
    x = pad_to_hypercube(fields, dim)
    remaining_weights = iter(weights)
    for layer in layers:
        if isinstance(layer, Conv):
            W, bias = next(remaining_weights)
            taps = [x[..., neighbors] for neighbors in make_neighbor_indices(dim)]
            if layer.self_tap:
                taps.append(x)
            x = np.einsum("oit,tsiv->sov", np.float64(W), np.array(taps), optimize=True)
            x = x + bias[:, None]
            if layer.normalize:
                gain, offset = next(remaining_weights)
                x = x - x.mean((1, 2), keepdims=True)
                x = x / np.sqrt(x.var((1, 2), keepdims=True) + 1e-5)
                x = x * gain[:, None] + offset[:, None]
            x = ACTIVATIONS[layer.activation](x)
        else:
            dim -= 1
            lower = x[..., : 1 << dim]
            antipodes = x[..., ::-1][..., : 1 << dim]
            x = np.maximum(lower, antipodes) if layer.kind == "max" else (lower + antipodes) / 2
    W, bias = next(remaining_weights)
    return np.einsum("ocv,scv->so", np.float64(W), x) + bias


def compute_cross_entropy(scores, labels, sample_weight, label_smoothing=0):
    n_classes = scores.shape[1]
    targets = (1 - label_smoothing) * np.eye(n_classes)[labels] + label_smoothing / n_classes
    return -np.mean(sample_weight * (targets * log_softmax(scores, axis=1)).sum(1))


def compute_squared_error(scores, targets, sample_weight):
    return np.mean(sample_weight[:, None] * (scores - targets) ** 2)


def update_sgd(value, gradient, moments, step, learning_rate, weight_decay):
    """Return the updated `value` and `moments`."""
    velocity = 0.9 * moments[0] + gradient
    return value * (1 - learning_rate * weight_decay) - learning_rate * velocity, (velocity, 0)


def update_adam(value, gradient, moments, step, learning_rate, weight_decay):
    """Return the updated `value` and `moments`. `step` starts at 1."""
    first_moment = 0.9 * moments[0] + 0.1 * gradient
    second_moment = 0.999 * moments[1] + 0.001 * gradient**2
    update = first_moment / (1 - 0.9**step) / (np.sqrt(second_moment / (1 - 0.999**step)) + 1e-8)
    value = value * (1 - learning_rate * weight_decay) - learning_rate * update
    return value, (first_moment, second_moment)


def predict_ridge(X, Y, alpha, X_test):
    """Fit a ridge regression with an intercept by SVD, and predict `X_test`."""
    X = np.float64(X)
    U, singular_values, Vt = np.linalg.svd(X - X.mean(0), full_matrices=False)
    shrinkage = singular_values / (singular_values**2 + alpha)
    centered = np.float64(X_test) - X.mean(0)
    return centered @ (Vt.T * shrinkage) @ U.T @ (Y - Y.mean(0)) + Y.mean(0)


def run_lcn(weights, fields, tanh_last):
    """Return an LCN's last field. Layer weights are (axis, tap, vertex), the newest field last."""
    dim, span, n_vertices = weights[0][0].shape
    history = [np.zeros((len(fields), n_vertices))] * (span - 1) + [pad_to_hypercube(fields, dim)]
    for layer_number, (W, bias) in enumerate(weights, 1):
        taps = np.array(history[-span:])[:, :, make_neighbor_indices(dim)]
        total = np.einsum("jtv,tsjv->sv", np.float64(W), taps) + bias
        history.append(np.tanh(total) if tanh_last or layer_number < len(weights) else total)
    return history[-1]


def compute_overlap(chains, lag):
    """Return the mean of `m[t] * m[t + lag]` over all spins and all pairs within a chain."""
    products = [chain[lag:] * chain[: len(chain) - lag] for chain in chains if len(chain) > lag]
    return np.concatenate(products).mean()


def compute_explained_variance(samples):
    """Return the explained variance ratios of at most 10 principal components."""
    variances = np.linalg.svd(samples - samples.mean(axis=0), compute_uv=False) ** 2
    return np.pad(variances / variances.sum(), (0, 10))[: min(10, samples.shape[1])]


def compute_separability(points, labels):
    """Return the ratio of between-class to within-class scatter."""
    means = np.array([points[labels == label].mean(axis=0) for label in labels])
    return np.square(means - points.mean(axis=0)).sum() / np.square(points - means).sum()
