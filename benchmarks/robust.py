"""Training on noise, with and without the reservoir, on the study's noisy fields of MNIST.

Run: python benchmarks/robust.py MNIST. MNIST is "mnist" or a directory of IDX files.
"""

import sys

from common import THREADS
from recording import record_table
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import xorcube as xc
from xorcube.analysis.sensitivity.arms import make_robust_arm

SEED_COUNT = 3
NOISE_LEVELS = 0, 0.25, 0.5, 0.75, 1, 1.5
# The study's reservoir attenuates its input by about this factor, which would slow training.
GAIN = 400


def make_amplified_reservoir(*row_shape):
    amplifier = FunctionTransformer(lambda states: GAIN * states.reshape(len(states), *row_shape))
    return make_pipeline(xc.recipe("published-study").reservoir, amplifier)


def insert_reservoir(arm):
    """Run the reservoir on the patches, and reshape its state into channels."""
    arm[-1].set_params(reservoir=make_amplified_reservoir(-1, 64))
    return arm


def make_noise_trained_model(reservoir):
    return xc.recipe(
        "published-study",
        packer="passthrough",
        reservoir=reservoir,
        augment=xc.Augment(field_noise=0.5),
        readout__epochs=20,
        readout__validation_fraction=0,
    )


def main(mnist):
    X, y, test = xc.datasets.load(mnist)
    arms = {
        "robust": make_robust_arm(X.shape),
        "robust, with the reservoir": insert_reservoir(make_robust_arm(X.shape)),
        "the study's network on noise": make_noise_trained_model("passthrough"),
        "the same, with the reservoir": make_noise_trained_model(make_amplified_reservoir(-1)),
    }
    result = xc.sensitivity_study(
        X, y, test=test, arms=arms, noise=NOISE_LEVELS, seeds=SEED_COUNT, n_jobs=THREADS
    )
    means = 100 * result.summary()["mean"]
    rows = [
        (arm, training, *(f"{means[arm, training, level]:.2f}" for level in NOISE_LEVELS))
        for training in ("clean", "corrupted")
        for arm in arms
    ]
    header = ["Model", "Training", *(f"σ={level:g}" for level in NOISE_LEVELS)]
    record_table("training-on-noise", header, rows, thread_count=None)


if __name__ == "__main__":
    main(*sys.argv[1:])
