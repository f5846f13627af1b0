"""The component of an entity's vector that comes from its title and description."""

import numpy as np
import pyarrow as pa

from onoma.kb.index import Words
from onoma.text.embeddings import DIMENSIONS, normalize_rows, sum_word_vectors
from onoma.text.tokenizer import tokenize

# The weight of each column's unit vector. The contexts of an entity's links have a weight of up to 1.
_COLUMN_WEIGHTS = {"description": 0.7, "title": 0.45}


def embed_descriptions(entities: pa.Table, words: Words) -> np.ndarray:
    """Return the weighted sum of the embeddings of `title` and `description`: float32 [entity, DIMENSIONS]."""
    vectors = np.zeros((len(entities), DIMENSIONS), np.float32)
    for column, weight in _COLUMN_WEIGHTS.items():
        non_null_rows = np.flatnonzero(entities[column].is_valid().to_numpy())
        tokens = tokenize(entities[column].drop_null().to_pylist())
        word_rows = words.table.find_rows(tokens.key)
        sums = sum_word_vectors(words.vectors, word_rows, tokens.token_offsets[:-1], tokens.token_offsets[1:])
        vectors[non_null_rows] += weight * normalize_rows(sums)
    return vectors
