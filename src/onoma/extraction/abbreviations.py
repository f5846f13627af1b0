"""Abbreviations that a text defines, as in "myotonic dystrophy (DM)", after Schwartz and Hearst (2003)."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from onoma.extraction.candidates import ABBREVIATION, Candidates
from onoma.extraction.preprocessing import TextBatch
from onoma.text.hashing import KeyTable, combine_keys, factorize_keys
from onoma.text.phrases import PhraseIndex, allocate_prefix_filter, hash_phrases, scan_phrases
from onoma.text.spans import expand_ranges
from onoma.text.tokenizer import COMMA

_PARENTHETICAL = re.compile(r"[(（]\s*([^\W_][^()（）;,\n]{1,120}?)\s*[)）;,]")
_SHORT_FORM = re.compile(r"[^\W_][\w\-/+.&]{1,11}(?: [^\W_]{1,4})?")
_WORD = re.compile(r"[^\W_]+")
_LOOKBACK_LENGTH = 200  # The characters before a parenthesis that are searched for the long form.
_MAX_EXTRA_WORDS = 5  # A long form has at most this many more words than its short form has letters.
_MAX_TITLE_CASE_LENGTH = 4  # A longer word needs more than an initial capital to be a short form.


class AbbreviationUses(NamedTuple):
    """The token range of each occurrence of a defined short form, and that of its long form."""

    start: np.ndarray
    end: np.ndarray
    long_form_start: np.ndarray
    long_form_end: np.ndarray


def find_abbreviation_uses(batch: TextBatch) -> AbbreviationUses:
    """Find the occurrences of defined short forms. The first definition applies throughout its text."""
    definitions = [(index, *offsets) for index, text in enumerate(batch.texts) for offsets in _find_definitions(text)]
    if not definitions:
        return AbbreviationUses(*np.zeros((4, 0), np.int32))
    text_index, *character_offsets = np.array(definitions).T
    tokens = batch.tokens
    short_start, short_end = tokens.find_token_ranges(text_index, *character_offsets[:2])
    long_start, long_end = tokens.find_token_ranges(text_index, *character_offsets[2:])
    stems = batch.vocabulary.stem[batch.word]
    word_keys = np.where(stems == 0, tokens.key, stems)
    prefix_filter = allocate_prefix_filter(len(definitions))
    short_form_keys = hash_phrases(word_keys, short_start, short_end, prefix_filter)
    short_form_index = PhraseIndex.from_keys(short_form_keys[factorize_keys(short_form_keys)[1]], prefix_filter)
    matches = scan_phrases(short_form_index, word_keys, batch.gap, COMMA)

    def hash_short_forms(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Hash the text index, the words, and the case of the first two characters."""
        offset = tokens.start[start]
        keys = combine_keys(tokens.codes[offset], tokens.codes[offset + 1], hash_phrases(word_keys, start, end))
        return combine_keys(keys, batch.text_index[start])

    valid_definitions = np.flatnonzero((short_end > short_start) & (long_end > long_start))
    definition_keys = hash_short_forms(short_start[valid_definitions], short_end[valid_definitions])
    first_rows = factorize_keys(definition_keys)[1]
    rows = KeyTable.from_keys(definition_keys[first_rows]).find_rows(hash_short_forms(matches.start, matches.end))
    is_defined = rows >= 0
    definition = valid_definitions[first_rows[rows[is_defined]]]
    return AbbreviationUses(
        matches.start[is_defined], matches.end[is_defined], long_start[definition], long_end[definition]
    )


def expand_abbreviations(
    uses: AbbreviationUses, candidates: Candidates, priority: np.ndarray
) -> tuple[Candidates, np.ndarray, np.ndarray]:
    """Create a candidate for each use, from the candidate of highest `priority` that ends where its long form ends.

    Returns:
        The new candidates, their source rows in `candidates`, and the fraction of the long form that each covers.
    """
    rows = np.flatnonzero(np.isin(candidates.end, uses.long_form_end))
    rows = rows[np.lexsort((-priority[rows], candidates.end[rows]))]
    ends = candidates.end[rows]
    use, position = expand_ranges(ends.searchsorted(uses.long_form_end), ends.searchsorted(uses.long_form_end, "right"))
    best = np.flatnonzero(np.diff(use, prepend=-1))
    use, source_rows = use[best], rows[position[best]]
    coverage = (candidates.end - candidates.start)[source_rows] / (uses.long_form_end - uses.long_form_start)[use]
    expansions = Candidates(
        start=uses.start[use],
        end=uses.end[use],
        form=candidates.form[source_rows],
        changes=np.full(len(use), ABBREVIATION, np.int32),
        edit_count=np.zeros(len(use), np.int32),
        typo_token=np.full(len(use), -1, np.int32),
        correction=np.full(len(use), -1, np.int32),
    )
    return expansions, source_rows, coverage


def _is_short_form(text: str) -> bool:
    capital_count = sum(map(str.isupper, text))
    needs_second_capital = len(text) > _MAX_TITLE_CASE_LENGTH and text[0].isupper()
    return bool(_SHORT_FORM.fullmatch(text)) and capital_count > needs_second_capital


def _find_long_form_start(short_form: str, context: str) -> int | None:
    """Return the offset of the final words of `context` that contain the letters of `short_form`, or None."""
    letters = [letter for letter in short_form.removesuffix("s").lower() if letter.isalnum()]
    words = list(_WORD.finditer(context))[-min(len(letters) + _MAX_EXTRA_WORDS, 2 * len(letters)) :]
    if len(words) >= len(letters) and sorted(word[0][0].lower() for word in words[-len(letters) :]) == sorted(letters):
        return words[-len(letters)].start()
    offset = len(context)
    for letter_index, letter in reversed(list(enumerate(letters))):
        offset -= 1
        # The first letter must also start a word.
        while offset >= 0 and (
            context[offset].lower() != letter or (letter_index == 0 and context[offset - 1 : offset].isalnum())
        ):
            offset -= 1
        if not words or offset < words[0].start():
            return None
    return offset


def _find_definitions(text: str) -> Iterator[tuple[int, int, int, int]]:
    """Yield the start and end offsets of each short form, followed by those of its long form."""
    for parenthetical in () if text.islower() else _PARENTHETICAL.finditer(text):
        content = parenthetical[1]
        if content.islower() and " " not in content:
            continue
        context_start = max(0, parenthetical.start() - _LOOKBACK_LENGTH)
        context = text[context_start : parenthetical.start()].rstrip()
        context_end = context_start + len(context)
        if _is_short_form(content):
            start = _find_long_form_start(content, context)
            if start is not None and len(context) - start > len(content):
                yield *parenthetical.span(1), context_start + start, context_end
        elif _is_short_form(last_word := context.rpartition(" ")[2]) and _find_long_form_start(last_word, content) == 0:
            yield context_end - len(last_word), context_end, *parenthetical.span(1)
