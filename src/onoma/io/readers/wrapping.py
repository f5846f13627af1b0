"""Undoes the line wrapping of mail and printed pages, since no name is linked across a line break."""

from itertools import pairwise

_MIN_WRAP_WIDTH, _MAX_WRAP_WIDTH = 30, 200  # In characters.
_FULL_LINE_FRACTION = 0.8  # Of the longest line. It allows for proportional fonts.


def unwrap_lines(text: str) -> str:
    """Join each line to the next if that one's first word would not have fitted on it, and no sentence ends there."""
    lines = [line.rstrip() for line in text.splitlines()]
    width = max((len(line) for line in lines if " " in line and len(line) <= _MAX_WRAP_WIDTH), default=0)
    parts = []
    for line, next_line in pairwise([*lines, ""]):
        next_word = next_line.partition(" ")[0]
        is_full = _MIN_WRAP_WIDTH <= len(line) <= width and len(line) + len(next_word) >= _FULL_LINE_FRACTION * width
        is_wrapped = is_full and next_word[:1].isalnum() and not line.endswith((".", "!", "?", ":", "|"))
        parts += [line, " " if is_wrapped else "\n"]
    return "".join(parts).strip()
