"""The text description of a `StateSpace`."""

import math
import textwrap
from typing import TYPE_CHECKING

from xorcube.analysis.states.separation import Separation

if TYPE_CHECKING:
    from xorcube.analysis.states.result import StateSpace

SIGNIFICANT_Z_SCORE = 4
_SIGNIFICANCE_LEVEL = 0.01
# The relaxation time is underestimated in a run shorter than this many relaxation times.
_MIN_RELAXATION_TIMES = 50


def describe_state_space(result: "StateSpace") -> str:
    """Return a paragraph each on the size, memory, structure and labels of a trajectory."""
    size = result.summary
    if result.visits is not None:
        size += f", at {(result.visits > 0).sum():,} of the {len(result.visits):,} states"
    lines = [
        f"{size}.",
        f"Memory: {_describe_memory(result)}",
        f"Structure: {result.structure}. {_describe_structure(result)}",
    ]
    if result.separation is not None:
        lines.append(f"Labels: {_describe_labels(result, result.separation)}")
    return "\n".join(textwrap.fill(line, 88, subsequent_indent="  ") for line in lines)


def format_number(value: float) -> str:
    """Format `value` with three significant digits, or as an integer from 100."""
    if value == math.inf:
        return "∞"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_z_score(value: float) -> str:
    """Format `value` as a signed number of standard deviations."""
    decimals = 0 if abs(value) >= 100 else 1
    return f"{value:+z,.{decimals}f}σ"


def format_p_value(result: "StateSpace") -> str:
    """Format the p-value, as an upper bound if it is the smallest that the test can give."""
    null_ratios = result.separability_null
    is_bound = null_ratios is not None and result.p_value == 1 / (1 + len(null_ratios))
    return f"p {'≤' if is_bound else '='} {result.p_value:.3f}"


def _describe_memory(result: "StateSpace") -> str:
    if result.n_frozen == result.n_pbits:
        if result.explained_variance.any():
            return "not measurable, since no value changes sign. Subtract your threshold first."
        return "total. The trajectory is constant."

    relaxation = result.relaxation
    time = result.relaxation_time
    # A single exponential becomes negligible after three relaxation times.
    has_slow_mode = relaxation.decorrelation_lag > 6 * time + 3
    if time == math.inf:
        text = f"too long to measure. The overlap has not relaxed by lag {relaxation.lags[-1]:,}"
    elif time < 0.5 and not (result.period or has_slow_mode):
        # A driven reservoir can retain past inputs although the signs of its states decorrelate.
        amount = "little or none" if result.is_binary else "little or none in the signs"
        text = f"{amount}. The overlap is {result.overlap[1]:z.2f} after one sample"
    else:
        text = f"the overlap relaxes in {format_number(time)} samples"

    sentences = [f"{text}, and its baseline is {result.baseline:z.2f}."]
    if relaxation.is_alternating:
        sentences.append("The bits tend to flip at each sample.")
    elif result.period:
        sentences.append(f"It peaks again at lag {result.period}, so the trajectory is periodic.")
    elif has_slow_mode:
        sentences.append(f"A slower mode persists until lag {relaxation.decorrelation_lag:,}.")
    if result.n_samples < _MIN_RELAXATION_TIMES * time < math.inf:
        sentences.append("The run is short relative to that time, which may be underestimated.")
    if result.n_frozen:
        verb = "flips" if result.n_frozen == 1 else "flip"
        sentences.append(f"{result.n_frozen:,} of the bits never {verb}.")
    return " ".join(sentences)


def _describe_structure(result: "StateSpace") -> str:
    if not result.n_top:
        return "The test requires at least two non-constant bits."
    subjects = ("component explains", "two components explain", "three components explain")
    observed, shuffled, rotated = result.top_shares
    text = (
        f"The top {subjects[result.n_top - 1]} {observed:.1%} of the variance, against "
        f"{shuffled:.1%} for shuffled bits ({format_z_score(result.excess_sigma)}) and "
        f"{rotated:.1%} for rotated ones ({format_z_score(result.coupling_sigma)})."
    )
    if result.excess_sigma < SIGNIFICANT_Z_SCORE:
        return f"{text} The test is pairwise, and does not detect a relation such as XOR."
    if result.coupling_sigma >= SIGNIFICANT_Z_SCORE:
        return text
    if result.structure == "undecided":
        return f"{text} There are too few transitions or chains to separate coupling from memory."
    if result.structure != "absent":
        return f"{text} The bits have a common period, which does not imply coupling."
    return f"{text} The autocorrelation of the individual bits explains the excess."


def _describe_labels(result: "StateSpace", separation: Separation) -> str:
    is_significant = (result.p_value or 1) <= _SIGNIFICANCE_LEVEL
    verb = "separate" if is_significant else "do not significantly separate"
    directions = "the top components" if result.n_directions is None else "the basis"
    null_name = "labels shuffled"
    if separation.block_length > 1:
        null_name += f" in blocks of about {separation.block_length:,}"
    return (
        f"they {verb} the states along {directions}. Separability is "
        f"{format_number(separation.ratio)}, against "
        f"{format_number(result.separability_baseline or 0)} for {null_name} "
        f"({format_p_value(result)})."
    )
