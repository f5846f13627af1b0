"""`Linker`, which links documents to a knowledge base."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from onoma import defaults
from onoma.documents import Document, DocumentLike, Link, batch_documents
from onoma.errors import require_choice, require_fraction
from onoma.io.streams import Location
from onoma.kb.knowledge_base import KnowledgeBase
from onoma.linking.cascade import Cascade
from onoma.linking.chunking import PASSAGE_CHARACTERS, join_messages, link_by_thread, split_messages, split_passages
from onoma.linking.model import KINDS, Model
from onoma.linking.results import predict_links

BATCH_CHARACTERS = 30_000
_MAX_CONTEXT_CHARACTERS = PASSAGE_CHARACTERS // 2
_MAX_CONTEXT_NAMES = 60  # The number of recent full names that are prepended to each passage of a long document.


class Linker:
    """Detects the mentions in texts and links them to knowledge-base entities.

    Create one instance and reuse it. It is thread-safe, and it pickles as the paths of its knowledge base and model.

    Args:
        kb: A knowledge base or its directory. The default is the bundled one.
        kind: 'all' links concepts and named entities, 'names' only named entities.
        threshold: The minimum score of a link, from 0 to 1. The default is the model's, which balances precision and
            recall.
        model: A model from `train_link`, or its directory. The default is the bundled one.

    Raises:
        InputError: `kind` or `threshold` is invalid.
        StoreError: The knowledge base or model cannot be loaded.

    Examples:
        >>> linker = onoma.Linker(kind="names")
        >>> [link.entity for link in linker.link("Bernie Sanders spoke in Vermont.").links]
        ['Bernie Sanders', 'Vermont']
    """

    def __init__(
        self,
        kb: KnowledgeBase | Location | None = None,
        *,
        kind: str = defaults.LINK_KIND,
        threshold: float | None = None,
        model: Model | Location | None = None,
    ) -> None:
        require_choice("kind", kind, KINDS)
        require_fraction("threshold", threshold)
        self.kb = KnowledgeBase.coerce(kb)
        self.model = model if isinstance(model, Model) else Model.load(model)
        self._model_source = model if isinstance(model, Model | None) else Path(model).resolve()
        self.cascade = Cascade(self.kb, self.model)
        self.kind = kind
        self.threshold = self.model.settings.get_threshold(kind) if threshold is None else threshold

    def __reduce__(self) -> tuple[Any, ...]:
        """Return the constructor call that pickle stores in place of the arrays."""
        return partial(Linker, kind=self.kind, threshold=self.threshold, model=self._model_source), (self.kb,)

    def __repr__(self) -> str:
        """Return the knowledge base, kind and threshold in constructor syntax."""
        return f"Linker({self.kb!r}, kind={self.kind!r}, threshold={self.threshold})"

    def link(self, text: DocumentLike, *, context: str | Sequence[str] = "", spans: bool = False) -> Document:
        """Link one document.

        Args:
            text: A string, dict or Document.
            context: Text that precedes the document, such as earlier messages. It affects the links and receives
                none. Only its last 10,000 characters are used.
            spans: Take the mentions from the document's `links` instead of detecting them.

        Returns:
            The document with its links.

        Raises:
            InputError: `text` is not a valid document.

        Examples:
            >>> reply = onoma.Linker().link("what about java", context="flying to bali and sumatra in indonesia")
            >>> reply.links[0].entity
            'Java'
        """
        context_text = context if isinstance(context, str) else "\n".join(context)
        document = Document.coerce(text)
        if not context_text:
            return self._link_batch([document], spans)[0]
        messages = [Document(context_text[-_MAX_CONTEXT_CHARACTERS:]), document]
        return split_messages(self._link_batch([join_messages(messages)], spans)[0], messages)[1]

    def link_many(
        self, texts: Iterable[DocumentLike], *, spans: bool = False, thread: str | None = None
    ) -> Iterator[Document]:
        """Link documents lazily, in batches. For short texts this is much faster than calling `link` on each.

        Args:
            texts: Strings, dicts or Documents.
            spans: Take the mentions from each document's `links` instead of detecting them.
            thread: A field name. Documents with the same value in this field are context for each other. All
                documents are then read before the first result.

        Yields:
            Each document with its links, in input order.

        Raises:
            InputError: A document is invalid, or no document has the field `thread`.

        Examples:
            >>> documents = onoma.Linker(kind="names").link_many(["flying to Paris", "thanks, sounds great"])
            >>> [[link.entity for link in document.links] for document in documents]
            [['Paris'], []]
        """
        documents = map(Document.coerce, texts)
        if thread is not None:
            yield from link_by_thread(list(documents), thread, partial(self.link_many, spans=spans))
            return
        for batch in batch_documents(documents, BATCH_CHARACTERS):
            yield from self._link_batch(batch, spans)

    def _link_passages(self, passages: Sequence[Document], spans: bool) -> Sequence[Sequence[Link]]:
        return predict_links(self.cascade, passages, kind=self.kind, spans=spans, threshold=self.threshold).links

    def _link_batch(self, documents: Sequence[Document], spans: bool) -> list[Document]:
        """Return the linked documents. Those that fit in one passage are processed together."""
        short_documents = [document for document in documents if len(document.text) <= PASSAGE_CHARACTERS]
        short_links = iter(self._link_passages(short_documents, spans) if short_documents else ())
        results = []
        for document in documents:
            is_short = len(document.text) <= PASSAGE_CHARACTERS
            links = next(short_links) if is_short else self._link_long_document(document, spans)
            results.append(document.with_links(links))
        return results

    def _link_long_document(self, document: Document, spans: bool) -> list[Link]:
        """Return the links of all passages. Recent full names are prepended to each, as antecedents for surnames."""
        links: list[Link] = []
        recent_names: list[str] = []
        for offset, passage in split_passages(document):
            messages = [Document("\n".join(recent_names)), passage]
            joined = join_messages(messages)
            (joined_links,) = self._link_passages([joined], spans)
            passage_links = split_messages(joined.with_links(joined_links), messages)[1].links
            links += [link.shift(offset) for link in passage_links]
            recent_names += [
                link.mention for link in passage_links if " " in link.mention and not link.mention.islower()
            ]
            recent_names = list(dict.fromkeys(reversed(recent_names)))[:_MAX_CONTEXT_NAMES][::-1]
        if spans:  # Restore the input order, since `split_passages` sorts the links by start.
            input_indices = sorted(range(len(links)), key=lambda index: document.links[index].start)
            return [link for _, link in sorted(zip(input_indices, links, strict=True))]
        return links
