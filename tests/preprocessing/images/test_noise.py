"""The random bits that select Gaussian noise from its table."""

import numpy as np
import pytest

from xorcube.preprocessing.images.noise import draw_noise


@pytest.mark.parametrize("bit_generator", [np.random.PCG64, np.random.MT19937])
def test_noise_uses_64_random_bits_per_word(bit_generator):
    noise = draw_noise((3, 4), 1.0, np.random.Generator(bit_generator(0)))
    words = np.random.Generator(bit_generator(0)).integers(1 << 64, size=3, dtype=np.uint64)
    np.testing.assert_array_equal(noise.indices.ravel(), words.view(np.uint16))
