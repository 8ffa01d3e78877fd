"""Continue a ridge regression one sample at a time, by recursive least squares."""

import numpy as np
from scipy.linalg import cholesky

from xorcube.core.streams import RLSState
from xorcube.linear.system import EPSILON, compute_feature_penalties
from xorcube.models.esn.readouts import LinearReadout
from xorcube.utils.memory import check_memory
from xorcube.utils.threads import run_interruptible


def create_rls_state(readout: LinearReadout, forgetting: float) -> RLSState:
    """Return the state for the problem that `readout` has solved."""
    coefficients = readout._get_fused_weights().coefficients.T
    size, target_count = coefficients.shape
    check_memory(32 * size**2, f"Learning online from {size:,} features", "Use a smaller cube.")
    moments = readout._get_moments()
    if moments is None:
        raise ValueError("The stream cannot learn, because the readout has no sums_.")
    penalties = compute_feature_penalties(
        moments, readout.alpha_, readout._make_config().standardize
    )
    penalties = penalties.clip(4 * EPSILON * max(np.trace(moments.gram), 1))  # positive definite
    root = run_interruptible(
        lambda: cholesky(moments.gram + np.diag(penalties), check_finite=False)
    )
    factor = np.zeros((1 + size, 1 + size + target_count))
    factor[1:, 1:] = np.hstack([root, root @ coefficients])
    factor[0, 0] = np.sqrt(moments.weight)
    factor[0, 1 + size :] = factor[0, 0] * moments.y_mean
    return RLSState(factor.ravel(), moments.x_mean, np.sqrt(penalties), np.zeros(1), 1 - forgetting)
