"""Selects the mentions to disambiguate, and aligns labels with them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from onoma.documents import Document, Link, batch_documents, get_group
from onoma.errors import InputError
from onoma.progress import log_message
from onoma.text.hashing import factorize_keys
from onoma.text.phrases import MAX_PHRASE_TOKENS, PhraseIndex, allocate_prefix_filter, hash_texts, scan_phrases
from onoma.text.spans import build_links, make_unanswered_predictions, select_non_overlapping
from onoma.text.tokenizer import tokenize

MentionLabels = Mapping[int, str | None]  # The entity by mention index; None excludes a mention from all clusters.

_ENTITY_FIELDS = ("label", "qid", "name", "reason")  # Link fields that describe the input's entity.


def select_mentions(documents: Iterable[Document], names: Sequence[str], spans: bool) -> list[Document]:
    """Return `documents` with one unlabelled link per mention of `names`, and no other links.

    If `spans` is set, the mentions are the existing links, filtered by `names` if there are any.
    """
    if not names and not spans:
        raise InputError("No mentions are selected. Pass `name='apple'`, or `spans=True` to use the documents' links.")
    names_by_key = {name.casefold(): name for name in names}
    if spans:
        selected = [
            document.with_links(
                _clear_entity(link)
                for link in document.links
                if not names or get_group(link).casefold() in names_by_key
            )
            for document in documents
        ]
    else:
        selected = list(_detect_mentions(documents, list(names_by_key)))
    mentioned_keys = {get_group(link).casefold() for document in selected for link in document.links}
    if missing_names := [name for key, name in names_by_key.items() if key not in mentioned_keys]:
        log_message(f"No document mentions {', '.join(map(repr, missing_names))}.")
    elif not mentioned_keys:
        log_message("The documents have no links. Pass `name` (--name) instead of `spans` (--spans).")
    return selected


def _clear_entity(link: Link) -> Link:
    fields = {key: value for key, value in (link.fields or {}).items() if key not in _ENTITY_FIELDS}
    return Link(link.start, link.end, link.mention, fields=fields or None)


def _detect_mentions(documents: Iterable[Document], names: list[str]) -> Iterator[Document]:
    """Yield each document with a link for each occurrence of `names`. Of overlapping ones, the longest is kept."""
    prefix_filter = allocate_prefix_filter(len(names))
    keys = hash_texts(tokenize(names), prefix_filter)
    if not keys.all():
        raise InputError(f"`name` is {names[keys.argmin()]!r}. It must have 1 to {MAX_PHRASE_TOKENS} words.")
    distinct_names = factorize_keys(keys)[1]
    index = PhraseIndex.from_keys(keys[distinct_names], prefix_filter)
    fields_by_phrase = [{"group": names[name_index]} for name_index in distinct_names]
    for batch in batch_documents(documents):
        texts = [document.text for document in batch]
        tokens = tokenize(texts)
        start, end, phrase = scan_phrases(index, tokens.key, tokens.gap)
        selected = select_non_overlapping(start, end, (start - end).argsort(kind="stable"))
        spans = tokens.token_ranges_to_spans(start[selected], end[selected])
        fields = map(fields_by_phrase.__getitem__, phrase[selected].tolist())
        yield from map(Document.with_links, batch, build_links(texts, *spans, make_unanswered_predictions(fields)))


def align_labels(documents: Sequence[Document], labels: Iterable[Document]) -> MentionLabels:
    """Map the links of `labels` to mentions by id, text and span. Mentions are indexed across all `documents`."""
    entities: dict[tuple[str, str, int, int], str | None] = {}
    for labelled in labels:
        for link in labelled.links:
            key = str(labelled.id), labelled.text, link.start, link.end
            if isinstance(link.entity, str | None) and entities.setdefault(key, link.entity) != link.entity:
                raise InputError(f"The labels assign two entities to {link.mention!r} in {labelled.id!r}. Delete one.")
    mention_keys = [
        (str(document.id), document.text, link.start, link.end) for document in documents for link in document.links
    ]
    if unmatched_keys := sorted(entities.keys() - set(mention_keys)):
        example_id = unmatched_keys[0][0]
        if len(unmatched_keys) == len(entities):
            raise InputError(
                f"None of the labels, such as the one in {example_id!r}, matches a mention in these documents. "
                "They must have the same ids, texts and spans."
            )
        log_message(f"{len(unmatched_keys):,} label(s), such as one in {example_id!r}, match no mention.")
    return {mention: entities[key] for mention, key in enumerate(mention_keys) if key in entities}
