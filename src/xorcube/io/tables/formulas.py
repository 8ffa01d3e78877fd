"""Escape the CSV cells that a spreadsheet would evaluate as formulas, and reverse that on reading.

The escape is a leading apostrophe. A cell that already has apostrophes before a formula gets one
more, so that unescaping restores every cell exactly.
"""

import pyarrow as pa
import pyarrow.compute as pc

# RE2 syntax. Spreadsheets may skip leading whitespace, and accept full-width operators.
_FORMULA = r"'*[\s\p{Zs}]*[-+=@\x{ff0d}\x{ff0b}\x{ff1d}\x{ff20}]"
_DIGITS = r"[.,]?\d[\d.,]*([ '\x{a0}\x{202f}]\d{3}[\d.,]*)*([eE][-+]?\d+)?"
_SIGN_OR_NUMBER = rf"^'* *[-+]([$€£¥₹]?{_DIGITS} ?[%$€£¥₹]?)?$"


def escape_formulas(cells: pa.Array) -> pa.Array:
    """Prefix the formulas in an Arrow string array. Numbers and a lone sign are unchanged."""
    is_formula = _find_formulas(cells, f"^{_FORMULA}")
    if not is_formula.true_count:
        return cells
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)


def unescape_formulas(cells: pa.Array) -> pa.Array:
    """Invert `escape_formulas`."""
    if not pc.starts_with(cells, "'").true_count:
        return cells
    is_escaped = _find_formulas(cells, f"^'{_FORMULA}")
    return pc.if_else(is_escaped, pc.utf8_slice_codeunits(cells, 1), cells)


def _find_formulas(cells: pa.Array, pattern: str) -> pa.Array:
    has_operator = pc.match_substring_regex(cells, pattern)
    if not has_operator.true_count:
        return has_operator
    return pc.and_not(has_operator, pc.match_substring_regex(cells, _SIGN_OR_NUMBER))
