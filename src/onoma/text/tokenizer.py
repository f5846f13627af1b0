"""The tokenizer: converts a batch of texts to arrays of words with exact offsets.

Only words are tokens. The punctuation before a word is summarized in its `gap`, so "St. Louis" and
"st louis" are the same phrase, and a model can still distinguish them.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from onoma.jit import kernel, kernel_helper
from onoma.text import characters as chars
from onoma.text.addresses import hide_addresses
from onoma.text.characters import CHARACTER_TABLE, FOLD_BITS, CharacterTable, fold_text, to_code_points
from onoma.text.hashing import EMPTY_KEY, finalize_hash, hash_character, hash_word

# Word shapes.
NUMBER, UNCASED, LOWER, MIXED, TITLE, UPPER = range(1, 7)
# Gaps, from the tightest to the widest. No phrase crosses a BOUNDARY: an address or the start of a text.
TOUCHING, POSSESSIVE, JOINER, DOT, SPACE, HASHTAG, COMMA, BRACKET, STOP, HANDLE, LINE, BOUNDARY = range(1, 13)

MAX_WORD_LENGTH = 64
_AMPERSAND, _AT, _HASH, _PLUS, _SMALL_D, _SMALL_L, _SMALL_S = map(ord, "&@#+dls")
_AND = np.array([*map(ord, "and")], np.uint32)
_LETTER_MASK = np.uint64(2**FOLD_BITS - 1)


TextSpans = Sequence[tuple[int, ...]] | np.ndarray  # Rows of (text, start, end).


class Tokens(NamedTuple):
    codes: np.ndarray  # uint32: the texts, with a line break after each
    text_offsets: np.ndarray  # int64 [text + 1]: where each text starts in `codes`
    token_offsets: np.ndarray  # int64 [text + 1]: each text's first token
    start: np.ndarray  # int32 [token], in `codes`
    end: np.ndarray  # int32 [token]
    key: np.ndarray  # uint64 [token]: a hash of the folded word
    shape: np.ndarray  # uint8 [token]
    gap: np.ndarray  # uint8 [token + 1]: what precedes the token; the last is a BOUNDARY

    def get_text_indices(self) -> np.ndarray:
        """Return the index of each token's text."""
        return np.arange(len(self.token_offsets) - 1, dtype=np.int32).repeat(
            self.token_offsets[1:] - self.token_offsets[:-1]
        )

    def get_words(self, indices: np.ndarray | slice = slice(None)) -> list[str]:
        """Return the folded spelling of the tokens at `indices`."""
        text = str(self.codes.data, "utf-32-le", "surrogatepass")
        spans = zip(self.start[indices].tolist(), self.end[indices].tolist(), strict=True)
        return ["and" if (word := text[start:end]) == "&" else fold_text(word) for start, end in spans]

    def find_token_ranges(
        self, texts: np.ndarray, starts: np.ndarray, ends: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the token range that each character span overlaps. It is empty for a span without a word."""
        start_token = np.searchsorted(self.end, (self.text_offsets[texts] + starts).astype(np.int32), "right")
        end_token = np.searchsorted(self.start, (self.text_offsets[texts] + ends).astype(np.int32), "left")
        return start_token.astype(np.int32), np.maximum(start_token, end_token).astype(np.int32)

    def spans_to_token_ranges(self, spans: TextSpans) -> tuple[np.ndarray, np.ndarray]:
        return self.find_token_ranges(*np.array(spans, np.int64).reshape(-1, 3).T)

    def token_ranges_to_spans(
        self, start_token: np.ndarray, end_token: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the text index and the character offsets of each token range."""
        text = self.token_offsets.searchsorted(start_token, "right") - 1
        return (
            text,
            self.start[start_token] - self.text_offsets[text],
            self.end[end_token - 1] - self.text_offsets[text],
        )

    def ends_with(self, end_token: np.ndarray, marks: np.ndarray) -> np.ndarray:
        """Return whether `marks` follows each range, as in "Yahoo!", and starts no token, as in "Obama's"."""
        return (self.codes[self.end[end_token - 1]] == marks) & (self.gap[end_token] > POSSESSIVE)


def tokenize(texts: Sequence[str], *, keep_addresses: bool = False) -> Tokens:
    """Tokenize a batch of texts. URLs and e-mail addresses are skipped unless `keep_addresses` is set."""
    joined = "\n".join([*texts, "\n"])
    codes = to_code_points(joined)
    if not keep_addresses:
        hide_addresses(joined, codes)
    text_offsets = np.fromiter(accumulate(map(len, texts), initial=0), np.int64, len(texts) + 1) + np.arange(
        len(texts) + 1
    )
    capacity = len(codes)  # The unused part is never touched, so it takes no physical memory.
    arrays = [np.empty(capacity, dtype) for dtype in (np.int32, np.int32, np.uint64, np.uint8, np.uint8)]
    token_offsets = np.empty_like(text_offsets)
    count = _split_tokens(Tokens(codes, text_offsets, token_offsets, *arrays), CHARACTER_TABLE)
    start, end, key, shape, gap = arrays
    return Tokens(
        codes, text_offsets, token_offsets, start[:count], end[:count], key[:count], shape[:count], gap[: count + 1]
    )


def is_unspaced(tokens: Tokens) -> np.ndarray:
    """Return whether each token is a character of a script without spaces."""
    return CHARACTER_TABLE.kind[tokens.codes[tokens.start]] == chars.UNSPACED


def concatenate_tokens(parts: Sequence[Tokens]) -> Tokens:
    """Return the tokens that tokenizing the texts of all `parts` together would give."""
    shifts = np.cumsum([0, *(part.text_offsets[-1] for part in parts)]).tolist()
    counts = np.cumsum([0, *(len(part.key) for part in parts)]).tolist()
    return Tokens(
        np.concatenate([*(part.codes[:-1] for part in parts), parts[-1].codes[-1:]]),
        np.concatenate([*(part.text_offsets[:-1] + n for part, n in zip(parts, shifts, strict=False)), shifts[-1:]]),
        np.concatenate([*(part.token_offsets[:-1] + n for part, n in zip(parts, counts, strict=False)), counts[-1:]]),
        np.concatenate([part.start + n for part, n in zip(parts, shifts, strict=False)]),
        np.concatenate([part.end + n for part, n in zip(parts, shifts, strict=False)]),
        np.concatenate([part.key for part in parts]),
        np.concatenate([part.shape for part in parts]),
        np.concatenate([*(part.gap[:-1] for part in parts), parts[-1].gap[-1:]]),
    )


@kernel_helper
def write_folded_letters(
    codes: np.ndarray, start: int, end: int, characters: CharacterTable, letters: np.ndarray
) -> int:
    """Write the folded letters of codes[start:end], as many as fit, and return their count."""
    count = 0
    for position in range(start, end):
        packed = characters.folded[codes[position]]
        while packed and count < len(letters):
            letters[count] = packed & _LETTER_MASK
            packed >>= np.uint64(FOLD_BITS)
            count += 1
    return count


@kernel_helper
def hash_token(codes: np.ndarray, start: int, end: int, characters: CharacterTable) -> Any:
    key = EMPTY_KEY
    if end - start == 1 and codes[start] == _AMPERSAND:
        return hash_word(_AND)
    for position in range(start, end):
        packed = characters.folded[codes[position]]
        while packed:
            key = hash_character(key, packed & _LETTER_MASK)
            packed >>= np.uint64(FOLD_BITS)
    return finalize_hash(key)


@kernel_helper
def _is_word_character(kind: int) -> bool:
    return kind <= chars.MARK


@kernel_helper
def _is_possessive(codes: np.ndarray, position: int, characters: CharacterTable) -> bool:
    return (
        characters.kind[codes[position]] == chars.APOSTROPHE
        and characters.folded[codes[position + 1]] == _SMALL_S
        and not _is_word_character(characters.kind[codes[position + 2]])
    )


@kernel_helper
def _find_word_end(codes: np.ndarray, start: int, in_hashtag: bool, characters: CharacterTable) -> int:
    """Return the end offset of the word that begins at `start`."""
    kinds, position = characters.kind, start + 1
    if kinds[codes[start]] == chars.UNSPACED:
        while kinds[codes[position]] == chars.MARK:
            position += 1
        return position
    while True:
        kind, previous = kinds[codes[position]], kinds[codes[position - 1]]
        if _is_word_character(kind):
            starts_new_part = (kind == chars.DIGIT) != (previous == chars.DIGIT) or (
                kind == chars.UPPER and (previous == chars.LOWER or kinds[codes[position + 1]] == chars.LOWER)
            )
            if in_hashtag and starts_new_part:
                return position
        elif kind == chars.BLANK or not _is_word_character(kinds[codes[position + 1]]):
            break
        elif kind == chars.APOSTROPHE:
            initial = characters.folded[codes[start]]
            is_elision = position == start + 1 and (initial == _SMALL_L or initial == _SMALL_D)
            if is_elision or _is_possessive(codes, position, characters):
                break
        elif codes[position] != _AMPERSAND or position - start > 3:  # AT&T is a word, salt&pepper three.
            break
        position += 1
    if previous != chars.DIGIT and codes[position] == _PLUS and codes[position + 1] == _PLUS:
        return position + 2
    is_sharp = codes[position] == _HASH and position - start == 1 and previous != chars.DIGIT
    return position + 1 if is_sharp and not _is_word_character(kinds[codes[position + 1]]) else position


@kernel_helper
def _classify_shape(codes: np.ndarray, start: int, end: int, characters: CharacterTable) -> int:
    lower = upper = uncased = 0
    for position in range(start, end):
        kind = characters.kind[codes[position]]
        lower += kind == chars.LOWER
        upper += kind == chars.UPPER
        uncased += kind == chars.UNCASED or kind == chars.UNSPACED
    if upper == 0:
        return LOWER if lower or codes[start] == _AMPERSAND else UNCASED if uncased else NUMBER
    if lower == 0 and end - start > 1:
        return UPPER
    return TITLE if characters.kind[codes[start]] == chars.UPPER else MIXED


@kernel_helper
def _classify_gap(codes: np.ndarray, position: int, after_word: bool, characters: CharacterTable) -> int:
    """Return the gap type of the single character at `position`."""
    kind, before_word = characters.kind[codes[position]], _is_word_character(characters.kind[codes[position + 1]])
    if kind == chars.BLANK:
        return SPACE
    if kind == chars.NEWLINE or kind == chars.HIDDEN:
        return LINE if kind == chars.NEWLINE else BOUNDARY
    if kind == chars.PERIOD or kind == chars.TERMINAL:
        return DOT if kind == chars.PERIOD and after_word and before_word else STOP
    if kind == chars.HYPHEN or kind == chars.APOSTROPHE:
        return JOINER if after_word and (before_word or kind == chars.APOSTROPHE) else BRACKET
    if before_word and not after_word and (codes[position] == _HASH or codes[position] == _AT):
        return HASHTAG if codes[position] == _HASH else HANDLE
    return COMMA if kind == chars.COMMA else BRACKET


@kernel_helper
def _is_dot_name(codes: np.ndarray, position: int, characters: CharacterTable) -> bool:
    """Return whether a dot starts a short word, as in ".NET", and is no misplaced full stop, as in "so .The"."""
    if (
        characters.kind[codes[position]] != chars.PERIOD
        or not chars.LOWER <= characters.kind[codes[position + 1]] <= chars.UPPER
    ):
        return False
    if position and (
        _is_word_character(characters.kind[codes[position - 1]]) or codes[position - 1] == codes[position]
    ):
        return False
    end = _find_word_end(codes, position + 1, False, characters)
    return 3 <= end - position <= 4 and _classify_shape(codes, position + 1, end, characters) != TITLE


@kernel
def _split_tokens(tokens: Tokens, characters: CharacterTable) -> int:
    codes, count = tokens.codes, 0
    for text in range(len(tokens.text_offsets) - 1):
        tokens.token_offsets[text] = count
        position, text_end = tokens.text_offsets[text], tokens.text_offsets[text + 1] - 1
        gap, last_end, in_hashtag = BOUNDARY, -1, False
        while position < text_end:
            kind, after_word = characters.kind[codes[position]], position == last_end
            if kind <= chars.UNSPACED and kind != chars.MARK:
                in_hashtag = (in_hashtag and after_word) or (position > 0 and codes[position - 1] == _HASH)
                end = _find_word_end(codes, position, in_hashtag, characters)
            elif kind == chars.BLANK:
                gap, position = max(gap, SPACE), position + 1
                continue
            elif codes[position] == _AMPERSAND:
                end = position + 1
            elif after_word and _is_possessive(codes, position, characters):
                gap, end = POSSESSIVE, position + 2
            elif _is_dot_name(codes, position, characters):
                end = _find_word_end(codes, position + 1, False, characters)
            else:
                gap, position = max(gap, _classify_gap(codes, position, after_word, characters)), position + 1
                continue
            tokens.start[count], tokens.end[count], tokens.gap[count] = position, end, gap
            tokens.key[count] = hash_token(codes, position, end, characters)
            tokens.shape[count] = _classify_shape(codes, position, end, characters)
            gap, position, last_end, count = TOUCHING, end, end, count + 1
    tokens.token_offsets[-1], tokens.gap[count] = count, BOUNDARY
    return count
