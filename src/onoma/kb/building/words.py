"""The words table: each word's frequency, and its distribution relative to links and function words."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onoma.io.database import Database, column_to_numpy
from onoma.kb.building.shards import LinkedText
from onoma.kb.index import WORD_FRACTIONS
from onoma.kb.tables import PERCENT, SCHEMAS, ZIPF_EXPONENT, read_kb_table
from onoma.text.function_words import CONNECTIVE, COPULA, DEFINITE, DETERMINER, PREPOSITION, SUBJECT
from onoma.text.hashing import factorize_keys
from onoma.text.language_statistics import ZIPF_STEPS
from onoma.text.spans import mark_covered
from onoma.text.tokenizer import BRACKET, COMMA, MAX_WORD_LENGTH, MIXED, tokenize


@dataclass(frozen=True)
class VocabularyParameters:
    """The size of the vocabulary, and the smoothing of its statistics.

    Attributes:
        max_words: The size of the words table. The most frequent words are kept.
        max_general_words: The number of words that are taken from the language's general frequency list.
        background_tokens: The weight of the background in a word's frequency, in corpus tokens.
        background_occurrences: The weight of the background in a word's WORD_FRACTIONS, in occurrences.
        max_listed_frequency: The upper bound on the frequency that a word gets from names and descriptions.
        tokens_per_min_count: The minimum count of a word rises by 1 for each this many tokens in the corpus.
        max_min_count: The upper bound on that minimum count.
    """

    max_words: int = 400_000
    max_general_words: int = 80_000
    background_tokens: int = 500_000
    background_occurrences: int = 3
    max_listed_frequency: float = 1e-6
    tokens_per_min_count: int = 5_000_000
    max_min_count: int = 5


_PARAMETERS = VocabularyParameters()


def count_words(text: LinkedText, facts: pa.Table) -> pa.Table:
    """Return the word counts of one shard. Words of titles, names and descriptions count only as `listed`."""
    word_indices, vocabulary_size = column_to_numpy(text.tokens, "word"), len(text.vocabulary)
    counts = {
        column: np.bincount(word_indices[is_counted], minlength=vocabulary_size)
        for column, is_counted in _compute_token_flags(text).items()
    }
    vocabulary = {"key": text.vocabulary["key"], "word": text.vocabulary["word"]}
    text_rows = pa.table({**vocabulary, **counts, "listed": np.zeros(vocabulary_size, int)})

    cells = [cell for column in ("title", "name", "description") for cell in facts[column].drop_null().to_pylist()]
    tokens = tokenize(cells)
    listed_indices, first_tokens = factorize_keys(tokens.key)
    listed_columns = {
        "key": tokens.key[first_tokens],
        "word": tokens.get_words(first_tokens),
        **dict.fromkeys(counts, np.zeros_like(first_tokens)),
        "listed": np.bincount(listed_indices),
    }
    rows = pa.concat_tables([text_rows, pa.table(listed_columns, text_rows.schema)])
    return rows.filter(pc.less_equal(pc.utf8_length(rows["word"]), MAX_WORD_LENGTH))


def _compute_token_flags(text: LinkedText) -> dict[str, np.ndarray]:
    """Return, for each count column, whether each token contributes to it."""
    token_count, gaps = len(text.tokens), text.get_gaps()
    starts, ends = text.get_link_spans()
    is_nonempty = ends > starts
    starts, ends = starts[is_nonempty], ends[is_nonempty]
    is_capitalised = column_to_numpy(text.tokens, "shape") >= MIXED
    is_inside_sentence = gaps[:-1] <= BRACKET
    padded_roles = np.pad(text.get_token_roles(), 1)
    previous_roles, next_roles = padded_roles[:-2] * (gaps[:-1] < COMMA), padded_roles[2:]

    def create_mask(token_indices: np.ndarray) -> np.ndarray:
        mask = np.zeros(token_count, bool)
        mask[token_indices] = True
        return mask

    is_proper_name = (ends - starts > 1) & is_capitalised[starts] & is_capitalised[ends - 1]
    return {
        "count": np.ones(token_count, bool),
        "inside_sentence": is_inside_sentence,
        "capitalised": is_capitalised & is_inside_sentence,
        "linked": mark_covered(starts, ends, token_count),
        "opens_name": create_mask(starts[is_proper_name]),
        "closes_name": create_mask(ends[is_proper_name] - 1),
        "before_link": create_mask(starts[gaps[starts] <= BRACKET] - 1),
        "after_link": create_mask(ends[gaps[ends] <= BRACKET]),
        "after_article": (previous_roles == DEFINITE) | (previous_roles == DETERMINER),
        "after_subject": previous_roles == SUBJECT,
        "after_copula": previous_roles == COPULA,
        "ends_phrase": (gaps[1:] >= COMMA) | np.isin(next_roles, (CONNECTIVE, COPULA, PREPOSITION)),
    }


def aggregate_word_counts(database: Database, language: str, background: Path | None) -> pa.Table:
    """Return the words table without its `vector` column, from the view `shard_words`. Creates `word_counts`.

    A small corpus has few occurrences of most words, so the statistics are smoothed with those of the tables directory
    `background`.
    """
    count_columns = ("count", "listed", "inside_sentence", *WORD_FRACTIONS)
    sums = ", ".join(f"sum({column})::DOUBLE AS {column}" for column in count_columns)
    database.execute(f"""
        CREATE TABLE word_counts AS
            SELECT key, min(word) AS word, {sums} FROM shard_words WHERE in_partition(key) GROUP BY key""")
    token_count = database.query_value("SELECT coalesce(sum(count), 0) FROM word_counts")
    listed_count = database.query_value("SELECT coalesce(sum(listed), 0) FROM word_counts")
    background_words = read_kb_table(background, "words") if background else SCHEMAS["words"].empty_table()
    prior_tokens = _PARAMETERS.background_tokens if background else 1

    # The words of a small glossary need a row and a vector, however rare they are in the language.
    listed_frequency = f"least(coalesce(corpus.listed, 0) / {listed_count + 1}, {_PARAMETERS.max_listed_frequency})"
    prior_count = f"{prior_tokens} * coalesce(pow(10, background.frequency / {ZIPF_STEPS} - {ZIPF_EXPONENT}), 0)"
    smoothed_frequency = f"(coalesce(corpus.count, 0) + {prior_count}) / {token_count + prior_tokens}"
    frequency = f"greatest({smoothed_frequency}, {listed_frequency})"
    min_count = min(_PARAMETERS.max_min_count, 1 + (token_count + listed_count) // _PARAMETERS.tokens_per_min_count)
    return database.query_table(
        f"""
        WITH words AS (
            SELECT word, {_format_zipf_sql(frequency)}::UTINYINT AS frequency,
                   {_format_zipf_sql("coalesce(general.fraction, 0)")}::UTINYINT AS general_frequency,
                   {", ".join(map(_format_percentage_sql, WORD_FRACTIONS))}
            FROM word_counts AS corpus FULL JOIN background USING (word) FULL JOIN general USING (word)
            WHERE corpus.count + corpus.listed >= {min_count}
            OR background.frequency IS NOT NULL OR general.fraction IS NOT NULL),
        frequent_words AS (
            FROM words ORDER BY greatest(frequency, general_frequency) DESC, word LIMIT {_PARAMETERS.max_words})
        FROM frequent_words ORDER BY word
        """,
        background=background_words.drop_columns("vector"),
        general=_load_general_frequencies(language),
    )


def _format_percentage_sql(column: str) -> str:
    """Return the SQL for the smoothed percentage of a word's occurrences that are counted in `column`."""
    trials = f"coalesce(corpus.{'inside_sentence' if column == 'capitalised' else 'count'}, 0)"
    prior_weight = f"{_PARAMETERS.background_occurrences} * (background.{column} IS NOT NULL)::INT"
    successes = f"{PERCENT} * coalesce(corpus.{column}, 0) + {prior_weight} * coalesce(background.{column}, 0)"
    return f"round(({successes}) / nullif({trials} + {prior_weight}, 0)) AS {column}"


