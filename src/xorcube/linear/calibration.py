"""Calibrate a ridge's scores as probabilities: `softmax(sharpness * scores + offsets)`."""

from typing import NamedTuple

import numpy as np

from xorcube.utils.typing import Array, Doubles

# With more classes, each has too few samples to fit an offset, and the cost grows cubically.
_MAX_OFFSET_COUNT = 32
_MAX_ITERATION_COUNT = 50
_LINE_SEARCH_STEP_SIZES = 0.5 ** np.arange(20)


class Calibration(NamedTuple):
    sharpness: float  # the inverse temperature
    offsets: Doubles

    def compute_logits(self, scores: Array) -> Doubles:
        return self.sharpness * scores + self.offsets


UNCALIBRATED = Calibration(1.0, np.zeros(1))


class Calibrator:
    """Minimizes the cross-entropy of held-out scores by Newton's method.

    Its parameters are a factor on the standardized scores, followed by the offsets. Each fit starts
    from the previous one's, since the scores for adjacent penalties are similar. Arrays have the
    shape (n_classes, n_samples), in which a sum over classes is fast.
    """

    def __init__(self, one_hot: Array, weights: Array, tolerance: float = 1e-12) -> None:
        """`tolerance` bounds the loss's error, relative to the loss."""
        sample_count, class_count = one_hot.shape
        self._weights = weights / weights.sum()
        self._tolerance = tolerance
        # Label smoothing by one pseudo-sample keeps the sharpness finite for separable scores.
        targets = (sample_count * one_hot.T + 1 / class_count) / (sample_count + 1)
        self._weighted_targets = np.multiply(targets, self._weights, order="C")
        self._frequencies = self._weighted_targets.sum(axis=1)
        self._previous_parameters: Array | None = None

    def fit_scores(self, scores: Array) -> tuple[Calibration, float]:
        """Return the calibration of `scores`, of shape (n_samples, n_classes), and its loss."""
        standardized = np.array(scores.T, order="C")
        mean_scores = np.einsum("cs,s->c", standardized, self._weights)
        standardized -= mean_scores[:, None]  # decouples the sharpness from the offsets
        variances = np.einsum("cs,cs->s", standardized, standardized) / len(standardized)
        std = float(np.sqrt(variances @ self._weights))
        # Uninformative scores, as with one sample per class, keep these initial parameters. They
        # predict about the class frequencies, and preserve the ridge's ranking.
        initial = np.append(std, np.log(self._frequencies))
        start = initial if self._previous_parameters is None else self._previous_parameters
        self._previous_parameters = None
        if std >= 1e-9:
            standardized /= std
            parameters, loss = self._minimize_loss(start, standardized)
            if (sharpness := float(parameters[0]) / std) >= 1:
                self._previous_parameters = parameters
                return Calibration(sharpness, parameters[1:] - sharpness * mean_scores), loss
        else:
            initial[0] = 1.0
        loss, _ = self._compute_loss(initial, standardized)
        return Calibration(1.0, initial[1:] - mean_scores), loss

    def _minimize_loss(self, parameters: Array, scores: Array) -> tuple[Array, float]:
        loss, probabilities = self._compute_loss(parameters, scores)
        for _ in range(_MAX_ITERATION_COUNT):
            step, decrement = self._compute_newton_step(probabilities, scores)
            if decrement < self._tolerance * loss:
                return parameters + step, loss - decrement / 2
            for step_size in _LINE_SEARCH_STEP_SIZES:
                trial = parameters + step_size * step
                trial_loss, probabilities = self._compute_loss(trial, scores)
                if trial_loss <= loss + 1e-14:
                    break
            else:
                break
            parameters = trial
            loss = trial_loss
        return parameters, loss

    def _compute_loss(self, parameters: Array, scores: Array) -> tuple[float, Array]:
        """Return the cross-entropy, and the probabilities."""
        logits = parameters[0] * scores
        logits += parameters[1:, None]
        logits -= logits.max(axis=0)
        target_logit = np.einsum("cs,cs->", self._weighted_targets, logits)
        probabilities = np.exp(logits, out=logits)
        totals = probabilities.sum(axis=0)
        probabilities /= totals
        return float(np.log(totals) @ self._weights - target_logit), probabilities

    def _compute_newton_step(self, probabilities: Array, scores: Array) -> tuple[Array, float]:
        """Return the step of the parameters, and the squared Newton decrement."""
        class_count = len(scores)
        weighted = probabilities * self._weights
        deviations = scores - np.einsum("cs,cs->s", probabilities, scores)
        weighted_deviations = weighted * deviations
        slope = np.einsum("cs,cs->", weighted - self._weighted_targets, scores)
        curvature = np.einsum("cs,cs->", weighted_deviations, deviations)
        if class_count > _MAX_OFFSET_COUNT:
            factor_step = -slope / (curvature + 1e-12)
            return np.append(factor_step, np.zeros(class_count)), float(-factor_step * slope)
        frequencies = weighted.sum(axis=1)
        gradient = np.concatenate([[slope], frequencies - self._frequencies])
        hessian = np.diag(np.concatenate([[curvature], frequencies]) + 1e-12)
        hessian[0, 1:] = hessian[1:, 0] = weighted_deviations.sum(axis=1)
        # The loss is invariant to a common shift of the offsets. Adding 1 removes that null space.
        hessian[1:, 1:] += 1 - np.einsum("cs,ds->cd", weighted, probabilities)
        step = np.linalg.solve(hessian, -gradient)
        return step, float(-step @ gradient)
