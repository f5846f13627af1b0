"""Features of names that building, indexing and patching share, including string similarity (Pangloss 3.7.4)."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import DamerauLevenshtein, JaroWinkler
from rapidfuzz.process import cpdist

from onoma.kb.aliases import strip_qualifiers
from onoma.kb.index import ACRONYM, BARE_TITLE, CLOSING_MARKS, INFLECTED, JOINED, PREFIX, SUFFIX, TITLE
from onoma.kb.quantization import BYTE_OFFSET, FRACTION_STEPS, MAX_BYTE
from onoma.text.tokenizer import Tokens, tokenize

# By origin, the value that is added to a sense's count when the senses of a name are sorted.
_PSEUDO_COUNTS = {TITLE: 1.0, BARE_TITLE: 0.5, INFLECTED: 0.5, JOINED: 0.3, SUFFIX: 0.08, PREFIX: 0.04, ACRONYM: 0.04}
_ENTROPY_STEPS_PER_BIT = 40
_MIN_LOG_ARGUMENT = 1e-12
_MAX_COMPARED_LENGTH = 64  # Longer names are truncated for string similarity.
_SIGNATURE_BIT_MASK = np.uint64(63)  # Selects one of the 64 bits of a word signature.


@dataclass(frozen=True)
class GainParameters:
    """The smoothing of a phrase's segmentation gain.

    Attributes:
        pseudo_count: Added to the count of each phrase.
        min_corpus_size: The lower bound on the number of segments in the corpus.
        min_quality: The lower bound on a phrase's quality.
    """

    pseudo_count: float = 0.3
    min_corpus_size: float = 1e6
    min_quality: float = 1e-3


_GAIN = GainParameters()


def compute_phrase_gain(
    count: np.ndarray, quality: np.ndarray, surprisal: np.ndarray, corpus_size: float
) -> np.ndarray:
    """Return each phrase's SegPhrase score, log(probability * quality), minus the score of its separate words."""
    probability = (count + _GAIN.pseudo_count) / max(corpus_size, _GAIN.min_corpus_size)
    return np.log(probability * np.maximum(quality, _GAIN.min_quality)) + surprisal


def get_pseudo_counts(origins: np.ndarray) -> np.ndarray:
    """Return the pseudo-count for each of `origins`, as float32."""
    return np.array([_PSEUDO_COUNTS.get(origin, 0) for origin in range(TITLE + 1)], np.float32)[origins]


def compute_entropy_bytes(name_indices: np.ndarray, priors: np.ndarray, name_count: int) -> np.ndarray:
    """Return the quantized entropy of each name (Pangloss equation 4). The arrays have an element per sense."""
    negative_entropy = np.bincount(name_indices, priors * np.log2(np.maximum(priors, _MIN_LOG_ARGUMENT)), name_count)
    return np.minimum(BYTE_OFFSET - _ENTROPY_STEPS_PER_BIT * negative_entropy, MAX_BYTE)


def find_closing_marks(tokens: Tokens) -> np.ndarray:
    """Return the one-based index in CLOSING_MARKS of each text's last character, or 0."""
    last_codes = tokens.codes[tokens.text_offsets[1:] - 2]  # A separator follows each text.
    return np.select([last_codes == ord(mark) for mark in CLOSING_MARKS], range(1, len(CLOSING_MARKS) + 1))


def compute_max_inner_gaps(tokens: Tokens) -> np.ndarray:
    """Return the largest gap class between two tokens of each text."""
    inner_gaps = tokens.gap.copy()
    inner_gaps[tokens.token_offsets] = 0
    return np.maximum.reduceat(inner_gaps, tokens.token_offsets[:-1])


def compute_title_similarities(
    names: pa.ChunkedArray, name_tokens: Tokens, titles: pa.ChunkedArray, title_rows: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the quantized similarities between each name and its title, by SENSE_STATS field.

    `title_rows` holds the row in `titles` for each of `names`.
    """
    bare_titles = pc.utf8_lower(strip_qualifiers(titles))
    sides = pc.utf8_lower(names), bare_titles.take(title_rows)
    is_different = pc.not_equal(*sides).to_numpy().astype(bool)
    pairs = [pc.utf8_slice_codeunits(side.filter(is_different), 0, _MAX_COMPARED_LENGTH).to_pylist() for side in sides]
    similarities = {}
    for field, metric in (("jaro_winkler", JaroWinkler), ("edit_similarity", DamerauLevenshtein)):
        similarities[field] = np.ones(len(title_rows), np.float32)
        similarities[field][is_different] = cpdist(*pairs, scorer=metric.normalized_similarity)
    name_bits = _compute_word_signatures(name_tokens)
    title_bits = _compute_word_signatures(tokenize(bare_titles.to_pylist()))[title_rows]
    union_size = np.maximum(np.bitwise_count(name_bits | title_bits), 1)
    similarities["hash_similarity"] = np.bitwise_count(name_bits & title_bits) / union_size
    return {field: (BYTE_OFFSET + FRACTION_STEPS * values).astype(np.uint8) for field, values in similarities.items()}


def _compute_word_signatures(tokens: Tokens) -> np.ndarray:
    """Hash the words of each text into a 64-bit set, from which Jaccard similarity can be estimated."""
    bits = np.append(np.uint64(1) << (tokens.key & _SIGNATURE_BIT_MASK), np.uint64(0))
    return np.bitwise_or.reduceat(bits, tokens.token_offsets[:-1])
