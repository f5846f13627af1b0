"""Converts documents to the texts that the cascade processes.

Long documents are split into passages, which bounds memory and keeps the running time linear. The messages of one
thread are joined into one text, as in Pangloss 5.1.
"""

import re
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate

from onoma.documents import Document, Link, find_key
from onoma.errors import InputError

PASSAGE_CHARACTERS = 20_000
_BOUNDARY_SEARCH_CHARACTERS = PASSAGE_CHARACTERS // 4
# In order of preference: a line break, the end of a sentence, white space, any non-word character.
_BOUNDARY_PATTERNS = [re.compile(pattern, re.DOTALL) for pattern in (r".*\n", r".*[.!?。]\s", r".*\s", r".*[^\w]")]


def split_passages(document: Document) -> Iterator[tuple[int, Document]]:
    """Yield the offset of each passage of `document`, and the passage with its links and scored ranges."""
    text, start = document.text, 0
    if len(text) <= PASSAGE_CHARACTERS:
        yield 0, document
        return
    remaining_links = deque(sorted(document.links, key=lambda link: link.start))
    while start < len(text):
        end = _find_passage_end(text, start, remaining_links)
        links = []
        while remaining_links and remaining_links[0].start < end:
            links.append(remaining_links.popleft().shift(-start))
        scored = [
            (max(range_start, start) - start, min(range_end, end) - start)
            for range_start, range_end in document.scored
            if range_start < end and range_end > start
        ]
        yield start, Document(text[start:end], tuple(links), document.id, {"scored": scored})
        start = end


def _find_passage_end(text: str, start: int, sorted_links: Iterable[Link]) -> int:
    """Return the end of the passage at `start`: the best boundary near the size limit, moved past any link."""
    limit = start + PASSAGE_CHARACTERS
    if len(text) <= limit:
        return len(text)
    matches = (pattern.match(text, limit - _BOUNDARY_SEARCH_CHARACTERS, limit) for pattern in _BOUNDARY_PATTERNS)
    end = next((match.end() for match in matches if match), limit)
    for link in sorted_links:
        if link.start >= end:
            break
        end = max(end, link.end)
    return end


def link_by_thread(
    messages: Sequence[Document], field: str, link_documents: Callable[[Iterable[Document]], Iterable[Document]]
) -> list[Document]:
    """Return `messages` in input order, linked by `link_documents` with one document per value of `field`."""
    threads = _group_by_thread(messages, field)
    results = list(messages)
    joined_threads = (join_messages([messages[index] for index in indices]) for indices in threads)
    for indices, linked in zip(threads, link_documents(joined_threads), strict=True):
        for index, message in zip(indices, split_messages(linked, [messages[i] for i in indices]), strict=True):
            results[index] = message
    return results


def _group_by_thread(messages: Sequence[Document], field: str) -> list[list[int]]:
    """Return the message indices of each thread. A message with no value in `field` forms a thread by itself."""
    threads: dict[str | int, list[int]] = {}
    field_exists = not messages
    for index, message in enumerate(messages):
        fields = {"id": message.id, **message.fields}
        key = find_key(fields, field)
        field_exists |= key is not None
        value = None if key is None else fields[key]
        threads.setdefault(index if value in (None, "") else str(value), []).append(index)
    if not field_exists:
        available = ", ".join(["id", *messages[0].fields])
        raise InputError(f"No document has the field {field!r} that `thread` names. The first one has: {available}.")
    return list(threads.values())


def _compute_message_offsets(messages: Sequence[Document]) -> list[int]:
    return [0, *accumulate(len(message.text) + 1 for message in messages)]


def join_messages(messages: Sequence[Document]) -> Document:
    """Return one document with the texts of `messages`, separated by line breaks, and their shifted links."""
    offsets = _compute_message_offsets(messages)
    links = [link.shift(offset) for message, offset in zip(messages, offsets, strict=False) for link in message.links]
    return Document("\n".join(message.text for message in messages), tuple(links))


def split_messages(joined: Document, messages: Sequence[Document]) -> list[Document]:
    """Return `messages` with the links of `joined`. This is the inverse of `join_messages`."""
    offsets = _compute_message_offsets(messages)
    links_by_message: list[list[Link]] = [[] for _ in messages]
    for link in joined.links:
        index = bisect_right(offsets, link.start) - 1
        links_by_message[index].append(link.shift(-offsets[index]))
    return [message.with_links(links) for message, links in zip(messages, links_by_message, strict=True)]
