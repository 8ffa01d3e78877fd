"""Find and parse the columns that give the time of each row."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xorcube.preprocessing.column_types import Column, ColumnType, TypedTable
from xorcube.preprocessing.parsing.dates import convert_numbers_to_dates, parse_date_candidates
from xorcube.preprocessing.parsing.names import normalize_name
from xorcube.preprocessing.source_table import SourceTable, TableSource
from xorcube.preprocessing.time_index import Dates, TimeGrid
from xorcube.utils.data_log import logger
from xorcube.utils.typing import Array

IGNORE_TIMES_HINT = "If the rows are evenly spaced, oldest first, leave the dates out with `drop`."

# In the languages whose month names are parsed.
_COMPONENT_NAMES = {
    "year": "year yr jahr annee ano anno jaar",
    "quarter": "quarter qtr quartal trimestre kwartaal",
    "month": "month monat mois mes mese maand",
    "week": "week woche semaine semana settimana",
    "day": "day tag jour dia giorno dag",
    "hour": "hour hr stunde heure hora ora uur",
    "minute": "minute minuto minuut",
}
_COMPONENTS_BY_NAME = {
    name: component for component, names in _COMPONENT_NAMES.items() for name in names.split()
}
_TIME_NAME = re.compile(r"t|ds|(time(stamp|step)?|zeit|temps|tiempo|tijd)(\W.*)?|step|period")
# How the columns of a date's components are joined, in order of preference.
_TEMPLATES: dict[tuple[str | None, ...], str] = {
    ("year", "month", "day", "hour", "minute"): "{}-{}-{} {}:{:0>2}",
    ("year", "month", "day", "hour"): "{}-{}-{} {}:00",
    ("year", "month", "day"): "{}-{}-{}",
    ("year", "month"): "{}-{}",
    ("year", "week"): "{}-W{}",
    ("year", "quarter"): "{}-Q{}",
    ("date", "hour", "minute"): "{} {}:{:0>2}",
    ("date", "hour"): "{} {}:00",
}

type Times = Dates | Array


def find_time_columns(source: TableSource, columns: dict[int, Column]) -> list[int]:
    """Return the indices of a date and its time of day, of a date's components, or of a counter."""
    date_indices = [index for index, column in columns.items() if column.type == ColumnType.DATE]
    by_component = {_get_component(source, index, columns): index for index in columns}
    if len(date_indices) < 2:
        for components in _TEMPLATES:
            is_complete = set(components) <= set(by_component)
            if is_complete and ("date" in components) == bool(date_indices):
                return [by_component[component] for component in components]
    if date_indices or len(source.column_names) == 1:
        return date_indices[:2]
    return next(([index] for index in columns if _is_time_column(source, index, columns)), [])


def read_time_grid(
    table: SourceTable, indices: list[int], columns: dict[int, Column]
) -> tuple[Array, TimeGrid]:
    """Return the order that sorts the rows by time, and the grid of the sorted rows."""
    index = indices[0]
    candidates = _parse_time_candidates(table, indices, columns)
    is_invalid = np.isnan(_convert_to_numbers(candidates[0]))
    if is_invalid.any():
        example = "such as 2024-01-31" if is_invalid.all() else "like the others"
        row = int(is_invalid.argmax())
        raise table.make_cell_error(row, index, f"not a date {example}", IGNORE_TIMES_HINT)

    # Of the possible orders of day and month, the one that gives the most regular series applies.
    sorted_candidates = list(map(_sort_times, candidates))
    costs = [
        (*grid.compute_irregularity()[:2], np.count_nonzero(np.abs(np.diff(order)) != 1))
        for order, grid in sorted_candidates
    ]
    best, *others = sorted(range(len(costs)), key=costs.__getitem__)
    if others and costs[best] == costs[others[0]]:
        first, second = (candidates[position] for position in (best, others[0]))
        assert isinstance(first, Dates)
        assert isinstance(second, Dates)
        raise table.make_day_order_error(index, first, second)
    order, grid = sorted_candidates[best]
    if grid.is_off_grid.any():
        raise _make_off_grid_error(table, index, order, grid)
    if (np.diff(order) < 0).any():
        logger.info("Sorted the rows by %s.", table.source.column_names[index])
    return order, grid


def list_row_times(typed: TypedTable) -> list[tuple[str, Array]]:
    """Return each interpretation of a table's dates, the most nearly sorted first.

    An interpretation is a name and a number for each row, which is NaN for a missing date.
    """
    source = typed.table.source
    columns = typed.columns
    groups = [[index] for index, column in columns.items() if column.type == ColumnType.DATE]
    if not groups and len(components := find_time_columns(source, columns)) > 1:
        groups = [components]
    if not groups:
        groups = [
            [index]
            for index, column in columns.items()
            if column.values is not None and _get_component(source, index, columns) == "year"
        ]
    candidates = [
        (", ".join(source.column_names[index] for index in indices), _convert_to_numbers(times))
        for indices in groups
        for times in _parse_time_candidates(typed.table, indices, columns)
    ]
    candidates = [(name, times) for name, times in candidates if np.isnan(times).mean() < 0.5]
    return sorted(candidates, key=lambda pair: _count_inversions(pair[1]))


