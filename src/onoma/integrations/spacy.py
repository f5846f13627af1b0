"""The spaCy component `nlp.add_pipe("onoma")`. spaCy imports this for every pipeline, so the linker loads lazily."""

import json
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.util import filter_spans, minibatch

import onoma
from onoma import defaults
from onoma.documents import Document, Link

ENTITY_LABEL = "ENTITY"
NIL_ID = "NIL"
_OPTIONS_FILE = "options.json"
_BATCH_SIZE = 1000  # In documents.

Span.set_extension("onoma_score", default=None, force=True)


@Language.factory(
    "onoma",
    default_config={"kb": None, "kind": defaults.LINK_KIND, "threshold": None, "model": None, "spans": None},
    assigns=["doc.ents", "token.ent_kb_id"],
)
class SpacyLinker:
    """A pipeline component that sets `doc.ents` with their `kb_id_` and `_.onoma_score`.

    Args:
        nlp: The pipeline, which spaCy passes.
        name: The component's name, which spaCy passes.
        kb: The directory of a knowledge base. The default is the bundled one.
        kind: 'all' links concepts and named entities, 'names' only named entities.
        threshold: The minimum score of a link, from 0 to 1. The default is the model's.
        model: The directory of a model from `train_link`. The default is the bundled one.
        spans: Link the existing `doc.ents` instead of detecting mentions. The default is to do so if an earlier
            component has set entity annotations.
    """

    def __init__(
        self,
        nlp: Language,
        name: str,
        kb: str | None,
        kind: str,
        threshold: float | None,
        model: str | None,
        spans: bool | None,
    ) -> None:
        self.spans = spans
        # The keys are both the parameters of `Linker` and the stored keys of _OPTIONS_FILE.
        self.options: dict[str, Any] = {
            "kb": _resolve_location(kb),
            "kind": kind,
            "threshold": threshold,
            "model": _resolve_location(model),
        }

    @cached_property
    def linker(self) -> "onoma.Linker":
        """The linker, which is created on first use."""
        return onoma.Linker(**self.options)

    def __call__(self, doc: Doc) -> Doc:
        """Annotate `doc` in place and return it."""
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int = _BATCH_SIZE) -> Iterator[Doc]:
        """Annotate `docs` in place, `batch_size` at a time, and yield them in order."""
        for batch in minibatch(docs, batch_size):
            span_modes = [doc.has_annotation("ENT_IOB") if self.spans is None else self.spans for doc in batch]
            for spans in set(span_modes):
                group = [doc for doc, mode in zip(batch, span_modes, strict=True) if mode == spans]
                annotate = _set_kb_ids if spans else _set_entities
                for doc, linked in zip(
                    group, self.linker.link_many(map(_to_document, group), spans=spans), strict=True
                ):
                    annotate(doc, linked.links)
            yield from batch

    def to_disk(self, path: Path, exclude: Iterable[str] = ()) -> None:
        """Save the options to the directory `path`. The knowledge base and the model are saved as absolute paths."""
        Path(path).mkdir(parents=True, exist_ok=True)
        Path(path, _OPTIONS_FILE).write_text(json.dumps(self.options), "utf-8")

    def from_disk(self, path: Path, exclude: Iterable[str] = ()) -> "SpacyLinker":
        """Restore `kb` and `model` from the directory `path` where the configured directory does not exist."""
        saved_options = json.loads(Path(path, _OPTIONS_FILE).read_bytes())
        for option in ("kb", "model"):
            if self.options[option] and not Path(self.options[option]).is_dir():
                self.options[option] = saved_options[option]
        return self


def _resolve_location(location: str | None) -> str | None:
    """Return `location` as an absolute path, unless it selects the default."""
    return location if location in (None, "default") else str(Path(str(location)).resolve())


def _to_document(doc: Doc) -> Document:
    return Document(doc.text, tuple(Link(span.start_char, span.end_char, span.text) for span in doc.ents))


def _set_kb_ids(doc: Doc, links: Iterable[Link]) -> None:
    """Set the id and score of each existing entity span of `doc`."""
    for span, link in zip(doc.ents, links, strict=True):
        span._.onoma_score = link.score
        for token in span:
            token.ent_kb_id_ = str(link.entity or NIL_ID)


def _set_entities(doc: Doc, links: Iterable[Link]) -> None:
    """Replace the entity spans of `doc` with `links`, expanded to token boundaries."""
    spans = []
    for link in links:
        if span := doc.char_span(link.start, link.end, ENTITY_LABEL, str(link.entity), alignment_mode="expand"):
            span._.onoma_score = link.score
            spans.append(span)
    doc.ents = filter_spans(spans)
