import numpy as np

import xorcube as xc

LINEAR_CODEC = xc.FaceCodec(decoder="linear")


def test_plot_compression_rows():
    fields = xc.datasets.make_two_sines(100, dim=6, random_state=0)
    result = xc.compression_curve(fields, LINEAR_CODEC, random_state=0)
    figure = xc.plot_compression(result, r"$\bad{$")
    figure.draw_without_rendering()
    np.testing.assert_array_equal(
        figure.axes[0].lines[0].get_ydata()[1:], result.to_frame()["test"][1:]
    )
    np.testing.assert_array_equal(figure.axes[1].lines[0].get_ydata(), result.examples[0])


def test_plot_compression_images(digits):
    result = xc.compression_curve(digits[0][:100], LINEAR_CODEC, ks=4)
    drawn_images = [axes.images[0].get_array() for axes in xc.plot_compression(result).axes[1:3]]
    np.testing.assert_array_equal(drawn_images, [result.examples[0], result.restored[4][0]])
