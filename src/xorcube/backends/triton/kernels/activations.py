"""Activations and their derivatives, which other kernels inline."""

import triton
import triton.language as tl


@triton.jit
def compute_tanh(x: tl.tensor) -> tl.tensor:
    """Return tanh, with a small relative error near 0. The interpreter has no libdevice."""
    is_small = tl.abs(x) < 0.2
    small_x = tl.where(is_small, x, 0.0)
    square = small_x * small_x
    series = small_x * (1 + square * (-1 / 3 + square * (2 / 15 + square * (-17 / 315))))
    decay = tl.exp(-2 * tl.abs(x))
    magnitude = (1 - decay) / (1 + decay)
    return tl.where(is_small, series, tl.where(x < 0, -magnitude, magnitude))


@triton.jit
def apply_activation(x: tl.tensor, ACTIVATION: tl.constexpr) -> tl.tensor:
    """Use `where`, because `maximum` and `clamp` do not propagate NaN."""
    if ACTIVATION == "relu":
        x = tl.where(x < 0.0, 0.0, x)
    elif ACTIVATION == "leaky_relu":
        x = tl.where(x < 0.0, 0.01 * x, x)
    elif ACTIVATION == "tanh":
        x = compute_tanh(x)
    elif ACTIVATION == "rational_tanh":
        x = tl.where(x < -3.0, -3.0, tl.where(x > 3.0, 3.0, x))
        x = x * (27.0 + x * x) / (27.0 + 9.0 * x * x)
    return x


@triton.jit
def load_preactivation_gradient(
    gradient_ptr: tl.tensor,
    output_ptr: tl.tensor,
    offset: tl.tensor,
    mask: tl.tensor,
    ACTIVATION: tl.constexpr,
) -> tl.tensor:
    """Multiply the output gradient by the derivative, which is a function of the output."""
    gradient = tl.load(gradient_ptr + offset, mask, other=0.0)
    if ACTIVATION != "none":
        output = tl.load(output_ptr + offset, mask, other=0.0)
        if ACTIVATION == "relu":
            gradient = tl.where(output > 0.0, gradient, 0.0)
        elif ACTIVATION == "leaky_relu":
            gradient = tl.where(output > 0.0, gradient, 0.01 * gradient)
        elif ACTIVATION == "tanh":
            gradient *= 1.0 - output * output
        else:
            # The rational tanh satisfies 1 + output = (3 + x)**3 / (27 + 9 * x**2), and is odd. So
            # its derivative is (a * b * (a + b) / 2)**2, with the cube roots of 1 +- output.
            a = tl.exp(tl.log(tl.maximum(1.0 + output, 1e-30)) / 3.0)
            b = tl.exp(tl.log(tl.maximum(1.0 - output, 1e-30)) / 3.0)
            derivative_root = 0.5 * a * b * (a + b)
            gradient *= derivative_root * derivative_root
    return gradient
