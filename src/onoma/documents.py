"""Documents and links: the input and output of the text tasks, and their JSON form."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import repeat
from typing import Any, Literal, NamedTuple, TypeVar

from onoma import defaults
from onoma.errors import InputError, NoTextError
from onoma.highlighting import Highlight, render_highlights

Item = TypeVar("Item")


class Unanswered(Enum):
    """The type of UNANSWERED, the entity of a link that has been neither labelled nor predicted."""

    UNANSWERED = "unanswered"


UNANSWERED = Unanswered.UNANSWERED
BATCH_CHARACTERS = 500_000
_SCORE_DECIMALS = 4
_MAX_NOTEBOOK_DOCUMENTS = 50
_MAX_VALUE_LENGTH = 80  # Of a value that is quoted in an error message.
_LINK_KEYS = frozenset(("start", "end", "entity", "mention", "score", "alternatives"))


class Alternative(NamedTuple):
    """A candidate entity for a mention that ranked below the chosen one.

    Attributes:
        entity: The entity's id.
        score: Its score, on the same scale as the link's.

    Examples:
        >>> onoma.Alternative("Java (programming language)", 0.12).score
        0.12
    """

    entity: str
    score: float


class Link(NamedTuple):
    """A mention and the entity that it refers to.

    Attributes:
        start: The offset of the mention's first character, in code points.
        end: The offset after its last character.
        mention: The text `text[start:end]`.
        entity: An id, or None if no entity applies. In labels it may also be True (a real mention whose id is
            unknown) or UNANSWERED.
        score: The confidence, from 0 to 1. It is None in labels.
        alternatives: Other candidates, best first.
        fields: Further keys of the link's JSON object, such as `qid` or `reason`.

    Examples:
        >>> (link,) = onoma.link("Flights to Vermont", kind="names").links
        >>> link.start, link.end, link.entity
        (11, 18, 'Vermont')
    """

    start: int
    end: int
    mention: str
    entity: str | Literal[True] | Unanswered | None = UNANSWERED
    score: float | None = None
    alternatives: tuple[Alternative, ...] = ()
    fields: Mapping[str, Any] | None = None

    def shift(self, offset: int) -> "Link":
        """Move the link within its text.

        Args:
            offset: The number of characters to add to `start` and `end`.

        Returns:
            The moved copy.
        """
        return Link(self.start + offset, self.end + offset, *self[2:])

    def to_json(self) -> dict[str, Any]:
        """Convert the link to its JSON form.

        Returns:
            A dict for `json.dumps`.
        """
        start, end, mention, entity, score, alternatives, fields = self
        record: dict[str, Any] = {"start": start, "end": end, "mention": mention, "entity": entity}
        if entity is UNANSWERED:
            del record["entity"]
        if score is not None:
            record["score"] = score
            record["alternatives"] = (
                [{"entity": other, "score": other_score} for other, other_score in alternatives] if alternatives else []
            )
        if fields:
            record |= fields
        return record


@dataclass(frozen=True, slots=True)
class Document:
    """A text and its links.

    Attributes:
        text: The text, exactly as it was read.
        links: Its links.
        id: The document's id, of any JSON type.
        fields: The input's other keys or columns, which pass through unchanged.

    Examples:
        >>> onoma.Document.from_json({"id": 7, "text": "hello", "channel": "support"})
        Document(text='hello', links=(), id=7, fields={'channel': 'support'})
    """

    text: str
    links: tuple[Link, ...] = ()
    id: Any = None
    fields: Mapping[str, Any] = field(default_factory=dict)

    @property
    def scored(self) -> Sequence[Sequence[int]]:
        """The [start, end) ranges in which the labels are complete."""
        ranges = self.fields.get("scored")
        return [(0, len(self.text))] if ranges is None else ranges

    def with_links(self, links: Iterable[Link]) -> "Document":
        """Copy the document with other links.

        Args:
            links: The links of the copy.

        Returns:
            The copy.
        """
        return Document(self.text, tuple(links), self.id, self.fields)

    def to_json(self) -> dict[str, Any]:
        """Convert the document to its JSON form.

        Returns:
            A dict for `json.dumps`.
        """
        return {"id": self.id, **self.fields, "text": self.text, "links": [link.to_json() for link in self.links]}

    def to_html(self) -> str:
        """Render the text with its links highlighted.

        Returns:
            An HTML paragraph.
        """
        return render_highlights(self.text, map(_to_highlight, self.links), "" if self.id is None else str(self.id))

    _repr_html_ = to_html

    @classmethod
    def coerce(cls, source: "DocumentLike") -> "Document":
        """Convert any single document to a Document.

        Args:
            source: A text, a dict in the JSON form, or a Document.

        Returns:
            The document; `source` itself if it already is one.
        """
        if isinstance(source, Document):
            return source
        return cls(source) if isinstance(source, str) else cls.from_json(source)

    @classmethod
    def from_json(
        cls,
        record: object,
        *,
        default_id: Any = None,
        text_column: str = defaults.TEXT_COLUMN,
        id_column: str = defaults.ID_COLUMN,
    ) -> "Document":
        """Validate and convert a parsed JSON object.

        Args:
            record: The object.
            default_id: The id to use if the object has none.
            text_column: The key that holds the text.
            id_column: The key that holds the id.

        Returns:
            The document.

        Raises:
            InputError: The object is not a valid document. The caller prefixes the file and line.
            NoTextError: The object lacks the key `text_column`.
        """
        if not isinstance(record, Mapping):
            raise InputError(f'a document is a JSON object such as {{"text": "..."}}, not {_format_value(record)}.')
        fields = dict(record)
        text_key, id_key = find_key(fields, text_column), find_key(fields, id_column)
        if text_key is None:
            raise NoTextError(
                f"the document has no {text_column!r}, only {_format_value(list(fields))}. "
                "Rename the field that holds the text, or name it with `text_column`."
            )
        text = fields.pop(text_key)
        if not isinstance(text, str | None):
            raise InputError(f"{text_key!r} is {_format_value(text)}. It must be a string.")
        text = text or ""
        links = fields.pop("links", None)
        if not isinstance(links, list | tuple | None):
            raise InputError(f"'links' is {_format_value(links)}. It must be a list of objects with 'start' and 'end'.")
        _validate_scored_ranges(fields.get("scored"))
        for output_key, input_key in (("text", text_key), ("id", id_key)):
            if input_key is not None and output_key != input_key and output_key in fields:
                fields[f"original_{output_key}"] = fields.pop(output_key)
        document_id = default_id if id_key is None else fields.pop(id_key)
        return cls(text, tuple([_parse_link(link, text) for link in links or ()]), document_id, fields)


DocumentLike = str | Mapping[str, Any] | Document


class DocumentList(list[Document]):
    """A list of documents that notebooks display with highlighted links."""

    def _repr_html_(self) -> str:
        omitted_count = len(self) - _MAX_NOTEBOOK_DOCUMENTS
        html = "".join(document.to_html() for document in self[:_MAX_NOTEBOOK_DOCUMENTS])
        return html + (f"<p>and {omitted_count:,} more documents</p>" if omitted_count > 0 else "")


def _to_highlight(link: Link) -> Highlight:
    scores = [Alternative("score", link.score), *link.alternatives] if link.score is not None else []
    label = link.entity if isinstance(link.entity, str) else None
    return Highlight(link.start, link.end, label, "\n".join(f"{name}: {score:.2f}" for name, score in scores))


def get_group(link: Link) -> str:
    """Return the name that a mention is an instance of: the link's `group` field, or else its case-folded text."""
    group = (link.fields or {}).get("group")
    return link.mention.casefold() if group is None else str(group)


