"""Write streams in the state layout of format 1, and the outputs that they continue with.

Run it with the last version of xorcube that writes format 1.
"""

from pathlib import Path

import numpy as np

import xorcube as xc

INPUTS = np.sin(np.arange(100) ** 1.3)
TARGETS = 5 + np.sin(np.arange(100) / 4)


def write_fixtures(dim, n_slices):
    reservoir = xc.StreamReservoir(
        dim, history_depth=4, n_slices=n_slices, leak_rate=0.5, settle=True, random_state=0
    )
    stream = reservoir.fit(INPUTS).stream()
    stream.run(INPUTS[:70])
    regressor = xc.ESNRegressor(reservoir=reservoir, feedback=True, warmup=10, random_state=0)
    regressor_stream = regressor.fit(INPUTS, TARGETS).stream()
    regressor_stream.run(INPUTS[:70], TARGETS[:70])
    forecaster = xc.ESNForecaster(reservoir=reservoir, horizon=3, random_state=0).fit(TARGETS)

    directory = Path(__file__).parent / f"dim-{dim}-slices-{n_slices}"
    directory.mkdir()
    xc.save(stream, directory / "Stream.xcube")
    xc.save(regressor_stream, directory / "RegressorStream.xcube")
    xc.save(forecaster, directory / "ESNForecaster.xcube")
    np.savez(
        directory / "outputs.npz",
        inputs=INPUTS[70:80],
        state=stream.state,
        states=stream.run(INPUTS[70:80]),
        states_after_reset=stream.reset().run(INPUTS[70:80]),
        predictions=regressor_stream.run(INPUTS[70:80]),
        forecast=forecaster.forecast(3),
    )


if __name__ == "__main__":
    # The features are shorter than, as long as, and longer than one padded slice of 16 values.
    # At dim 6, the partial sums have several blocks.
    for dim, n_slices in (2, 1), (2, 2), (2, 4), (3, 4), (6, 1):
        write_fixtures(dim, n_slices)
