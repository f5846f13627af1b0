"""Operations on ranges and groups that are stored as parallel arrays, and their conversion to links."""

from collections.abc import Iterable, Sequence
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from onoma.documents import UNANSWERED, Link, make_named_tuples
from onoma.jit import kernel


def expand_ranges(start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the range index and the position of every element of the ranges [start, end)."""
    lengths = end - start
    range_index = np.arange(len(lengths)).repeat(lengths)
    return range_index, np.arange(len(range_index)) + (end - lengths.cumsum())[range_index]


def compute_group_offsets(groups: np.ndarray, group_count: int) -> np.ndarray:
    """Return the `group_count + 1` offsets that delimit each group once the rows are sorted by group."""
    return np.concatenate([[0], np.bincount(groups, minlength=group_count).cumsum()])


def rank_within_groups(groups: np.ndarray) -> np.ndarray:
    """Return each row's index within its group. `groups` must be sorted."""
    return np.arange(len(groups)) - groups.searchsorted(groups)


def mark_covered(start: np.ndarray, end: np.ndarray, size: int) -> np.ndarray:
    """Return a mask of the `size` positions that is true inside any range [start, end)."""
    return (np.bincount(start, minlength=size + 1) - np.bincount(end, minlength=size + 1)).cumsum()[:size] > 0


def sum_ranges(values: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Sum the integers in each range. The sums are exact, so they do not depend on the rest of the batch."""
    prefix_sums = np.zeros(len(values) + 1, np.int64)
    values.cumsum(out=prefix_sums[1:])
    return prefix_sums[end] - prefix_sums[start]


def max_in_ranges(values: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the maximum byte in each range, or 0 for an empty range."""
    maxima = np.zeros(len(start), np.uint8)
    _find_maxima(np.ascontiguousarray(values, np.uint8), start.astype(np.int64), end.astype(np.int64), maxima)
    return maxima


def select_non_overlapping(start: np.ndarray, end: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Visit the spans in `order`, and return a mask of those that overlap no span selected before them."""
    is_selected, is_occupied = np.zeros(len(start), np.bool_), np.zeros(end.max(initial=0), np.bool_)
    start, end = start.astype(np.int32, copy=False), end.astype(np.int32, copy=False)
    _select_greedily(start, end, order, is_occupied, is_selected)
    return is_selected


def build_links(
    texts: Sequence[str], text_ids: np.ndarray, start: np.ndarray, end: np.ndarray, predictions: Sequence[Iterable[Any]]
) -> list[Sequence[Link]]:
    """Return each text's links. `text_ids` is sorted. `predictions` is (entities, scores, alternatives, fields)."""
    starts, ends = start.tolist(), end.tolist()
    mentions = [texts[text][start:end] for text, start, end in zip(text_ids.tolist(), starts, ends, strict=True)]
    links = make_named_tuples(Link, starts, ends, mentions, *predictions)
    offsets = text_ids.searchsorted(np.arange(len(texts) + 1)).tolist()
    return [links[start:end] for start, end in pairwise(offsets)]


def make_unanswered_predictions(fields: Iterable[Any] | None = None) -> list[Iterable[Any]]:
    """Return the `predictions` for `build_links` that give links without an entity or score."""
    return [repeat(UNANSWERED), repeat(None), repeat(()), repeat(None) if fields is None else fields]


@kernel
def _find_maxima(values: np.ndarray, start: np.ndarray, end: np.ndarray, maxima: np.ndarray) -> None:
    for i in range(len(start)):
        for position in range(start[i], end[i]):
            maxima[i] = max(maxima[i], values[position])


@kernel
def _select_greedily(
    start: np.ndarray, end: np.ndarray, order: np.ndarray, is_occupied: np.ndarray, is_selected: np.ndarray
) -> None:
    for span in order:
        is_free = True
        for position in range(start[span], end[span]):
            is_free &= not is_occupied[position]
        if is_free:
            is_occupied[start[span] : end[span]] = is_selected[span] = True
