"""Detects URLs, e-mail addresses and host names, which never contain mentions."""

import re

import numpy as np

from onoma.text.characters import HIDDEN_MARK, INNER_DOT

_TOP_LEVEL_DOMAINS = "com|org|net|edu|gov|mil|io|info|dev|ai|ly|uk|de|fr|eu|ru|cn|jp|au|ca|tv|fm"
_WORD_CHARACTER = r"[^\W\u2e80-\ud7ff]"  # Excludes scripts without spaces, whose text may touch an address.
_PATH = r"[^\s<>\"\u3000-\u303f\uff00-\uffef]*"
_LABEL = rf"(?:(?:{_WORD_CHARACTER}|-){{1,63}}+\.)"  # Bounded, like every repeat below, to keep the search linear.
# Compiling this takes 20 ms, so it is left to the cache of `re` until a text needs it.
_ADDRESS = rf"""(?x)(?<!{_WORD_CHARACTER})(?={_WORD_CHARACTER})
    (?: [A-Za-z][A-Za-z0-9+]{{0,20}}+://{_PATH}
      | (?i:www\.|mailto:){_WORD_CHARACTER}{_PATH}
      | (?:{_WORD_CHARACTER}|[%+-]|[.'](?={_WORD_CHARACTER})){{1,64}}+@{_LABEL}{{1,8}}{_WORD_CHARACTER}+
      | {_LABEL}{{1,8}}(?:{_TOP_LEVEL_DOMAINS}|co|me|be|gl|app)(?::\d+)?/{_PATH}
      | {_LABEL}{{2,8}}(?:{_TOP_LEVEL_DOMAINS})\b
      | (?P<site>{_LABEL}(?i:{_TOP_LEVEL_DOMAINS})\b) )"""
_PREFILTER = re.compile(r"[.:@](?=[^\W\d]|//|\d+\.\D)")
_NON_WHITESPACE = re.compile(r"\S*")
_MAX_LOOKBEHIND = 256


def hide_addresses(text: str, codes: np.ndarray) -> None:
    """Mask each address of `text` in `codes`. A bare site such as Amazon.com may be a name, and becomes one word."""
    position = 0
    # The full pattern is slow, so it runs only around the matches of a cheap one.
    while candidate := _PREFILTER.search(text, position):
        earliest = max(position, candidate.start() - _MAX_LOOKBEHIND)
        start = max(earliest, text.rfind(" ", earliest, candidate.start()))
        position = _NON_WHITESPACE.match(text, candidate.start()).end()  # type: ignore[union-attr]
        for address in re.compile(_ADDRESS).finditer(text, start, position):
            if address["site"]:
                codes[text.index(".", address.start())] = ord(INNER_DOT)
            else:
                codes[address.start() : address.end()] = ord(HIDDEN_MARK)
