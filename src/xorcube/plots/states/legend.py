"""Assignment of colors and markers to labels, and their legend."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from xorcube.analysis.states.labels import Labels
from xorcube.analysis.states.trajectory import format_count
from xorcube.plots.style import COLORS, POINTS_PER_INCH, disable_math_parsing
from xorcube.utils.display import truncate_middle
from xorcube.utils.typing import Doubles, Ints, Mask

_MARKERS = "o^s"
_FALLBACK_COLOR = "0.7"
_MAX_NAME_LENGTH = 32


class LabelLegend:
    """A distinct style for each of the most frequent labels, and gray for all others."""

    def __init__(self, labels: Labels) -> None:
        label_counts = np.bincount(labels.codes)
        max_styles = len(COLORS) * len(_MARKERS)
        styled_codes = np.sort(np.argsort(-label_counts, kind="stable")[:max_styles])
        n_styled = len(styled_codes)
        full_names = [_format_label(label) for label in labels.classes[styled_codes]]
        short_names = [truncate_middle(name, _MAX_NAME_LENGTH) for name in full_names]

        self.names = short_names if len(set(short_names)) == n_styled else full_names
        self.colors = [COLORS[index % len(COLORS)] for index in range(n_styled)]
        self.markers = [_MARKERS[index // len(COLORS)] for index in range(n_styled)]
        # For each label code, its index in `names`, `colors` and `markers`.
        self.style_indices = np.full(len(label_counts), n_styled)
        self.style_indices[styled_codes] = np.arange(n_styled)
        if len(label_counts) > n_styled:
            self.names.append(format_count(len(label_counts) - n_styled, "other"))
            self.colors.append(_FALLBACK_COLOR)
            self.markers.append(_MARKERS[0])
        self._font_size = 9 if len(self.names) < 12 else 7.5

    @property
    def width(self) -> float:
        """The width of the legend in inches."""
        font = FontProperties(size=self._font_size)
        text_width = max(
            text_to_path.get_text_width_height_descent(name, font, ismath=False)[0]
            for name in self.names
        )
        return 0.55 + text_width / POINTS_PER_INCH

    def get_colors(self, codes: Ints) -> Doubles:
        """Return the RGBA color of each label code."""
        return to_rgba_array(self.colors)[self.style_indices[codes]]

    def iter_marker_masks(self, codes: Ints) -> Iterator[tuple[str, Mask]]:
        """Yield each marker that `codes` use, with the mask of those codes."""
        markers = np.array(self.markers)[self.style_indices[codes]]
        return ((marker, markers == marker) for marker in _MARKERS if marker in markers)

    def add_to_figure(self, figure: Figure, **legend_options: Any) -> None:
        """Draw the legend, passing `legend_options` to `Figure.legend`."""
        handles = [
            Line2D([], [], ls="", marker=marker, color=color)
            for marker, color in zip(self.markers, self.colors, strict=True)
        ]
        legend = figure.legend(
            handles,
            self.names,
            frameon=False,
            fontsize=self._font_size,
            labelspacing=0.35,
            handletextpad=0.2,
            **legend_options,
        )
        disable_math_parsing(legend)


def _format_label(label: object) -> str:
    """Quote a label that is empty, or has outer whitespace or control characters."""
    text = f"{label:.14g}" if isinstance(label, float) else str(label)
    if text and text.isprintable() and text == text.strip():
        return text
    return repr(text)