def _get_component(source: TableSource, index: int, columns: dict[int, Column]) -> str | None:
    if columns[index].type == ColumnType.DATE:
        return "date"
    if columns[index].type == ColumnType.DROPPED:
        return None
    return _COMPONENTS_BY_NAME.get(normalize_name(source.column_names[index]))


def _is_time_column(source: TableSource, index: int, columns: dict[int, Column]) -> bool:
    """Whether a column that was not inferred as dates gives the time."""
    name = source.column_names[index]
    column_type, values = columns[index]
    has_time_name = normalize_name(name) in _COMPONENTS_BY_NAME or _TIME_NAME.fullmatch(
        name.lower()
    )
    if values is None:  # selecting it reports the dates that cannot be parsed
        return bool(has_time_name) and column_type in (ColumnType.TEXT, ColumnType.ID)
    if not (has_time_name or index == 0) or len(values) < 3:
        return False
    steps = np.diff(values)
    are_descending_years = steps[0] == -1 and values.min() > 1500 and values.max() < 2200
    if np.allclose(steps, steps[0], rtol=1e-3, atol=0) and (steps[0] > 0 or are_descending_years):
        return True
    is_year = _get_component(source, index, columns) == "year"
    if is_year and (steps[:2] == 1).all() and steps.min() < 0:
        return True  # selecting it reports that several series are stacked
    return bool(has_time_name and abs(np.sign(steps).mean()) == 1)


def _parse_time_candidates(
    table: SourceTable, indices: list[int], columns: dict[int, Column]
) -> Sequence[Times]:
    """Return dates for each valid order of day and month, or else one array of numbers."""
    day_first = table.source.day_first
    texts = [table.get_texts(index) for index in indices]
    components = tuple(_get_component(table.source, index, columns) for index in indices)
    if template := _TEMPLATES.get(components):
        digits = (pc.replace_substring_regex(cells, r"^[QqWw](\d)|\.0$", r"\1") for cells in texts)
        joined = pa.array(map(template.format, *(cells.to_pylist() for cells in digits)))
        candidates = parse_date_candidates(joined, day_first)
        # Joining fails if the date already includes the hour.
        if components[0] == "year" or not np.isnat(candidates[0].local).all():
            return candidates
    column_type, values = columns[indices[0]]
    if values is None:
        is_time_of_day = [bool(re.match(r"\d\d?:", cells[0].as_py())) for cells in texts]
        if sum(is_time_of_day) != 1:
            texts = texts[:1]
        elif is_time_of_day[0]:
            texts.reverse()
        return parse_date_candidates(pc.binary_join_element_wise(*texts, " "), day_first)
    if pc.all(pc.match_substring_regex(texts[0], r"^(19|20)\d\d(\d\d){1,2}$")).as_py():
        candidates = parse_date_candidates(texts[0], None)
        if not np.isnat(candidates[0].local).any():
            return candidates
    if column_type == ColumnType.DATE and (dates := convert_numbers_to_dates(values)):
        return [dates]
    return [values]


def _sort_times(times: Times) -> tuple[Array, TimeGrid]:
    if isinstance(times, np.ndarray):
        order = times.argsort(kind="stable")
        return order, TimeGrid.from_numbers(times[order])
    order = times.instants.argsort(kind="stable")
    return order, TimeGrid.from_dates(times.take_rows(order))


def _convert_to_numbers(times: Times) -> Array:
    if isinstance(times, np.ndarray):
        return times
    return (times.instants - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def _count_inversions(times: Array) -> int:
    """Count the adjacent pairs that contradict the prevailing direction."""
    steps = np.diff(times)
    return int(min(np.count_nonzero(steps < 0), np.count_nonzero(steps > 0)))


def _make_off_grid_error(
    table: SourceTable, index: int, order: Array, grid: TimeGrid
) -> ValueError:
    position = grid.is_off_grid.argmax()
    if grid.ticks[position] != grid.ticks[position - 1]:
        problem = "out of step with the others"
        return table.make_cell_error(order[position], index, problem, IGNORE_TIMES_HINT)
    hint = f"A file holds one series, with a row for each step. {IGNORE_TIMES_HINT}"
    if grid.dates and grid.dates.resolution == "time":
        hint += " Across a daylight saving change, give times in UTC or with their offset."
    return table.make_cell_error(order[position], index, "as another row has", hint)
