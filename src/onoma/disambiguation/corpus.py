"""Encodes documents as arrays of word indices, and their mentions as token ranges."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onoma.documents import Document, batch_documents, get_group, list_link_spans
from onoma.text.bag_of_words import factorize_words
from onoma.text.hashing import factorize_rows
from onoma.text.language_statistics import ZIPF_STEPS, detect_languages, list_languages, load_lexicon
from onoma.text.spans import compute_group_offsets, expand_ranges, mark_covered
from onoma.text.tokenizer import Tokens, tokenize

CONTEXT_WINDOW_SIZE = 200  # The number of tokens on each side of a mention that form its context.


@dataclass(frozen=True)
class Corpus:
    """The tokens, vocabulary and mentions of all documents. A group is the set of mentions of one name."""

    token_word: np.ndarray  # int32 [token]
    token_offsets: np.ndarray  # [document + 1]
    is_noun: np.ndarray | None  # [token], if a spaCy pipeline tagged the documents
    words: list[str]  # [word]
    zipf_frequency: np.ndarray  # [word], in the most common language of the documents
    document_frequency: np.ndarray  # [word]
    is_english: bool
    mention_document: np.ndarray  # [mention]
    mention_start: np.ndarray  # [mention]: a token index
    mention_end: np.ndarray  # [mention]: a token index, exclusive
    mention_group: np.ndarray  # [mention]
    group_names: list[str]  # [group]

    @classmethod
    def from_documents(cls, documents: Sequence[Document], spacy_pipeline: Any = None) -> "Corpus":
        """Encode `documents`, whose links are the mentions."""
        vocabulary: dict[str, int] = {}
        word_chunks, token_counts, distinct_words, mention_ranges, languages, noun_masks = [], [], [], [], [], []
        token_offset = 0
        for batch in batch_documents(documents):
            tokens = tokenize([document.text for document in batch])
            batch_word, _, spellings = factorize_words(tokens)
            corpus_word = np.array([vocabulary.setdefault(word, len(vocabulary)) for word in spellings], np.int32)
            token_word = corpus_word[batch_word]
            word_chunks.append(token_word)
            token_counts.append(np.diff(tokens.token_offsets))
            distinct_words.append(token_word[factorize_rows(tokens.get_text_indices(), token_word)[1]])
            token_ranges = tokens.spans_to_token_ranges(list_link_spans(batch))
            mention_ranges.append(np.array(token_ranges, np.int64) + token_offset)
            languages.append(detect_languages(tokens))
            if spacy_pipeline is not None:
                noun_masks.append(_mark_nouns(spacy_pipeline, batch, tokens))
            token_offset += len(token_word)
        mention_start, mention_end = np.concatenate(mention_ranges, axis=1)
        language = list_languages()[np.bincount(np.concatenate(languages)).argmax()]
        groups: dict[str, int] = {}
        links = (link for document in documents for link in document.links)
        mention_group = [groups.setdefault(get_group(link), len(groups)) for link in links]
        return cls(
            token_word=np.concatenate(word_chunks),
            token_offsets=np.append(0, np.concatenate(token_counts).cumsum()),
            is_noun=np.concatenate(noun_masks) if noun_masks else None,
            words=list(vocabulary),
            zipf_frequency=load_lexicon(language).get_word_frequencies(list(vocabulary)) / ZIPF_STEPS,
            document_frequency=np.bincount(np.concatenate(distinct_words), minlength=len(vocabulary)),
            is_english=language == "en",
            mention_document=np.arange(len(documents)).repeat([len(document.links) for document in documents]),
            mention_start=mention_start,
            mention_end=mention_end,
            mention_group=np.array(mention_group, np.int64),
            group_names=list(groups),
        )

    @property
    def document_count(self) -> int:
        return len(self.token_offsets) - 1

    @property
    def mention_count(self) -> int:
        return len(self.mention_group)

    def group_mentions(self) -> list[np.ndarray]:
        """Return the mention indices of each group, in ascending order."""
        offsets = compute_group_offsets(self.mention_group, len(self.group_names))
        return np.split(self.mention_group.argsort(kind="stable"), offsets[1:-1])

    def find_context_tokens(self, mentions: np.ndarray, window_size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Find the tokens within `window_size` of `mentions`, except words that occur in the mentions themselves.

        Return for each token the index into `mentions`, the token index, and the signed distance from the mention.
        """
        start, end, document = self.mention_start[mentions], self.mention_end[mentions], self.mention_document[mentions]
        window_start = np.maximum(start - window_size, self.token_offsets[document])
        window_end = np.minimum(end + window_size, self.token_offsets[document + 1])
        mention_index, token = expand_ranges(window_start, window_end)
        is_name_word = np.zeros(len(self.words), bool)
        is_name_word[self.token_word[expand_ranges(start, end)[1]]] = True
        is_context = ~is_name_word[self.token_word[token]]
        mention_index, token = mention_index[is_context], token[is_context]
        distance = np.where(token < start[mention_index], token - start[mention_index], token - end[mention_index] + 1)
        return mention_index, token, distance


def _mark_nouns(spacy_pipeline: Any, documents: Sequence[Document], tokens: Tokens) -> np.ndarray:
    """Return a mask of the `tokens` that `spacy_pipeline` tags as nouns or as parts of named entities."""
    spans = [
        (index, token.idx, token.idx + len(token))
        for index, parsed in enumerate(spacy_pipeline.pipe(document.text for document in documents))
        for token in parsed
        if token.pos_ in ("NOUN", "PROPN") or token.ent_type_
    ]
    return mark_covered(*tokens.spans_to_token_ranges(spans), len(tokens.key))
