"""Parse dates. The order of day and month is determined for a column as a whole.

Cells are split into fields here, since `pandas.to_datetime` reads only English month names, needs
one format for a column, and has another pivot for two-digit years.
"""

__lazy_modules__ = ["pandas"]

import datetime
import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from xorcube.preprocessing.parsing.arrow_types import factorize_texts
from xorcube.preprocessing.parsing.names import normalize_name
from xorcube.preprocessing.time_index import Dates
from xorcube.utils.typing import Array

# English, and where they differ German, French, Spanish, Italian and Dutch.
_MONTH_NAMES = (
    "january januar janvier enero gennaio januari",
    "february februar fevrier febrero febbraio februari",
    "march marz mrz mars marzo maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio mei",
    "june juni juin junio giugno",
    "july juli juillet julio luglio",
    "august aout agosto augustus",
    "september septembre septiembre settembre",
    "october oktober octobre octubre ottobre",
    "november novembre noviembre",
    "december dezember decembre diciembre dicembre",
)
_MONTH_NUMBERS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, 5, None)
}
_DAY_AND_TIME = (
    r"^(?P<day>.*?)(?:(?:^|,?\s+(?:at )?|T)(?P<time>\d{1,2}:\d\d.*)|T(?P<compact>\d{6}Z?))?$"
)
_TIME = re.compile(
    r"(\d\d?):?(\d\d)(?::?(\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?\s*"
    r"(?:(z|utc|gmt)?\s*(?:([-+])(\d\d):?(\d\d)?)?)",
    re.IGNORECASE,
)
_IGNORED_WORDS = re.compile(
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|(?<=\d)(st|nd|rd|th|er)\b|\b(of|de)\b"
)
# Each is (minimum, maximum, origin, milliseconds per unit): spreadsheet days, and Unix time.
_NUMERIC_DATE_RANGES = (
    (20_000, 70_000, "1899-12-30", 86_400_000),
    (3e8, 4e9, "1970-01-01", 1000),
    (3e11, 4e12, "1970-01-01", 1),
)
_DAY_FIRST = "dmy"
_MONTH_FIRST = "mdy"
_YEAR_FIRST = "ymd"
_FIELD_ORDERS: dict[bool | None, list[str]] = {
    True: [_DAY_FIRST],
    False: [_MONTH_FIRST],
    None: [_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST],
}
# A layout has a symbol for each token: n for one or two digits, Y for four, M for a month name.
_SYMBOLS_BY_DIGIT_COUNT = {1: "n", 2: "n", 4: "Y", 6: "6", 8: "8"}
_COMPACT_LAYOUTS = {"6": "Yn", "8": "Ynn"}
_FIELDS_BY_LAYOUT = {
    **dict.fromkeys(["Ynn", "YMn"], "ymd"),
    **dict.fromkeys(["nMn", "nMY"], "dmy"),
    **dict.fromkeys(["MnY", "Mnn"], "mdy"),
    **dict.fromkeys(["Yn", "YM", "Ymn"], "ym"),
    **dict.fromkeys(["nY", "MY", "Mn"], "my"),
    "Y": "y",
    "Ywn": "yw",
    "Yqn": "yq",
    "qnY": "qy",
}
_RESOLUTIONS = {"d": "day", "w": "day", "m": "month", "q": "quarter", "y": "year"}
_FIRST_TWO_DIGIT_YEAR_OF_1900S = 49


class _Day(NamedTuple):
    date: datetime.date
    resolution: str


class _TimeOfDay(NamedTuple):
    seconds: float  # since midnight
    offset_minutes: int | None  # from UTC


def is_date(text: str) -> bool:
    """Whether `text` is a date or a time of day. A plain number is neither."""
    match = len(text) < 60 and re.fullmatch(_DAY_AND_TIME, text)
    if not match or re.fullmatch(r"[-+]?[\d ]*[.,]?\d*", text):
        return False
    time_text = match["time"] or match["compact"]
    if time_text and not _parse_time(time_text):
        return False
    if not match["day"]:
        return bool(time_text)
    return any(_parse_day(match["day"], order) for order in _FIELD_ORDERS[None])


