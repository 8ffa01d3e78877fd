"""Coordinate search over the fields of a frozen dataclass, on the log of a validation error."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from xorcube.utils.progress import open_progress_bar

# New values for some fields of a candidate.
type Move = dict[str, object]
# A move must lower the log of the error by this much, since errors on few steps are noisy.
_MIN_IMPROVEMENT = 0.03


def run_coordinate_search[Candidate](
    start: Candidate,
    move_groups: Sequence[Sequence[Move]],
    compute_loss: Callable[[Candidate], float],
    verbose: bool,
) -> tuple[Candidate, float]:
    """Apply the best move of each group in turn, if it lowers the loss.

    Return the best candidate and its loss, which is infinite if nothing was evaluated.
    """
    losses: dict[Candidate, float] = {}

    def get_loss(candidate: Candidate) -> float:
        if candidate not in losses:
            losses[candidate] = compute_loss(candidate)
        return losses[candidate]

    best = start
    with open_progress_bar(len(move_groups), verbose and bool(move_groups)) as update_bar:
        for group_count, moves in enumerate(move_groups, 1):
            candidates = [replace(best, **move) for move in moves]  # type: ignore[type-var]
            candidates = [candidate for candidate in candidates if candidate != best]
            if candidates:
                challenger = min(candidates, key=get_loss)
                if get_loss(challenger) < get_loss(best) - _MIN_IMPROVEMENT:
                    best = challenger
            update_bar(group_count, f"{len(losses)} candidates evaluated")
    return best, losses.get(best, math.inf)
