import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import FunctionTransformer

import xorcube as xc


def test_noise_meter_published_encoder():
    fields = xc.datasets.make_two_sines(256, random_state=0)
    encoder = xc.recipe("published-world").encoder.set_params(random_state=0).fit(fields)
    for k in 5, 6, 7:
        assert xc.noise_meter(encoder, fields, 0.2, k=k) == pytest.approx(0.40, abs=0.04)
    encoder.set_params(leak_rate=1).fit(fields)
    assert xc.noise_meter(encoder, fields) == pytest.approx(0.97, abs=0.15)


def test_noise_meter_identity_and_pca():
    fields = 1000 + 100 * xc.datasets.make_two_sines(300, random_state=0)
    assert xc.noise_meter(FunctionTransformer(), fields) == pytest.approx(1)
    assert xc.noise_meter(PCA(64).fit(fields), fields) == pytest.approx(0.5, rel=0.03)


def test_noise_meter_invalid_input_raises():
    identity = FunctionTransformer()
    with pytest.raises(ValueError, match="two rows that differ"):
        xc.noise_meter(identity, np.ones((5, 4)))
    with pytest.raises(ValueError, match="noise must be"):
        xc.noise_meter(identity, np.eye(4), 0)
    with pytest.raises(ValueError, match="k must be an integer from 1 to 2"):
        xc.noise_meter(identity, np.eye(4), k=3)