def parse_date_candidates(texts: pa.Array, day_first: bool | None) -> list[Dates]:
    """Return the distinct interpretations of `texts` that have the fewest invalid cells."""
    parts = pc.extract_regex(pc.replace_substring(texts, "\n", " "), _DAY_AND_TIME)
    time_cells = pc.binary_join_element_wise(parts.field("time"), parts.field("compact"), "")
    time_texts, time_codes = factorize_texts(time_cells)
    times = [_parse_time(text) or _TimeOfDay(np.nan, None) for text in time_texts]
    seconds = np.array([time.seconds for time in times])[time_codes]
    since_midnight = np.round(seconds * 1e6).astype("m8[us]")
    has_times = bool(np.nan_to_num(seconds).any())
    offsets = None
    if any(time.offset_minutes is not None for time in times):
        offsets = np.array([time.offset_minutes or 0 for time in times], "m8[m]")[time_codes]

    day_texts, day_codes = factorize_texts(parts.field("day"))
    if has_times and day_texts == [""]:
        return [Dates(np.datetime64(0, "us") + since_midnight, offsets, "time")]
    candidates: list[Dates] = []
    for order in _FIELD_ORDERS[day_first]:
        days = [_parse_day(text, order) for text in day_texts]
        local = np.array([day and day.date for day in days], "M8[us]")[day_codes] + since_midnight
        resolutions = {"time"} if has_times else {day.resolution for day in days if day}
        resolution = resolutions.pop() if len(resolutions) == 1 else "day"
        if not any(np.array_equal(local, other.local, equal_nan=True) for other in candidates):
            candidates.append(Dates(local, offsets, resolution))
    min_invalid_count = min(np.isnat(dates.local).sum() for dates in candidates)
    return [dates for dates in candidates if np.isnat(dates.local).sum() == min_invalid_count]


def convert_numbers_to_dates(values: Array) -> Dates | None:
    """Convert spreadsheet days, or Unix seconds or milliseconds, if all are plausible dates."""
    for minimum, maximum, origin, milliseconds in _NUMERIC_DATE_RANGES:
        if minimum < values.min() and values.max() < maximum:
            # Fractions of a day are only accurate to about a second.
            elapsed = np.round(values * milliseconds, -3 if milliseconds > 1000 else 0)
            index = pd.to_datetime(elapsed.astype(np.int64), unit="ms", origin=origin)
            return Dates(index.to_numpy("M8[us]"), None, "day" if index.is_normalized else "time")
    return None


def _parse_time(text: str) -> _TimeOfDay | None:
    if not text:
        return _TimeOfDay(0.0, None)
    if not (match := _TIME.fullmatch(text)):
        return None
    hour, minute, second, meridiem, utc, sign, offset_hour, offset_minute = match.groups("")
    hours = int(hour)
    if meridiem:
        hours = hours % 12 + (12 if meridiem.lower() == "p" else 0)
    seconds = float(second.replace(",", ".") or 0)
    if hours > 24 or int(minute) > 59 or seconds >= 61:
        return None
    offset = 0 if utc else None
    if sign:
        offset = int(f"{sign}1") * (60 * int(offset_hour) + int(offset_minute or 0))
    return _TimeOfDay(3600 * hours + 60 * int(minute) + seconds, offset)


@lru_cache(maxsize=4096)
def _parse_day(text: str, order: str) -> _Day | None:
    """Parse a date without a time. `order` applies only if the layout is ambiguous."""
    text = _IGNORED_WORDS.sub(" ", text.lower())
    tokens = [normalize_name(token) for token in re.findall(r"[0-9]+|[^\W\d]+", text)]
    layout = "".join(map(_get_symbol, tokens))
    if layout in _COMPACT_LAYOUTS:
        layout = _COMPACT_LAYOUTS[layout]
        tokens = re.findall("^....|..", tokens[0])

    fields = _FIELDS_BY_LAYOUT.get(layout)
    if layout == "nnY":
        fields = _DAY_FIRST if "." in text or order == _YEAR_FIRST else order
    elif layout == "nnn":
        # 1.2.3 is no date, and a leading two-digit year requires dashes.
        is_valid = "-" in text if order == _YEAR_FIRST else len(tokens[2]) == 2
        if is_valid:
            fields = _DAY_FIRST if "." in text else order
    if fields is None:
        return None
    numbers = [
        _MONTH_NUMBERS.get(token) or int(token)
        for token in tokens
        if token.isdigit() or token in _MONTH_NUMBERS
    ]
    return _make_day(dict(zip(fields, numbers, strict=True)), has_century="Y" in layout)


def _get_symbol(token: str) -> str:
    if token.isdigit() and token.isascii():
        return _SYMBOLS_BY_DIGIT_COUNT.get(len(token), "?")
    if token in _MONTH_NUMBERS:
        return "M"
    return token if token in ("q", "w", "m") else "?"


def _make_day(fields: dict[str, int], has_century: bool) -> _Day | None:
    year = fields["y"]
    if not has_century:
        year += 1900 if year >= _FIRST_TWO_DIGIT_YEAR_OF_1900S else 2000
    resolution = next(name for field, name in _RESOLUTIONS.items() if field in fields)
    month = 3 * fields["q"] - 2 if "q" in fields else fields.get("m", 1)
    try:
        if "w" in fields:
            return _Day(datetime.date.fromisocalendar(year, fields["w"], 1), resolution)
        return _Day(datetime.date(year, month, fields.get("d", 1)), resolution)
    except ValueError:
        return None