def list_link_spans(documents: Iterable[Document]) -> list[tuple[int, int, int]]:
    """Return the (document index, start, end) of every link."""
    return [(index, link.start, link.end) for index, document in enumerate(documents) for link in document.links]


def apply_predictions(
    documents: Sequence[Document], predictions: Iterable[Any], threshold: float, stale_fields: Collection[str]
) -> list[Sequence[Link]]:
    """Return each document's links with their predicted entities.

    `predictions` has one item per link, in order: None, or (entity, score, alternatives, fields). An entity that
    scores below `threshold` becomes the first alternative. `stale_fields` describe the input's entity and are dropped.
    """
    remaining = iter(predictions)

    def apply_next(link: Link) -> Link:
        entity, score, alternatives, fields = next(remaining) or (None, 0.0, (), None)
        if entity is not None and score < threshold:
            alternatives = (Alternative(entity, score), *alternatives)
            entity, score, fields = None, 0.0, None
        kept = {key: value for key, value in link.fields.items() if key not in stale_fields} if link.fields else {}
        return Link(link.start, link.end, link.mention, entity, score, alternatives, {**kept, **(fields or {})} or None)

    return [[apply_next(link) for link in document.links] for document in documents]


def round_scores(scores: Any) -> Any:
    """Round an array of scores for output. Thresholds apply to the rounded values, so they agree with what is shown."""
    return scores.astype(float).round(_SCORE_DECIMALS)


