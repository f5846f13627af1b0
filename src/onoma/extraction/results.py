"""Converts hits, the scored spans that every method produces, to links."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from onoma.documents import (
    Alternative,
    Document,
    Link,
    apply_predictions,
    list_link_spans,
    make_named_tuples,
    round_scores,
)
from onoma.extraction import candidates
from onoma.extraction.dictionary import MAX_FORMS_PER_KEY, SHORTENED, WITHOUT_INITIAL, Dictionary
from onoma.text import characters
from onoma.text.characters import CHARACTER_TABLE
from onoma.text.hashing import factorize_rows
from onoma.text.spans import build_links, expand_ranges, select_non_overlapping
from onoma.text.tokenizer import Tokens

# The values of a link's `reason`, in output order.
_CHANGE_REASONS = {
    candidates.TYPO: "typo",
    candidates.JOINED_WORDS: "joined words",
    candidates.SPLIT_WORD: "split word",
    candidates.PLURAL: "plural",
    candidates.NUMERAL: "numeral",
    candidates.WORD_ORDER: "word order",
    candidates.STOP_WORDS: "small words",
    candidates.ABBREVIATION: "abbreviation",
    candidates.WORD_COUNT: "words added or missing",
    candidates.WORD_SUBSTITUTION: "another word",
}
_ORIGIN_REASONS = {WITHOUT_INITIAL: "no initial", SHORTENED: "shortened"}
_SPAN_END_BITS = 32  # A span's sort key has its start in the upper bits and its end in these.


class Hits(NamedTuple):
    """Token ranges, each with a dictionary form and a score."""

    start: np.ndarray
    end: np.ndarray
    form: np.ndarray
    changes: np.ndarray  # bit flags
    score: np.ndarray
    priority: np.ndarray  # Among overlapping hits, the highest priority wins, and then the earliest row.

    def take(self, rows: np.ndarray) -> "Hits":
        return Hits(*(column[rows] for column in self))

    def round_scores(self) -> "Hits":
        return self._replace(score=round_scores(self.score))


class Selection(NamedTuple):
    """Hits sorted by span and priority, with one row per span and entity, and the rows that become links."""

    hits: Hits
    source_rows: np.ndarray  # each hit's row before sorting
    selected_rows: np.ndarray  # the first row of each selected span
    alternatives_end: np.ndarray  # for each selected row, the end of its span's rows


def select_hits(hits: Hits, dictionary: Dictionary, threshold: float, overlaps: bool) -> Selection:
    """Select the best hit of each span that reaches `threshold`. Unless `overlaps` is set, resolve overlaps too."""
    span_keys = (hits.start.astype(np.int64) << _SPAN_END_BITS) + hits.end
    is_accepted = hits.score >= threshold
    rows = np.lexsort((-hits.priority, ~is_accepted, span_keys))
    rows = rows[factorize_rows(span_keys[rows], dictionary.get_entities(hits.form[rows]))[1]]
    hits = hits.take(rows)
    span_offsets = np.flatnonzero(np.diff(span_keys[rows], prepend=-1, append=-1))
    spans = np.flatnonzero(is_accepted[rows[span_offsets[:-1]]])
    if not overlaps:
        best_rows = span_offsets[spans]
        order = (-hits.priority[best_rows]).argsort(kind="stable")
        spans = spans[select_non_overlapping(hits.start[best_rows], hits.end[best_rows], order)]
    return Selection(hits, rows, span_offsets[spans], span_offsets[spans + 1])


def create_links(
    texts: Sequence[str], tokens: Tokens, dictionary: Dictionary, selection: Selection
) -> list[Sequence[Link]]:
    """Return the links of each text."""
    text_index, start, end = _compute_offsets(tokens, dictionary, selection.hits.take(selection.selected_rows))
    return build_links(texts, text_index, start, end, _build_predictions(dictionary, selection))


def resolve_input_spans(
    documents: Sequence[Document],
    tokens: Tokens,
    dictionary: Dictionary,
    hits: Hits,
    threshold: float,
    *,
    allow_partial: bool,
) -> list[Sequence[Link]]:
    """Assign each existing link the best name that fills its span or, with `allow_partial`, lies within it.

    A link whose score is below `threshold` gets the entity None.
    """
    input_spans = list_link_spans(documents)
    start, end = tokens.spans_to_token_ranges(input_spans)
    hits = hits.take(hits.start.argsort(kind="stable"))
    span, rows = expand_ranges(hits.start.searchsorted(start), hits.start.searchsorted(end))
    coverage = (hits.end - hits.start)[rows] / (end - start)[span]
    is_eligible = (hits.end[rows] <= end[span]) & ((coverage == 1) | allow_partial)
    span, hits = span[is_eligible], hits.take(rows[is_eligible])
    score = hits.score * coverage[is_eligible] ** 2
    # The index of the input span replaces the token range, so that the hits of one input span compete.
    span_hits = Hits(span, span + 1, hits.form, hits.changes, score, score).round_scores()
    selection = select_hits(span_hits, dictionary, 0, overlaps=True)
    predictions = zip(*_build_predictions(dictionary, selection), strict=True)
    by_span = dict(zip(selection.hits.start[selection.selected_rows].tolist(), predictions, strict=True))
    return apply_predictions(documents, map(by_span.get, range(len(input_spans))), threshold, ("name", "reason"))


def _compute_offsets(tokens: Tokens, dictionary: Dictionary, hits: Hits) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each hit's text index, start and end. A name's outer punctuation, as in "Yahoo!", is included."""
    text_index, start, end = tokens.token_ranges_to_spans(hits.start, hits.end)
    stats = dictionary.names.stats[dictionary.forms.name[hits.form]]
    mark_offset = tokens.start[hits.start] - 1
    is_detached = CHARACTER_TABLE.kind[tokens.codes[mark_offset - 1]] > characters.UNSPACED
    has_leading_mark = (tokens.codes[mark_offset] == stats["leading_mark"]) & is_detached
    has_trailing_mark = tokens.ends_with(hits.end, stats["trailing_mark"])
    is_listed = hits.form < dictionary.name_count
    return text_index, start - (has_leading_mark & is_listed), end + (has_trailing_mark & is_listed)


