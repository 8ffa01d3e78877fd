import io

import numpy as np
from sklearn.naive_bayes import GaussianNB

import xorcube as xc


def test_plot_study_means_and_literal_names(wine):
    name = r"_costs $\oops{ or $5"
    result = xc.sensitivity_study(*wine, arms={name: GaussianNB()}, noise=[1, 0], seeds=2)
    figure = xc.plot_study(result, title=name)
    figure.savefig(io.BytesIO())
    [axes] = figure.axes
    assert axes.get_legend().get_texts()[0].get_text() == name
    means = result.to_frame().groupby(["training", "noise"])["accuracy"].mean()
    np.testing.assert_allclose([line.get_ydata() for line in axes.lines], 100 * means.unstack())
