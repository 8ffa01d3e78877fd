import io

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import confusion_matrix
from sklearn.pipeline import make_pipeline

import xorcube as xc

INVALID_MATHTEXT = r"_costs $\oops{ or $5"


def render_axes(figure):
    figure.savefig(io.BytesIO())
    return figure.axes


def test_learning_curves_match_history(wine):
    model = xc.CubeClassifier(readout=xc.CNNClassifier(epochs=5), random_state=0)
    loss, accuracy = render_axes(
        xc.plot_learning_curves(make_pipeline(model).fit(*wine), INVALID_MATHTEXT)
    )
    lines = [*loss.lines[:2], accuracy.lines[0]]
    network = model.readout_
    expected = [
        [record["loss"], record["validation_loss"], record["validation_accuracy"]]
        for record in network.history_
    ]
    np.testing.assert_allclose(
        [line.get_ydata() for line in lines], (expected * np.r_[1, 1, 100]).T
    )
    assert loss.lines[2].get_xdata()[0] == network.best_epoch_


def test_learning_curves_without_validation_data(wine):
    network = xc.CNNRegressor(epochs=1, validation_fraction=0, random_state=0).fit(*wine)
    [axes] = render_axes(xc.plot_learning_curves(network))
    assert [line.get_label() for line in axes.lines] == ["training", "best epoch"]
    network = xc.CNNClassifier(epochs=2, random_state=0).fit(*wine).partial_fit(*wine)
    assert np.isnan(render_axes(xc.plot_learning_curves(network))[0].lines[1].get_ydata()[2])


def test_learning_curves_require_fitted_network(wine):
    with pytest.raises(ValueError, match="RidgeReadout has no epochs"):
        xc.plot_learning_curves(xc.CubeClassifier().fit(*wine))
    with pytest.raises(NotFittedError):
        xc.plot_learning_curves(xc.CNNClassifier())


def test_confusion_counts_and_literal_labels():
    rng = np.random.default_rng(0)
    y_true = rng.choice([INVALID_MATHTEXT, "b"], 50)
    y_predicted = rng.choice([INVALID_MATHTEXT, "b", "never true"], 50)
    axes, _ = render_axes(xc.plot_confusion(y_true.tolist(), y_predicted, INVALID_MATHTEXT))
    counts = confusion_matrix(y_true, y_predicted)
    drawn_counts = {text.get_position()[::-1]: int(text.get_text()) for text in axes.texts}
    assert drawn_counts == {tuple(cell): counts[*cell] for cell in np.argwhere(counts)}
    assert [label.get_text() for label in axes.get_yticklabels()] == [
        INVALID_MATHTEXT,
        "b",
        "never true",
    ]


def test_confusion_omits_counts_for_many_classes():
    axes, _ = render_axes(xc.plot_confusion(np.arange(500), np.arange(500)))
    assert (len(axes.texts), axes.get_title()) == (0, "500 of 500 correct")


@pytest.mark.parametrize(
    ("y_true", "y_predicted", "message"),
    [
        ([0, 1], [0], r"\(2,\).*\(1,\)"),
        ([], [], "empty"),
        ([0, 1], ["0", "1"], "both contain strings or both contain numbers"),
        ([0, 1], [0.2, 0.9], "continuous"),
        (range(3000), range(3000), "limit is 2,000"),
    ],
)
def test_confusion_invalid_labels_raise(y_true, y_predicted, message):
    with pytest.raises(ValueError, match=message):
        xc.plot_confusion(y_true, y_predicted)


def test_plot_field_with_reservoir(digits):
    X, y = digits
    model = xc.recipe("published-study", readout__epochs=1).fit(X, y)
    image, field, state, *_ = (
        axes.images for axes in render_axes(xc.plot_field(model, X[0], INVALID_MATHTEXT))
    )
    fields = model.packer_.transform(X[:1])
    np.testing.assert_allclose(image[0].get_array(), X[0] / X[0].max())
    np.testing.assert_array_equal(field[0].get_array().ravel(), fields[0])
    np.testing.assert_array_equal(
        state[0].get_array().ravel(), model.reservoir_.transform(fields)[0]
    )
    with pytest.raises(ValueError, match=r"image must have shape \(8, 8\), not \(2, 8, 8\)"):
        xc.plot_field(model, X[:2])


@pytest.mark.parametrize("packer", [None, "passthrough"])
@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3), (5, 7, 2)])
def test_plot_field_without_reservoir(packer, shape):
    X = np.random.default_rng(0).random((6, *shape))
    network = xc.CNNRegressor(epochs=1, learning_rate=1e-4)
    model = xc.CubeRegressor(packer=packer, readout=network, random_state=0).fit(X, range(6))
    assert [axes.get_title() for axes in render_axes(xc.plot_field(model, X[0]))][:-1] == [
        "Image",
        "Packed field",
    ]
