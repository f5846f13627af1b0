"""The function behind `onoma discover`, which clusters unlinked mentions into entity proposals for `kb add`."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from onoma import defaults
from onoma.api.document_runner import DocumentSource, iterate_documents
from onoma.disambiguation.disambiguator import Disambiguator
from onoma.disambiguation.nil_mentions import find_nil_mentions
from onoma.documents import Document, Link
from onoma.errors import require_positive
from onoma.io.document_input import ReadOptions
from onoma.io.streams import Location
from onoma.kb.knowledge_base import KnowledgeBase
from onoma.text.characters import fold_text

_SCHEMA = pa.schema(
    {"id": pa.string(), "name": pa.string(), "count": pa.int64(), "description": pa.string(), "example": pa.string()}
)
_EXAMPLE_WINDOW_SIZE = 60  # Characters on each side of the mention.

_Cluster = list[tuple[int, Link]]  # Mentions, each with the index of its document.


def discover(
    documents: DocumentSource,
    *,
    kb: KnowledgeBase | Location | None = None,
    min_count: int = defaults.DISCOVER_MIN_COUNT,
    workers: int = defaults.WORKERS,
    cluster: str | None = None,
    encoding: str | None = None,
) -> pa.Table:
    """Propose new entities from the output of `link`.

    A proposal is a name that is unlinked more often than linked, and that recurs in one sense.

    Args:
        documents: Linked documents, or the paths of files that hold them. A string is a path here.
        kb: The knowledge base that the documents were linked to, or its directory. No proposal reuses one of its ids.
        min_count: The minimum number of documents that mention a proposal.
        workers: The number of worker processes. It does not affect the result.
        cluster: The address of a Dask scheduler to run on.
        encoding: The encoding of input files. The default is to detect it.

    Returns:
        An Arrow table for `add_to_kb`, with a row per spelling and the columns `id`, `name`, `count`, `description`
        and `example`. The most frequent proposals come first.

    Raises:
        InputError: A document or parameter is invalid.
        StoreError: The knowledge base cannot be loaded.

    Examples:
        >>> linked = onoma.link(Path("examples/tickets.jsonl"))
        >>> onoma.discover(linked)["name"].to_pylist()
        ['Quillfeather Cloud', 'quillfeather', 'Brindlewick Freight']
    """
    require_positive("min_count", min_count)
    linked = list(iterate_documents(documents, ReadOptions(encoding), strings_are_paths=True))
    candidates = _select_recurring_names(list(find_nil_mentions(linked)), linked, min_count)
    if not any(document.links for document in candidates):
        return _SCHEMA.empty_table()
    clustered = Disambiguator(spans=True, workers=workers, cluster=cluster).disambiguate(candidates)
    clusters: dict[object, _Cluster] = {}
    for index, document in enumerate(clustered):
        for link in document.links:
            clusters.setdefault(link.entity, []).append((index, link))
    proposals = [mentions for mentions in clusters.values() if len({index for index, _ in mentions}) >= min_count]
    proposals.sort(key=len, reverse=True)
    return pa.Table.from_pylist(list(_build_proposal_rows(proposals, linked, KnowledgeBase.coerce(kb))), _SCHEMA)


def _normalize_mention(link: Link) -> str:
    return " ".join(fold_text(link.mention).replace("-", " ").split())


def _select_recurring_names(unlinked: Sequence[Document], linked: Iterable[Document], min_count: int) -> list[Document]:
    """Return `unlinked` with only the links whose group of names occurs in at least `min_count` documents.

    A name that is a prefix or suffix of exactly one longer recurring name joins the group of that name.
    """
    unlinked_counts = Counter(name for document in unlinked for name in set(map(_normalize_mention, document.links)))
    linked_counts = Counter(
        name for document in linked for name in {_normalize_mention(link) for link in document.links if link.entity}
    )
    longer_names: dict[str, list[str]] = {}
    for name in (name for name, count in unlinked_counts.items() if count >= min_count):
        words = name.split()
        for affix in {" ".join(part) for split in range(1, len(words)) for part in (words[:split], words[split:])}:
            longer_names.setdefault(affix, []).append(name)
    groups = {
        name: longer_names[name][0] if len(longer_names.get(name, ())) == 1 else name
        for name, count in unlinked_counts.items()
        if count > linked_counts[name]
    }
    group_counts: Counter[str] = Counter()
    for name, group in groups.items():
        group_counts[group] += unlinked_counts[name]
    fields = {name: {"group": group} for name, group in groups.items() if group_counts[group] >= min_count}
    return [
        document.with_links(
            link._replace(fields=fields[name])
            for link in document.links
            if (name := _normalize_mention(link)) in fields
        )
        for document in unlinked
    ]


def _count_spellings(mentions: _Cluster) -> dict[str, int]:
    """Return the most frequent spelling of each normalized name with the name's count, longest name first."""
    spelling_counts: dict[str, Counter[str]] = {}
    for _, link in mentions:
        spelling_counts.setdefault(_normalize_mention(link), Counter())[" ".join(link.mention.split())] += 1
    names = sorted(spelling_counts, key=len, reverse=True)
    return {spelling_counts[name].most_common(1)[0][0]: spelling_counts[name].total() for name in names}


def _generate_entity_ids(name: str, keywords: str) -> Iterator[str]:
    """Yield candidate ids without end: `name`, then `name` qualified by each keyword, then by a number."""
    yield name
    yield from (f"{name} ({keyword})" for keyword in keywords.split(", ") if keyword)
    yield from (f"{name} ({number})" for number in itertools.count(2))


def _build_proposal_rows(
    proposals: Iterable[_Cluster], documents: Sequence[Document], kb: KnowledgeBase
) -> Iterator[dict[str, Any]]:
    """Yield a row for each spelling of each of `proposals`, under an id that is unique and not in `kb`."""
    used_ids: set[str] = set()
    for mentions in proposals:
        spellings = _count_spellings(mentions)
        document_index, link = mentions[0]
        keywords = (link.fields or {})["label"]
        entity_id = next(
            candidate
            for candidate in _generate_entity_ids(next(iter(spellings)), keywords)
            if candidate not in used_ids and kb.find_entity_row(candidate) < 0
        )
        used_ids.add(entity_id)
        start, end = max(0, link.start - _EXAMPLE_WINDOW_SIZE), link.end + _EXAMPLE_WINDOW_SIZE
        example = " ".join(documents[document_index].text[start:end].split()).encode("utf-8", "replace")
        for spelling, count in spellings.items():
            yield {"id": entity_id, "name": spelling, "count": count, "description": keywords, "example": example}
