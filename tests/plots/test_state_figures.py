import io
import itertools
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib.text import Text
from mpl_toolkits.mplot3d.art3d import Line3DCollection
from scipy.spatial.distance import pdist
from spin_runs import make_independent_spins, make_latent_factor_spins

import xorcube as xc
from xorcube.core.hypercube import list_edges
from xorcube.plots.states.layout import compute_vertex_coordinates
from xorcube.plots.style import COLORS

SPECIAL_LABELS = ["$x^$", "_hidden", " ", "W" * 60]


def render_text_boxes(figure):
    """Render the figure, and return the bounding box of each visible text."""
    boxes = {}
    draw = Text.draw

    def record_draw(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            boxes[text] = text.get_window_extent(renderer)

    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", record_draw)
        figure.savefig(io.BytesIO(), format="raw")
    return boxes


def render_strings(figure):
    return [text.get_text() for text in render_text_boxes(figure)]


@pytest.mark.parametrize("dim", range(1, 13))
def test_cube_edges_and_vertices_unique(dim):
    pairs = list_edges(dim).reshape(-1, 2)
    assert len(np.unique(pairs, axis=0)) == len(pairs) == dim * 2 ** (dim - 1)
    assert (np.bitwise_count(pairs[:, 0] ^ pairs[:, 1]) == 1).all()
    assert (pairs[:, 0] < pairs[:, 1]).all()
    assert len(np.unique(compute_vertex_coordinates(dim).round(9), axis=0)) == 2**dim


@pytest.mark.parametrize("dim", [1, 2, 3, 4, 5, 8, 10])
def test_cube_draws_all_edges_without_marker_overlap(dim):
    figure = xc.hypercube_plot(make_independent_spins(3000, dim))
    figure.draw_without_rendering()
    axes = figure.axes[0]
    lines, *_, markers = axes.collections
    assert isinstance(lines, Line3DCollection)
    assert len(lines.get_segments()) == dim * 2 ** (dim - 1)
    positions = axes.transData.transform(markers.get_offsets()) * 72 / figure.dpi
    radii = np.sqrt(markers._sizes3d) / 2
    assert (pdist(positions) > (radii[:, None] + radii)[np.triu_indices(len(radii), 1)]).all()
    assert (positions > radii[:, None]).all()
    assert (positions + radii[:, None] < 72 * figure.get_size_inches()).all()


def test_cube_vertex_labels():
    spins = [[1, 1, -1]] * 1200 + [[-1, -1, 1]] * 3
    assert {"110\nn=1,200", "001\nn=3", "011\nn=0"} <= set(render_strings(xc.hypercube_plot(spins)))


def test_cube_top_states_bar_chart():
    spins = [[1] + [0] * 7] * 9 + [[0] * 7 + [1]] * 4
    _, bar_axes, _ = xc.hypercube_plot(spins).axes
    assert [label.get_text() for label in bar_axes.get_yticklabels()] == ["10000000", "00000001"]
    assert [bar.get_width() for bar in bar_axes.patches] == [9, 4]


def test_cube_majority_label_colors():
    figure = xc.hypercube_plot([-1, -1, -1, 1, 1, 1, 1], labels=list("bbacaac"))
    expected = matplotlib.colors.to_rgba_array([COLORS[1], COLORS[0]])
    np.testing.assert_array_equal(figure.axes[0].collections[-1]._facecolors, expected)


def test_panels_match_state_space():
    spins, factor, _ = make_latent_factor_spins(800, 13, flip_probability=0.05)
    result = xc.state_space(spins, labels=factor)
    figure = xc.hypercube_plot(result)
    assert render_strings(figure) == render_strings(xc.hypercube_plot(spins, 13, factor))
    relaxation_axes, component_axes, projection_axes = figure.axes
    curve, baseline = relaxation_axes.lines
    np.testing.assert_array_equal(curve.get_ydata(), result.overlap[curve.get_xdata()])
    assert baseline.get_ydata()[0] == result.baseline
    [distance] = relaxation_axes.child_axes
    assert sorted(distance.get_ylim()) == pytest.approx(
        sorted(6.5 * (1 - np.array(relaxation_axes.get_ylim())))
    )
    assert [bar.get_height() / 100 for bar in component_axes.patches] == pytest.approx(
        result.explained_variance
    )
    assert f"{result.coupling_sigma:+.1f}σ vs rotated" in component_axes.get_title()
    assert f"{result.separability_baseline:.3g}, p ≤ 0.005" in projection_axes.get_title()
    assert projection_axes.name == "3d"
    assert len(xc.hypercube_plot(spins).axes) == 2


@pytest.mark.parametrize("names", [None, SPECIAL_LABELS, range(40)], ids=["plain", "long", "many"])
@pytest.mark.parametrize("n_pbits", [1, 2, 3, 4, 5, 8, 12, 13, 128])
def test_text_not_overlapping_or_clipped(n_pbits, names):
    spins = make_latent_factor_spins(1500, n_pbits, flip_probability=0.05)[0]
    if names is None:
        figure = xc.hypercube_plot(spins)
    else:
        labels = np.random.default_rng(0).choice(names, 1500)
        figure = xc.hypercube_plot(spins, labels=labels, title="Costs $5 or $^6, " * 9)
    boxes = render_text_boxes(figure)
    for text, box in boxes.items():
        assert all(figure.bbox.contains(*corner) for corner in box.get_points()), text
    axis_aligned = [(text, box) for text, box in boxes.items() if text.get_rotation() % 90 == 0]
    for (first, first_box), (second, second_box) in itertools.combinations(axis_aligned, 2):
        assert not first_box.padded(-1).overlaps(second_box.padded(-1)), (first, second)
    if names is SPECIAL_LABELS:
        assert {"$x^$", "_hidden", "' '"} <= {text.get_text() for text in boxes}


@pytest.mark.parametrize("n_pbits", [1, 4, 12, 20, 300])
@pytest.mark.parametrize("n_varying", [0, 1])
def test_frozen_bits_figure_has_no_nan(n_pbits, n_varying):
    spins = np.ones((60, n_pbits))
    spins[:, :n_varying] = make_independent_spins(60, n_varying)
    figure = xc.hypercube_plot(spins, labels=np.arange(60) % 2)
    assert not [text for text in render_strings(figure) if "nan" in text.lower() or "inf" in text]
    assert all(np.isfinite(line.get_xydata()).all() for axes in figure.axes for line in axes.lines)


@pytest.mark.parametrize("labels", [None, np.arange(200) % 2])
@pytest.mark.parametrize("n_directions", [1, 2, 3])
def test_basis_selects_panels(n_directions, labels):
    figure = xc.hypercube_plot(
        make_independent_spins(200, 6), labels=labels, basis=np.eye(6)[:n_directions]
    )
    assert f"Direction {n_directions}" in render_strings(figure)


def test_tiny_values_and_similar_long_labels():
    names = [f"annealing_run_of_a_long_name_beta_{beta}_seed_000000000000123" for beta in (1, 2)]
    states = np.random.default_rng(0).normal(0, 1e-7, (200, 16))
    assert {*names, "Component 1 (/ 1e-7)"} <= set(
        render_strings(xc.hypercube_plot(states, labels=names * 100))
    )


def test_projection_includes_rare_label():
    labels = np.arange(60_000) == 777
    [points] = (
        xc.hypercube_plot(make_independent_spins(60_000, 13), labels=labels).axes[2].collections
    )
    assert len(np.unique(points._facecolors, axis=0)) == 2


def test_hypercube_plot_invalid_arguments_raise():
    with pytest.raises(ValueError, match="kind='cube' cannot show 13 bits"):
        xc.hypercube_plot(make_independent_spins(50, 13), kind="cube")
    with pytest.raises(ValueError, match="If output is a StateSpace"):
        xc.hypercube_plot(xc.state_space(make_independent_spins(50, 3)), labels=[0, 1] * 25)


def test_matplotlib_global_state_unchanged():
    script = """
import io, sys, matplotlib, numpy as np, xorcube as xc
before = dict(dict.items(matplotlib.rcParams))
for n in 3, 13:
    xc.hypercube_plot(np.tile(np.eye(n), (2, 1)), labels=[0, 1] * n).savefig(io.BytesIO())
print(dict(dict.items(matplotlib.rcParams)) == before, "matplotlib.pyplot" in sys.modules)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stdout.split() == ["True", "False"], process.stderr
