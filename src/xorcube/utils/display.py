"""Plain-text formatting of tables and names."""

from collections.abc import Sequence


def align_columns(rows: Sequence[Sequence[str]], n_left_aligned: int) -> str:
    """Format `rows` as a table, right-aligned except for the first `n_left_aligned` columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [
            text.ljust(width) if column < n_left_aligned else text.rjust(width)
            for column, (text, width) in enumerate(zip(row, widths, strict=True))
        ]
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


def format_on_one_line(value: object) -> str:
    """Return `repr(value)` with each run of whitespace replaced by one space."""
    return " ".join(repr(value).split())


def truncate_middle(name: str, max_length: int) -> str:
    """Shorten `name` to `max_length`, preserving both ends, where long names usually differ."""
    if len(name) <= max_length:
        return name
    return f"{name[: max_length // 2]}…{name[1 - max_length // 2 :]}"