def _format_reason(changes: int, origin: int) -> str:
    reasons = [reason for flag, reason in _CHANGE_REASONS.items() if changes & flag]
    if origin in _ORIGIN_REASONS:
        reasons.append(_ORIGIN_REASONS[origin])
    return ", ".join(reasons) or "exact"


def _build_predictions(dictionary: Dictionary, selection: Selection) -> list[Sequence[Any]]:
    """Return the entities, scores, alternatives and fields of the selected hits. Equal objects are created once."""
    hits, rows = selection.hits, selection.selected_rows
    group, first_rows = factorize_rows(hits.form[rows], hits.changes[rows])
    forms, changes = hits.form[rows[first_rows]], hits.changes[rows[first_rows]].tolist()
    names = dictionary.names.text.take(dictionary.forms.name[forms])
    reasons = map(_format_reason, changes, dictionary.forms.stats["origin"][forms].tolist())
    fields = np.array([{"name": name, "reason": reason} for name, reason in zip(names, reasons, strict=True)], object)
    ids = np.array(dictionary.ids.take(dictionary.get_entities(forms)), object)
    alternatives = _build_alternatives(dictionary, selection)
    return [ids[group].tolist(), hits.score[rows].tolist(), alternatives, fields[group].tolist()]


def _build_alternatives(dictionary: Dictionary, selection: Selection) -> list[tuple[Alternative, ...]]:
    """Return, for each selected hit, the other entities of its span."""
    hits, rows = selection.hits, selection.selected_rows
    ambiguous_links = np.flatnonzero(selection.alternatives_end > rows + 1)
    start = rows[ambiguous_links] + 1
    end = np.minimum(selection.alternatives_end, rows + MAX_FORMS_PER_KEY)[ambiguous_links]
    alternative_rows = expand_ranges(start, end)[1]
    ids = dictionary.ids.take(dictionary.get_entities(hits.form[alternative_rows]))
    all_alternatives = make_named_tuples(Alternative, ids, hits.score[alternative_rows].tolist())
    offsets = [0, *(end - start).cumsum().tolist()]
    alternatives: list[tuple[Alternative, ...]] = [()] * len(rows)
    for link, (range_start, range_end) in zip(ambiguous_links.tolist(), pairwise(offsets), strict=True):
        alternatives[link] = all_alternatives[range_start:range_end]
    return alternatives