def make_named_tuples(tuple_type: Any, *columns: Iterable[Any]) -> tuple[Any, ...]:
    """Build named tuples from columns, without a Python-level call per row."""
    return tuple(map(tuple.__new__, repeat(tuple_type), zip(*columns, strict=False)))


def normalize_column_name(name: str) -> str:
    """Return a column or field name in a form that ignores case, spaces and hyphens."""
    return "_".join(name.replace("-", " ").replace("_", " ").casefold().split())


def find_key(keys: Iterable[str], name: str) -> str | None:
    """Return the key that equals `name`, or else the first that does after normalization."""
    if name in keys:
        return name
    return next((key for key in keys if normalize_column_name(str(key)) == normalize_column_name(name)), None)


def batch_by_size(items: Iterable[Item], get_size: Callable[[Item], int], batch_size: int) -> Iterator[list[Item]]:
    """Group consecutive items, ending each batch as soon as their total size reaches `batch_size`."""
    batch, total_size = [], 0
    for item in items:
        batch.append(item)
        total_size += get_size(item) + 1
        if total_size >= batch_size:
            yield batch
            batch, total_size = [], 0
    if batch:
        yield batch


def batch_documents(documents: Iterable[Document], characters: int = BATCH_CHARACTERS) -> Iterator[list[Document]]:
    """Group consecutive documents into batches of about `characters`."""
    return batch_by_size(documents, lambda document: len(document.text), characters)


def _parse_link(record: Any, text: str) -> Link:
    try:
        start, end = record["start"], record["end"]
    except (KeyError, TypeError):
        raise InputError(f"the link {_format_value(record)} needs a 'start' and an 'end'.") from None
    if type(start) is not int or type(end) is not int or not 0 <= start < end <= len(text):
        raise InputError(
            f"the link {_format_value(record)} is out of range for a text of {len(text)} characters. "
            "Offsets are integers that count code points, with start < end."
        )
    entity = record.get("entity", UNANSWERED)
    if type(entity) is not str or not entity:
        entity = _parse_non_string_entity(entity)
    if len(record) == 3 and entity is not UNANSWERED:  # The fast path: corpora hold millions of such links.
        return tuple.__new__(Link, (start, end, text[start:end], entity, None, (), None))
    fields = {key: value for key, value in record.items() if key not in _LINK_KEYS}
    return Link(start, end, text[start:end], entity, fields=fields or None)


def _parse_non_string_entity(entity: Any) -> Any:
    if entity is None or entity is True or entity is UNANSWERED:
        return entity
    if type(entity) is int:
        return str(entity)
    if entity == "":
        return UNANSWERED
    raise InputError(f"a link's entity is {_format_value(entity)}. It must be an id, null or true.")


def _validate_scored_ranges(ranges: Any) -> None:
    def is_range(pair: Any) -> bool:
        return isinstance(pair, list | tuple) and len(pair) == 2 and all(type(offset) is int for offset in pair)

    if ranges is not None and not (isinstance(ranges, list | tuple) and all(map(is_range, ranges))):
        raise InputError(f"'scored' is {_format_value(ranges)}. It must be a list of [start, end] ranges.")


def _format_value(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= _MAX_VALUE_LENGTH else text[: _MAX_VALUE_LENGTH - 3] + "..."
