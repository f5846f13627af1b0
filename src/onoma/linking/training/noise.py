"""Adds typing noise to labelled text: changes of letter case, and typos.

The bundled model is reproducible only while the order of the random draws stays the same.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from onoma.documents import Document


@dataclass(frozen=True)
class NoiseParameters:
    """The distribution of typing noise.

    Attributes:
        clean_probability: The default probability that a document is left unchanged.
        no_typos_probability: The probability that a changed document gets no typos.
        word_typo_probability: The probability of a typo in each eligible word of the other documents.
        lower_case_cutoff: A style draw below this selects lower case.
        upper_case_cutoff: A style draw above this selects upper case. Draws between the cutoffs select title case.
        max_capitalised_length: Longer texts, in characters, are always lower-cased.
        full_lower_case_probability: The probability that lower-casing applies to the whole text.
        word_lower_case_probability: Otherwise, the probability that each word inside a sentence is lower-cased.
        max_mixed_case_length: Longer texts are lower-cased only as a whole, unless they have scored ranges.
        long_words_only_probability: The probability that title case skips words of fewer than four characters.
    """

    clean_probability: float = 0.6
    no_typos_probability: float = 0.6
    word_typo_probability: float = 0.05
    lower_case_cutoff: float = 0.88
    upper_case_cutoff: float = 0.98
    max_capitalised_length: int = 250
    full_lower_case_probability: float = 0.7
    word_lower_case_probability: float = 0.7
    max_mixed_case_length: int = 300
    long_words_only_probability: float = 0.5


_PARAMETERS = NoiseParameters()
_LONG_WORD = re.compile(r"[^\W\d_]{5,}")
_MID_SENTENCE_WORD = re.compile(r"(?<=[^.!?\n] )\w+")
_LONG_WORD_INITIAL = re.compile(r"\b[a-z](?=\w{3})")
_WORD_INITIAL = re.compile(r"(?<![\w'])[a-z]")
_SUBSTITUTE_LETTERS = "aeiourstn"


def add_typing_noise(
    document: Document, rng: Random, clean_probability: float = _PARAMETERS.clean_probability
) -> Document:
    """Return `document` in another letter case and possibly with typos, or unchanged with `clean_probability`."""
    if rng.random() < clean_probability:
        return document
    has_scored_ranges = "scored" in document.fields  # A typo would invalidate their offsets.
    allow_mixed_case = len(document.text) <= _PARAMETERS.max_mixed_case_length or has_scored_ranges
    text = _randomize_case(document.text, rng, allow_mixed_case)
    if len(text) == len(document.text):
        document = replace(document, text=text)
    edits = []
    if not has_scored_ranges and rng.random() >= _PARAMETERS.no_typos_probability:
        for word in _LONG_WORD.finditer(document.text):
            if rng.random() < _PARAMETERS.word_typo_probability:
                edits.append((word.start(), word.end(), _add_typo(word[0], rng)))
    return apply_edits(document, edits)


def _randomize_case(text: str, rng: Random, allow_mixed_case: bool) -> str:
    """Return `text` wholly or partly in lower case. A short text may instead get title case or upper case."""

    def randomize_word_case(word: re.Match[str]) -> str:
        return word[0].lower() if rng.random() < _PARAMETERS.word_lower_case_probability else word[0]

    style_draw = rng.random()
    if style_draw < _PARAMETERS.lower_case_cutoff or len(text) > _PARAMETERS.max_capitalised_length:
        if rng.random() < _PARAMETERS.full_lower_case_probability or not allow_mixed_case:
            return text.lower()
        return _MID_SENTENCE_WORD.sub(randomize_word_case, text)
    if style_draw > _PARAMETERS.upper_case_cutoff:
        return text.upper()
    initial_pattern = _LONG_WORD_INITIAL if rng.random() < _PARAMETERS.long_words_only_probability else _WORD_INITIAL
    return initial_pattern.sub(lambda initial: initial[0].upper(), text)


def _add_typo(word: str, rng: Random) -> str:
    """Return `word` with one inner letter deleted, transposed, doubled or substituted."""
    position = rng.randrange(1, len(word) - 1)
    letter, next_letter = word[position], word[position + 1]
    substitute = rng.choice(_SUBSTITUTE_LETTERS)
    typo = rng.choice((next_letter, next_letter + letter, letter + letter + next_letter, substitute + next_letter))
    return word[:position] + typo + word[position + 2 :]


def apply_edits(document: Document, edits: Sequence[tuple[int, int, str]]) -> Document:
    """Apply the sorted (start, end, replacement) `edits` and shift the links. Overlapping edits are skipped."""
    parts, position, edit_ends, shifts = [], 0, [0], [0]
    for start, end, replacement in edits:
        if start >= position:
            parts += [document.text[position:start], replacement]
            position = end
            edit_ends.append(end)
            shifts.append(shifts[-1] + len(replacement) - (end - start))
    text = "".join(parts) + document.text[position:]
    links = []
    for link in document.links:
        start, end = (offset + shifts[bisect_right(edit_ends, offset) - 1] for offset in (link.start, link.end))
        if start < end <= len(text):
            links.append(link._replace(start=start, end=end, mention=text[start:end]))
    return replace(document, text=text, links=tuple(links))
