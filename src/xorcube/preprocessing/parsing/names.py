"""Match the names of columns and categories, regardless of spacing, letter case and accents."""

import difflib
import functools
import hashlib
import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

_SPACING = re.compile(r"[\s_\0\u200b\ufeff]+")
_NUMBER = re.compile(r"(-?)0*(\d+)(?:[.,](\d+))?")
_MAX_NAMES_FOR_SUGGESTION = 1000
BOOLEAN_DIGITS = {
    **dict.fromkeys(["true", "yes", "t", "y", "1"], "1"),
    **dict.fromkeys(["false", "no", "f", "n", "0"], "0"),
}


def normalize_name(name: str) -> str:
    """Return the form that all spellings of `name` share. 0400 and 400.0 are spellings of 400."""
    if number := _NUMBER.fullmatch(name.strip()):
        return f"{number[1]}{number[2]}.{number[3] or ''}".rstrip("0").rstrip(".")
    decomposed = unicodedata.normalize("NFKD", name.casefold())
    return _SPACING.sub("", "".join(itertools.filterfalse(unicodedata.combining, decomposed)))


def match_names(names: Sequence[str], requested: Sequence[str]) -> list[list[int]]:
    """For each requested name, return the indices of its exact or else normalized matches."""
    exact = defaultdict[str, list[int]](list)
    for index, name in enumerate(names):
        exact[name].append(index)
    # With columns "a" and "A", one must not be substituted for the other.
    normalized = defaultdict[str, list[int]](list)
    for name in exact.keys() - set(requested):
        normalized[normalize_name(name)] += exact[name]
    return [exact.get(name) or normalized.get(normalize_name(name), []) for name in requested]


def find_names(
    names: Sequence[str], requested: Sequence[str], owner: object, noun: str = "column"
) -> list[int]:
    """Return the index of each requested name, or raise if one is absent or ambiguous."""
    matches = match_names(names, requested)
    if missing := [name for name, indices in zip(requested, matches, strict=True) if not indices]:
        hint = f"It has {format_name_list(names)}."
        if len(requested) < _MAX_NAMES_FOR_SUGGESTION:
            unused = [name for name in names if name not in requested]
            if suggestions := difflib.get_close_matches(missing[0], unused, 1):
                hint = f"Did you mean {suggestions[0]!r}?"
        raise ValueError(f"{owner} has no {noun} named {format_name_list(missing)}. {hint}")
    for name, indices in zip(requested, matches, strict=True):
        if len(indices) > 1:
            raise ValueError(
                f"{owner} has {len(indices)} {noun}s named {name}. Rename all but one."
            )
    return [index for [index] in matches]


@functools.lru_cache(1 << 12)
def hash_level(text: str) -> tuple[str, str]:
    """Return digests of a category's exact and normalized text, which suffice for matching."""
    exact = hashlib.blake2s(text.encode(), digest_size=8)
    normalized = hashlib.blake2s(normalize_name(text).encode(), digest_size=8)
    return exact.hexdigest(), normalized.hexdigest()


_BOOLEANS_BY_DIGEST = {hash_level(text)[1]: digit for text, digit in BOOLEAN_DIGITS.items()}


def match_levels(digests: Sequence[tuple[str, str]], texts: Sequence[str]) -> list[int]:
    """Return each text's index among the levels with these `digests`, or -1.

    A text matches exactly, or else by its normalized form. True, yes and 1 are equivalent.
    """
    exact_indices = {exact: index for index, (exact, _) in enumerate(digests)}
    counts = Counter(normalized for _, normalized in digests)
    normalized_indices = {
        digest: index for index, (_, digest) in enumerate(digests) if counts[digest] == 1
    }
    digits = [_BOOLEANS_BY_DIGEST.get(normalized) for _, normalized in digests]
    if set(digits) == {"0", "1"}:
        for digest, digit in _BOOLEANS_BY_DIGEST.items():
            normalized_indices.setdefault(digest, digits.index(digit))
    return [
        exact_indices.get(exact, normalized_indices.get(normalized, -1))
        for exact, normalized in map(hash_level, texts)
    ]


def deduplicate_names(names: Sequence[str]) -> list[str]:
    """Append " (2)", " (3)" and so on to the repeats of a name."""
    reserved = set(names)
    unique: dict[str, None] = {}
    for name in names:
        candidates = (f"{name} ({number})" for number in itertools.count(2))
        if name in unique:
            name = next(new for new in candidates if new not in unique and new not in reserved)
        unique[name] = None
    return list(unique)


def format_name_list(names: Sequence[object], max_count: int = 12) -> str:
    text = ", ".join(map(str, names[:max_count]))
    if len(names) > max_count:
        text += f" and {len(names) - max_count:,} more"
    return text


def make_column_names(headings: Sequence[str]) -> list[str]:
    """Name each column that has an empty heading by its number."""
    return [heading or f"column {index + 1}" for index, heading in enumerate(headings)]