def _format_zipf_sql(fraction: str) -> str:
    """Return the SQL that converts the expression `fraction`, of running text, to the stored Zipf scale."""
    return f"round({ZIPF_STEPS} * log10(greatest(1e{ZIPF_EXPONENT} * ({fraction}), 1)))"


def add_phrase_rows(word_table: pa.Table, phrases: list[tuple[str, float]]) -> pa.Table:
    """Return `word_table` with a row for each of `phrases`, which are (text, fraction of running text) pairs."""
    columns = {
        "word": [phrase for phrase, _ in phrases],
        "frequency": [round(ZIPF_STEPS * np.log10(max(10.0**ZIPF_EXPONENT * fraction, 1))) for _, fraction in phrases],
        "general_frequency": [0] * len(phrases),
    }
    rows = pa.table(columns, schema=pa.schema([word_table.schema.field(column) for column in columns]))
    return pa.concat_tables([word_table, rows], promote_options="default").sort_by("word")


def _load_general_frequencies(language: str) -> pa.Table:
    """Return each `word` of general usage in `language` with its `fraction` of running text.

    A word that is much more frequent there than in the corpus is informal.
    """
    import wordfreq

    fractions: dict[str, float] = {}
    if language in wordfreq.available_languages():
        entries = list(wordfreq.get_frequency_dict(language).items())[: _PARAMETERS.max_general_words]
        tokens = tokenize([word for word, _ in entries])
        single_token_entries = np.flatnonzero(np.diff(tokens.token_offsets) == 1)
        folded_words = tokens.get_words(tokens.token_offsets[single_token_entries])
        for entry_index, word in zip(single_token_entries.tolist(), folded_words, strict=True):
            fractions[word] = fractions.get(word, 0) + entries[entry_index][1]
    return pa.table({"word": pa.array(fractions, pa.string()), "fraction": pa.array(fractions.values(), pa.float64())})
