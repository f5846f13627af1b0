"""The class and the folded form of each code point. The tables are filled lazily, as characters occur."""

import unicodedata
from typing import NamedTuple

import numpy as np

# Character classes. Those up to MARK are word characters.
UNSEEN, LOWER, UPPER, UNCASED, DIGIT, MARK, UNSPACED = range(7)
BLANK, NEWLINE, HYPHEN, APOSTROPHE, PERIOD, COMMA, TERMINAL, SYMBOL, HIDDEN = range(7, 16)

INNER_DOT = "\u2024"  # Replaces a dot that is part of a word. It folds to a plain dot.
HIDDEN_MARK = "\uffff"  # Replaces the characters of an address.
FOLD_BITS = 21  # The width of one code point in `CharacterTable.folded`.

_KIND_BY_CHARACTER = {
    **dict.fromkeys("\n\r\v\f\x85\u2028\u2029", NEWLINE),
    **dict.fromkeys("-‐‑–_/", HYPHEN),
    **dict.fromkeys("'’ʼ´", APOSTROPHE),
    **dict.fromkeys(",，、", COMMA),
    **dict.fromkeys("!?…。！？।", TERMINAL),
    **dict.fromkeys("\xad\u200c\u200d\u2060", MARK),
    "\u200b": BLANK,
    ".": PERIOD,
    INNER_DOT: UNCASED,
    HIDDEN_MARK: HIDDEN,
}
_KIND_BY_CATEGORY = {"Ll": LOWER, "Lu": UPPER, "Lt": UPPER, "Nd": DIGIT, "Nl": UNCASED, "Lm": UNCASED, "Lo": UNCASED}
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HALFWIDTH KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
_ASCII_EQUIVALENTS = {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'", "ʼ": "'", "´": "'"}


class CharacterTable(NamedTuple):
    kind: np.ndarray  # uint8 [code point]
    folded: np.ndarray  # uint64 [code point]: up to three code points, lowest bits first


class _FoldingTable(dict[int, str]):
    def __missing__(self, code: int) -> str:
        character = chr(code)
        letters = unicodedata.normalize("NFKD", _ASCII_EQUIVALENTS.get(character, character)).casefold()
        # Only Latin-style accents are removed: the marks of other scripts are vowels or change the consonant.
        kept = (
            _ASCII_EQUIVALENTS.get(letter, letter)
            for letter in unicodedata.normalize("NFKD", letters)
            if not ("\u0300" <= letter <= "\u036f" or "\ufe00" <= letter <= "\ufe0f")
            and unicodedata.category(letter) != "Cf"
        )
        self[code] = "".join(kept)[:3]
        return self[code]


_FOLDING_TABLE = _FoldingTable()
CHARACTER_TABLE = CharacterTable(np.zeros(0x110000, np.uint8), np.zeros(0x110000, np.uint64))


def fold_text(text: str) -> str:
    """Return `text` without case and accents, the form in which words are compared."""
    return text.lower() if text.isascii() else text.translate(_FOLDING_TABLE)


def to_code_points(text: str) -> np.ndarray:
    """Return the code points of `text` as a writable array, and register them all in CHARACTER_TABLE."""
    codes = np.frombuffer(bytearray(text, "utf-32-le", "surrogatepass"), np.uint32)
    if not text.isascii():
        non_ascii = codes[codes > 127]
        for code in set(non_ascii[CHARACTER_TABLE.kind[non_ascii] == UNSEEN].tolist()):
            _register_character(code)
    return codes


def _classify_character(character: str) -> int:
    category = unicodedata.category(character)
    if character in _KIND_BY_CHARACTER:
        return _KIND_BY_CHARACTER[character]
    if category in ("Lo", "Lm") and unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS):
        return UNSPACED
    if category.startswith("M"):
        return MARK
    return BLANK if character.isspace() else _KIND_BY_CATEGORY.get(category, SYMBOL)


def _register_character(code: int) -> None:
    CHARACTER_TABLE.folded[code] = sum(
        ord(letter) << (FOLD_BITS * index) for index, letter in enumerate(_FOLDING_TABLE[code])
    )
    CHARACTER_TABLE.kind[code] = _classify_character(chr(code))  # Written last, so that no thread sees a partial entry.


for _code in (*range(128), ord(INNER_DOT), ord(HIDDEN_MARK)):
    _register_character(_code)
