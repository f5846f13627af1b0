"""Pangloss's joint embedding (3.6): skip-gram on the corpus, rewritten with phrase tokens and entity tokens."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onoma.errors import InputError, import_extra
from onoma.io.database import Database
from onoma.kb.building.segphrase import segment_shard
from onoma.kb.building.shards import CorpusShard
from onoma.parallel import Pool
from onoma.progress import log_message, track_progress
from onoma.text.embeddings import DIMENSIONS
from onoma.text.spans import mark_covered
from onoma.text.tokenizer import LINE

# No token starts with either character, and none contains the separator.
_PHRASE_SEPARATOR = "_"
_ENTITY_PREFIX = "#"
_MAX_LINE_TOKENS = 1000
_MIN_RECOMMENDED_WORDS = 3_000_000


@dataclass(frozen=True)
class SkipGramParameters:
    """The hyperparameters of skip-gram training.

    Attributes:
        window_size: The maximum distance between a token and its context tokens.
        subsampling_threshold: Tokens with a higher frequency are downsampled.
        min_count: Rarer tokens get no vector.
        target_word_count: The number of epochs is chosen so that training processes about this many words.
        max_epochs: The upper bound on the number of epochs.
        initial_learning_rate: The learning rate at the start, from which it decays linearly.
        final_learning_rate: The learning rate at the end.
    """

    window_size: int = 8
    subsampling_threshold: float = 1e-4
    min_count: int = 5
    target_word_count: int = 80_000_000
    max_epochs: int = 15
    initial_learning_rate: float = 0.04
    final_learning_rate: float = 0.0005


_PARAMETERS = SkipGramParameters()


@dataclass(frozen=True)
class TrainedVectors:
    """The trained vectors of words, phrases and entities. Unknown tokens have zero vectors."""

    vectors: Any  # gensim's KeyedVectors

    def embed(self, words: Sequence[str]) -> np.ndarray:
        """Return the vector of each of `words`, which can be phrases."""
        return self._get_vectors([_format_phrase_token(word) if " " in word else word for word in words])

    def embed_entities(self, ids: Sequence[str]) -> np.ndarray:
        """Return the vector of each of the entity `ids`."""
        return self._get_vectors(list(map(_format_entity_token, ids)))

    def list_phrases(self, max_count: int) -> list[tuple[str, float]]:
        """Return the `max_count` most frequent phrases, each with its fraction of all tokens."""
        tokens, counts = self.vectors.index_to_key, self.vectors.expandos["count"]
        rows = [row for row, token in enumerate(tokens) if _PHRASE_SEPARATOR in token and token[0] != _ENTITY_PREFIX]
        total_count = counts.sum()
        return [(_parse_phrase_token(tokens[row]), counts[row] / total_count) for row in rows[:max_count]]

    def _get_vectors(self, tokens: Sequence[str]) -> np.ndarray:
        rows = np.array([self.vectors.key_to_index.get(token, -1) for token in tokens], np.int64)
        return self.vectors.vectors[rows] * (rows >= 0)[:, None]


def train_vectors(
    database: Database, shards: Sequence[CorpusShard], work_directory: Path, pool: Pool
) -> TrainedVectors:
    """Train vectors on `shards`. Requires the table `redirects`, and the files that `mine_phrases` wrote."""
    gensim_models = import_extra("gensim.models", "word2vec")
    word_count = int(database.query_value("SELECT coalesce(sum(length), 0) FROM shard_pages"))
    if word_count < _MIN_RECOMMENDED_WORDS:
        log_message(
            f"The corpus has {word_count:,} words. "
            "Vectors that are trained on less than several million words are worse than the default ones."
        )
    corpus_path = work_directory / "rewritten.txt"
    redirects = database.query_table("SELECT source, target FROM redirects")
    with corpus_path.open("wb") as file:
        rewritten_shards = pool.map(partial(_rewrite_shard, work_directory, redirects), shards)
        file.writelines(track_progress(rewritten_shards, "Rewriting", len(shards)))
    # One thread and a fixed hash function make training deterministic.
    model = gensim_models.Word2Vec(
        vector_size=DIMENSIONS,
        sg=1,
        window=_PARAMETERS.window_size,
        sample=_PARAMETERS.subsampling_threshold,
        min_count=_PARAMETERS.min_count,
        workers=1,
        hashfxn=_compute_stable_hash,
    )
    model.build_vocab(corpus_file=str(corpus_path))
    if not len(model.wv):
        raise InputError("The sources contain too little text to train vectors. Omit `vectors='train'`.")
    epoch_count = int(np.clip(_PARAMETERS.target_word_count // word_count, 1, _PARAMETERS.max_epochs))
    learning_rates = np.linspace(_PARAMETERS.initial_learning_rate, _PARAMETERS.final_learning_rate, epoch_count + 1)
    for epoch in track_progress(range(epoch_count), "Training vectors", epoch_count):
        model.train(
            corpus_file=str(corpus_path),
            start_alpha=learning_rates[epoch],
            end_alpha=learning_rates[epoch + 1],
            total_words=model.corpus_total_words,
            epochs=1,
        )
    return TrainedVectors(model.wv)


def _compute_stable_hash(text: str) -> int:
    return zlib.crc32(text.encode())


def _format_phrase_token(phrase: str) -> str:
    return phrase.replace("'s", " 's").strip().replace(" ", _PHRASE_SEPARATOR)


def _parse_phrase_token(token: str) -> str:
    return token.replace(_PHRASE_SEPARATOR, " ").replace(" 's", "'s")


def _format_entity_token(entity: str) -> str:
    return _ENTITY_PREFIX + _PHRASE_SEPARATOR.join(entity.split())


def _rewrite_shard(work_directory: Path, redirects: pa.Table, shard: CorpusShard) -> bytes:
    """Return the text of `shard` with each phrase joined into one token, and an entity token after each link."""
    text = shard.load_text()
    token_count = len(text.tokens)
    starts, ends = text.get_link_spans()
    segments = segment_shard(shard, work_directory)
    continues_phrase = mark_covered(segments.start, segments.end - 1, token_count)
    ends_line = (text.get_gaps()[1:] >= LINE) | (np.arange(1, token_count + 1) % _MAX_LINE_TOKENS == 0)
    separators = np.where(continues_phrase, _PHRASE_SEPARATOR, np.where(ends_line, "\n", " ")).tolist()
    ids = text.links["id"]
    targets = pc.coalesce(redirects["target"].take(pc.index_in(ids, redirects["source"])), ids).to_pylist()
    phrase_final_tokens = np.flatnonzero(~continues_phrase)
    for link_index in np.flatnonzero(ends > starts).tolist():
        last_token = phrase_final_tokens[phrase_final_tokens.searchsorted(ends[link_index] - 1)]
        separators[last_token] = f" {_format_entity_token(targets[link_index])}{separators[last_token]}"
    words = text.vocabulary["word"].take(text.tokens["word"]).to_pylist()
    return "".join(map(str.__add__, words, separators)).encode("utf-8", "replace")
