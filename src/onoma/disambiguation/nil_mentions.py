"""Finds the NIL mentions in linked documents: names that have no entity in the knowledge base."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from onoma.documents import Document, Link, batch_documents
from onoma.kb.english_statistics import load_english_statistics
from onoma.text.language_statistics import ZIPF_STEPS, detect_languages, get_frequencies_by_language
from onoma.text.spans import build_links, make_unanswered_predictions, mark_covered, sum_ranges
from onoma.text.tokenizer import HANDLE, LOWER, MIXED, POSSESSIVE, SPACE, STOP, Tokens, tokenize


@dataclass(frozen=True)
class NilMentionParameters:
    """Tuned values of name detection. Frequencies are in the lexicon's steps of the Zipf scale.

    Attributes:
        unknown_word_frequency: A lower-case word below this frequency is part of a name.
        min_unknown_word_length: The minimum length of such a word.
        rare_word_frequency: A capitalized word below this frequency is part of a name even at the start of a sentence.
        common_word_frequency: From this frequency, a single, usually capitalized word is not a new name.
        function_word_frequency: From this frequency, a word is never part of a name.
        min_capitalized_fraction: The quantized fraction of capitalized uses above which a word is usually capitalized.
        max_name_tokens: The maximum length of a name.
    """

    unknown_word_frequency: float = 1.5 * ZIPF_STEPS
    min_unknown_word_length: int = 4
    rare_word_frequency: float = 3.0 * ZIPF_STEPS
    common_word_frequency: float = 4 * ZIPF_STEPS
    function_word_frequency: float = 5.8 * ZIPF_STEPS
    min_capitalized_fraction: int = 60
    max_name_tokens: int = 5


PARAMETERS = NilMentionParameters()


def find_nil_mentions(documents: Iterable[Document]) -> Iterator[Document]:
    """Yield each document with only its links to None, and new links for sequences of capitalized or unknown words."""
    for batch in batch_documents(documents):
        texts = [document.text for document in batch]
        tokens = tokenize(texts)
        is_linked = _mark_link_tokens(tokens, batch, has_entity=True)
        is_nil = _mark_link_tokens(tokens, batch, has_entity=False)
        spans = tokens.token_ranges_to_spans(*_detect_names(tokens, is_linked, is_nil))
        for document, new_links in zip(batch, build_links(texts, *spans, make_unanswered_predictions()), strict=True):
            nil_links = (Link(link.start, link.end, link.mention) for link in document.links if link.entity is None)
            yield document.with_links(sorted([*nil_links, *new_links]))


def _mark_link_tokens(tokens: Tokens, documents: list[Document], *, has_entity: bool) -> np.ndarray:
    """Return a mask of the tokens in links that have an entity or, if `has_entity` is False, in links to None."""
    spans = [
        (index, link.start, link.end)
        for index, document in enumerate(documents)
        for link in document.links
        if (link.entity is not None) == has_entity
    ]
    return mark_covered(*tokens.spans_to_token_ranges(spans), len(tokens.key))


def _detect_names(tokens: Tokens, is_linked: np.ndarray, is_nil: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the token ranges of names with an unlinked word: "Harbour Labs" qualifies even if "Harbour" is linked."""
    gap, length = tokens.gap[:-1], tokens.end - tokens.start
    frequency = get_frequencies_by_language(tokens.key, detect_languages(tokens)[tokens.get_text_indices()])
    statistics = load_english_statistics()
    capitalized_fraction = statistics.stats["capitalised"][statistics.table.find_rows(tokens.key)]
    is_usually_capitalized = capitalized_fraction > PARAMETERS.min_capitalized_fraction
    is_capitalized = (tokens.shape >= MIXED) & (frequency < PARAMETERS.function_word_frequency) & (length > 1)
    is_capitalized &= (gap < STOP) | is_usually_capitalized | (frequency < PARAMETERS.rare_word_frequency)
    is_unknown = (tokens.shape == LOWER) & (frequency < PARAMETERS.unknown_word_frequency)
    is_unknown &= length >= PARAMETERS.min_unknown_word_length
    is_name_token = (is_capitalized | is_unknown) & ~is_nil & (gap != HANDLE)
    continues_name = is_name_token & np.append(False, is_name_token[:-1]) & (gap <= SPACE) & (gap != POSSESSIVE)
    start = np.flatnonzero(is_name_token & ~continues_name)
    end = np.flatnonzero(is_name_token & ~np.append(continues_name[1:], False)) + 1
    is_new = (sum_ranges(~is_linked, start, end) > 0) & (end - start <= PARAMETERS.max_name_tokens)
    # The linker leaves a single common word such as Monday unlinked deliberately.
    is_new &= (end - start > 1) | ~is_usually_capitalized[start] | (frequency[start] < PARAMETERS.common_word_frequency)
    return start[is_new], end[is_new]
