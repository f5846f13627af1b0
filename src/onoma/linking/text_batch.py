"""The preprocessed batch of texts that every stage of the linker reads."""

from typing import NamedTuple

import numpy as np

from onoma.jit import kernel_helper
from onoma.kb.index import Index
from onoma.text.hashing import KeyTable, combine_keys
from onoma.text.phrases import PhraseMatches
from onoma.text.tokenizer import Tokens


class TextBatch(NamedTuple):
    """The tokens of a batch of texts, and their matches in a knowledge-base index."""

    tokens: Tokens  # with the keys of the spell-corrected words
    text_index: np.ndarray  # int32 [token]: the text that contains the token
    word_row: np.ndarray  # int32 [token]: the row in `Index.words`, or -1
    is_corrected: np.ndarray  # bool [token]: whether the token was spell-corrected
    local_word_id: np.ndarray  # int32 [token]: equal for the same word in the same text
    matches: PhraseMatches
    in_segmentation: np.ndarray  # bool [match]: whether the match is part of the most probable segmentation


def factorize_within_groups(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return integer ids that are equal where both `groups` and `values` are equal."""
    return KeyTable.with_capacity(len(values)).insert(combine_keys(groups, values), 0)


@kernel_helper
def get_word_role(index: Index, word_row: int) -> int:
    """Return the function-word role of `word_row`, or 0 for a content word or an unknown word."""
    return index.words.stats[word_row].role if 0 <= word_row < len(index.words.stats) else 0
