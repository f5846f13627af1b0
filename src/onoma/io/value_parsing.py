"""Parses numbers and dates in common notations. The meaning of separators is inferred per column."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onoma.io.streams import encode_json_line

_SPACES = r"[\s'’\x{00a0}\x{202f}]"
_LETTER = r"[A-Za-z\x{c0}-\x{1fff}\x{3040}-\x{d7ff}]"  # Arrow compiles a pattern on each call, and \pL takes 10 ms.
_DIGITS = r"\d(?:[\d.,]|" + _SPACES + r"\d{3})*|[.,]\d+"
_AMOUNT = (
    r"^(?P<sign>[-−–(+]?)(?:\p{Sc}|[A-Z]{3} |[A-Z]{1,2}\p{Sc})?\s*(?P<inner_sign>[-−]?)"
    rf"(?P<digits>{_DIGITS})(?P<power>[eE][-+]?\d{{1,2}})?"
    r"(?:[\s\x{00a0}\x{202f}]*(?P<unit>\p{Sc}|%)|\s+(?P<word>\pL{1,4}))?(?P<last_sign>-?)\)?$"
).replace(r"\pL", _LETTER)
_WELL_FORMED = {
    ".": r"^(?:\d*|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d*)?$",
    ",": r"^(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?$",
}
_UNIX_EPOCH_SERIAL = 25569  # The spreadsheet serial number of 1970-01-01.
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_TIME = r"(?:[t ,]+\d{1,2}:\d\d.*)?$"
_DATES = (
    r"^(?P<year>\d{4})[-/.年 ](?P<month>\d\d?)[-/.月 ](?P<day>\d\d?)日?" + _TIME,
    r"^(?P<year>(?:1[89]|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)$",
    r"^(?:\pL+,? )?(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]*(?P<month>\pL{3})\pL*[-/., ]*(?P<year>\d{4}|\d\d)" + _TIME,
    r"^(?:\pL+,? )?(?P<month>\pL{3})\pL*[-/. ]*(?P<day>\d\d?)(?:st|nd|rd|th)?[-/, ]+(?P<year>\d{4}|\d\d)" + _TIME,
)
_AMBIGUOUS_DATE = r"^(?P<day>\d\d?)[-/.] ?(?P<month>\d\d?)[-/.] ?(?P<year>\d{4}|\d\d)" + _TIME
_MAX_TWO_DIGIT_YEAR = 35  # "35" is 2035, and "36" is 1936.


def _to_mask(values: pa.Array) -> np.ndarray:
    return values.fill_null(False).to_numpy(zero_copy_only=False)


def _to_floats(digits: pa.Array) -> np.ndarray:
    return digits.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def cast_to_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert a column of any type to text. Lists and records become JSON, and binary data Base64."""
    with suppress(pa.ArrowException):
        if not pa.types.is_duration(values.type):  # Arrow would drop the unit.
            return values.cast(pa.string())
    cells = [None if cell is None else encode_json_line(cell).strip(b'"\n') for cell in values.to_pylist()]
    return pa.chunked_array([cells], pa.string())


def parse_numbers(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return each text's number or NaN, and a mask of ambiguous ones, such as "1,250" with no other decimal mark.

    A currency, a percent sign or a short unit may accompany a number. An ambiguous one is read with a decimal point.
    """
    parts = pc.extract_regex(texts, _AMOUNT)
    sign, inner_sign, digits, exponent, _, _, last_sign = parts.flatten()
    digits = pc.replace_substring_regex(digits, _SPACES, "")
    is_well_formed = {
        mark: _to_mask(pc.match_substring_regex(digits, pattern)) for mark, pattern in _WELL_FORMED.items()
    }
    only_point, only_comma = is_well_formed["."] & ~is_well_formed[","], is_well_formed[","] & ~is_well_formed["."]
    has_comma = only_comma | (is_well_formed[","] & (only_comma.sum() > only_point.sum()))
    canonical = pc.if_else(
        has_comma,
        pc.replace_substring(pc.replace_substring(digits, ".", ""), ",", "."),
        pc.replace_substring(digits, ",", ""),
    )
    numbers = _to_floats(
        pc.if_else(
            is_well_formed["."] | is_well_formed[","], pc.binary_join_element_wise(canonical, exponent, ""), None
        )
    )
    signs = pc.binary_join_element_wise(sign, inner_sign, last_sign, "")
    numbers[_to_mask(pc.match_substring_regex(signs, "[-−–(]"))] *= -1
    has_separator = _to_mask(pc.match_substring_regex(digits, "[.,]"))
    return numbers, is_well_formed["."] & is_well_formed[","] & has_separator & (only_point.any() == only_comma.any())


def parse_dates(texts: pa.Array) -> np.ndarray:
    """Return each date as yyyymmdd, or NaN. In 3/4/2020 the day comes first, unless other dates show otherwise."""
    lowered, dates = pc.utf8_lower(texts), np.full(len(texts), np.nan)
    for pattern in (*_DATES, _AMBIGUOUS_DATE):
        unparsed = np.flatnonzero(np.isnan(dates))
        parts = pc.extract_regex(lowered.take(unparsed), pattern.replace(r"\pL", _LETTER))
        year, day, month_text = (pc.struct_field(parts, part) for part in ("year", "day", "month"))
        year, day = _to_floats(year), _to_floats(day)
        month = (
            _to_floats(pc.index_in(month_text, pa.array(_MONTHS))) + 1
            if r"\pL{3}" in pattern
            else _to_floats(month_text)
        )
        if pattern == _AMBIGUOUS_DATE:
            is_month_first = (month > 12) | ((day <= 12) & (np.sum(month > 12) > np.sum(day > 12)))
            day, month = np.where(is_month_first, month, day), np.where(is_month_first, day, month)
        year += np.where(year > 99, 0, np.where(year > _MAX_TWO_DIGIT_YEAR, 1900, 2000))
        is_valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
        dates[unparsed] = np.where(is_valid, year * 10_000 + month * 100 + day, np.nan)
    return dates


def parse_serial_dates(texts: pa.Array) -> np.ndarray:
    """Convert spreadsheet serial day numbers to yyyymmdd, or NaN."""
    days = pc.if_else(pc.match_substring_regex(texts, r"^\d{5}$"), texts, None).cast(pa.int32())
    return _to_floats(
        pc.strftime(pc.subtract(days, pa.scalar(_UNIX_EPOCH_SERIAL, pa.int32())).cast(pa.date32()), "%Y%m%d")
    )
