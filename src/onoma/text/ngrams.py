"""An n-gram language model with back-off, from counts or from an ARPA file."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from onoma.errors import InputError
from onoma.io.streams import Location, describe_location, read_text
from onoma.text.hashing import KeyTable, extend_phrase_hash, factorize_keys
from onoma.text.phrases import hash_phrases
from onoma.text.tokenizer import tokenize

UNSEEN_LOG_PROBABILITY = -9.0  # The log10 probability of an out-of-vocabulary word.
STUPID_BACK_OFF = math.log10(0.4)  # Brants and others, 2007.


class NGramModel(NamedTuple):
    table: KeyTable  # by phrase key
    log_probability: np.ndarray  # float32 [n-gram + 1]: log10 P(last word | the others); last row: unseen
    back_off: np.ndarray  # float32 [n-gram + 1]: the log10 back-off weight of this n-gram as a history
    order: np.ndarray  # int32 [1]: the length of the longest n-gram

    @classmethod
    def from_arrays(
        cls, keys: np.ndarray, log_probability: np.ndarray, back_off: np.ndarray, unseen_back_off: float, order: int
    ) -> "NGramModel":
        """Build the model. Among n-grams with the same key, the most probable is kept."""
        most_probable_first = np.argsort(-log_probability, kind="stable")
        kept = most_probable_first[factorize_keys(keys[most_probable_first])[1]]
        log_probability, back_off = (
            np.append(log_probability[kept], UNSEEN_LOG_PROBABILITY).astype("f4"),
            np.append(back_off[kept], unseen_back_off).astype("f4"),
        )
        return cls(KeyTable.from_keys(keys[kept]), log_probability, back_off, np.array([order], np.int32))

    @classmethod
    def from_counts(cls, counts: Mapping[str, float]) -> "NGramModel":
        """Estimate with stupid back-off. A history without a count gets the sum of its continuations' counts."""
        tokens = tokenize(list(counts))
        start, end = tokens.token_offsets[:-1], tokens.token_offsets[1:]
        ngram, distinct = factorize_keys(hash_phrases(tokens.key, start, end))
        count = np.bincount(ngram, np.fromiter(counts.values(), np.float64, len(counts)))
        keys, start, end = hash_phrases(tokens.key, start, end)[distinct], start[distinct], end[distinct]
        histories = hash_phrases(tokens.key, start, np.maximum(start, end - 1))
        history, history_row = factorize_keys(histories)[0], KeyTable.from_keys(keys).find_rows(histories)
        total = np.maximum(
            np.bincount(history, count)[history], np.where(history_row >= 0, count[history_row], 0) * (histories != 0)
        )
        back_off = np.full(len(keys), STUPID_BACK_OFF)
        return cls.from_arrays(keys, np.log10(count / total), back_off, STUPID_BACK_OFF, int((end - start).max()))

    def compute_log_probability(self, words: np.ndarray, start: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Return log10 P(words[last] | words[start:last]), where `words` are word keys."""
        log_probability = self.log_probability[self.table.find_rows(words[last])]
        for history in range(1, int(self.order[0])):
            window_start = np.maximum(start, last - history)
            row = self.table.find_rows(hash_phrases(words, window_start, last + 1))
            back_off_weight = self.back_off[self.table.find_rows(hash_phrases(words, window_start, last))]
            log_probability = np.where(
                last - history < start,
                log_probability,
                np.where(row >= 0, self.log_probability[row], log_probability + back_off_weight),
            )
        return log_probability

    def find_bigram_rows(self, previous_keys: np.ndarray, words: np.ndarray) -> np.ndarray:
        """Return the row of each pair of word keys, or -1."""
        return self.table.find_rows(extend_phrase_hash(previous_keys, words))

    def contains(self, words: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Return whether each range of words is known. A range above the model's order is if all its n-grams are."""
        order, is_known = int(self.order[0]), np.ones(len(start), bool)
        for shift in range(max(1, int((end - start).max(initial=0)) - order + 1)):
            window_start = np.maximum(start, np.minimum(start + shift, end - order))
            is_known &= (
                self.table.find_rows(hash_phrases(words, window_start, np.minimum(end, window_start + order))) >= 0
            )
        return is_known


def read_ngrams(location: Location, encoding: str | None = None) -> NGramModel:
    """Read an ARPA file, or lines of words followed by their count."""
    name = describe_location(location)
    lines = read_text(location, encoding).splitlines()
    is_arpa = any(line.strip() == "\\data\\" for line in lines)
    model = _parse_arpa(lines, name) if is_arpa else _parse_count_lines(lines, name)
    if model is None:
        raise InputError(f"{name} contains no n-grams. Pass an ARPA file, or lines such as 'code of honour 1200'.")
    return model


def _parse_count_lines(lines: Sequence[str], name: str) -> NGramModel | None:
    counts: dict[str, float] = {}
    for line_number, line in enumerate(lines, 1):
        *words, count = line.replace(",", " ").replace(";", " ").replace('"', " ").split() or [""]
        if words and count.isdecimal():
            counts[" ".join(words)] = counts.get(" ".join(words), 0) + int(count)
        elif count and counts:  # Lines before the first count are titles or a header.
            raise InputError(f"{name}, line {line_number}: expected words and a count. Correct or delete the line.")
    counts = {words: count for words, count in counts.items() if count}
    return NGramModel.from_counts(counts) if counts else None


def _read_arpa_entries(lines: Iterable[str], name: str) -> Iterator[tuple[str, float, float]]:
    order = 0
    for line_number, line in enumerate(lines, 1):
        parts = line.split()
        try:
            if parts and parts[0].startswith("\\"):
                order = int(parts[0][1:].partition("-")[0]) if parts[0].endswith("-grams:") else 0
            elif parts and order and not {"<s>", "</s>", "<unk>"}.intersection(parts):
                yield " ".join([*parts[1:order], parts[order]]), float(parts[0]), float([*parts, "0"][order + 1])
        except (ValueError, IndexError):
            raise InputError(
                f"{name}, line {line_number}: this is not an ARPA {order}-gram. Write the file again."
            ) from None


def _parse_arpa(lines: Sequence[str], name: str) -> NGramModel | None:
    entries = list(_read_arpa_entries(lines, name))
    if not entries:
        return None
    ngrams, log_probability, back_off = zip(*entries, strict=True)
    tokens, order = tokenize(ngrams), np.array([ngram.count(" ") + 1 for ngram in ngrams])
    is_complete = np.diff(tokens.token_offsets) == order  # N-grams with punctuation lose tokens, and are dropped.
    keys = hash_phrases(tokens.key, tokens.token_offsets[:-1], tokens.token_offsets[1:])
    return NGramModel.from_arrays(
        keys[is_complete], np.array(log_probability)[is_complete], np.array(back_off)[is_complete], 0, int(order.max())
    )
