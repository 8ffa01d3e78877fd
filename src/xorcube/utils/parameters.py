"""Validation of scalar parameters. Each function raises ValueError for an invalid value."""

import math
import numbers
import reprlib
from collections.abc import Collection
from typing import cast

import numpy as np

# The built-in types come first, since a check against an abstract class takes ten times as long.
_INTEGER_TYPES = (int, numbers.Integral)
_REAL_TYPES = (float, int, numbers.Real)


def check_integer(name: str, value: object, low: int, high: float = math.inf) -> int:
    """Return `value` as an int in [`low`, `high`]. Booleans are invalid."""
    if isinstance(value, _INTEGER_TYPES) and not isinstance(value, bool):
        integer = int(value)
        if low <= integer <= high:
            return integer
    constraint = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    raise ValueError(f"{name} must be an integer {constraint}, not {reprlib.repr(value)}.")


def check_real(
    name: str, value: object, low: float = 0, high: float = math.inf, brackets: str = "[]"
) -> float:
    """Return `value` as a finite float between `low` and `high`. Booleans are invalid.

    `brackets` uses interval notation: "(]" excludes `low` and includes `high`.
    """
    excludes_low = brackets[0] == "("
    excludes_high = brackets[1] == ")"
    if isinstance(value, _REAL_TYPES) and not isinstance(value, bool):
        number = cast(float, value)
        satisfies_low = number > low if excludes_low else number >= low
        satisfies_high = number < high if excludes_high else number <= high
        if math.isfinite(number) and satisfies_low and satisfies_high:
            return float(number)
    constraint = f"above {low:g}" if excludes_low else f"at least {low:g}"
    if high < math.inf:
        constraint += f" and below {high:g}" if excludes_high else f" and at most {high:g}"
    raise ValueError(f"{name} must be a finite number, {constraint}, not {value!r}.")


def check_choice(name: str, value: object, choices: Collection[str | None]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_verbose(verbose: object) -> bool:
    """Return `verbose` as a bool. As in scikit-learn, a non-negative integer is also valid."""
    is_level = isinstance(verbose, numbers.Integral) and int(verbose) >= 0
    return bool(verbose) if is_level else check_flag("verbose", verbose)


def check_n_jobs(n_jobs: object) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, _INTEGER_TYPES) or n_jobs == 0):
        raise ValueError(
            f"n_jobs must be a number of threads, or None or -1 for all cores, not {n_jobs!r}."
        )


def check_target_count(n_targets: int, n_expected_targets: int) -> None:
    if n_targets != n_expected_targets:
        raise ValueError(
            f"y has {n_targets} targets, but had {n_expected_targets} when the model was fitted."
        )
