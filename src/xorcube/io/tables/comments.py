"""Distinguish a `#` comment that is as wide as its table from a header and from data."""

import re
from itertools import compress

from xorcube.preprocessing.parsing.numbers import is_missing_text, parse_number
from xorcube.utils.typing import Mask


def has_comment_marker(cell: str, separator: str) -> bool:
    """Whether a row's first `cell` can start a comment. In a CSV file, # and #id are headings."""
    if separator == " ":
        return cell.startswith("#") and not is_missing_text(cell)
    return bool(re.match(r"#+\s", cell))


def is_comment(cells: list[str], separator: str, is_numeric: Mask) -> bool:
    """Whether `cells` have a comment marker, and cannot be data. `is_numeric` masks the columns."""
    if not has_comment_marker(cells[0], separator):
        return False
    if not is_numeric.any():
        return not cells[0].strip("#")
    return not all(map(parse_number, compress(cells, is_numeric)))
