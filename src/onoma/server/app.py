"""The HTTP service: onoma's own endpoints, combined with those for OpenRefine and Spotlight clients."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from fastapi import APIRouter, FastAPI, HTTPException

from onoma.documents import Document
from onoma.errors import InputError
from onoma.extraction.extractor import Extractor
from onoma.io.streams import encode_json_line
from onoma.kb.lookup import Sense
from onoma.server import reconciliation, schemas, spotlight
from onoma.server.base import JsonResponse, create_base_app
from onoma.server.scheduler import CHARACTERS_PER_ITEM
from onoma.server.service import Service, ServiceSettings

_MAX_SPAN_COVERAGE = 10  # The total length of a request's spans, as a multiple of the length of its text.
_SPAN_COVERAGE_SLACK = 100  # Characters added to the text's length, so that the limit never affects a short text.


def create_app(settings: ServiceSettings) -> FastAPI:
    """Load the models and return the service's application."""
    service = Service(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        watcher = asyncio.create_task(service.watch_knowledge_base())
        yield
        watcher.cancel()

    app = create_base_app(
        "link.html",
        settings.host,
        settings.allowed_origins,
        allow_local_origins=True,
        lifespan=lifespan,
        responses=schemas.ERROR_RESPONSES,
    )
    for add_routes in (_add_text_routes, _add_lookup_routes, reconciliation.add_routes, spotlight.add_routes):
        add_routes(app.router, service)
    return app


def _render_document(document: Document) -> JsonResponse:
    return JsonResponse(document.to_json())


def _parse_document(record: str | Mapping[str, Any]) -> Document:
    """Convert a document. Each link copies its mention, so many long spans in a small request could exhaust memory."""
    text, links = (record, ()) if isinstance(record, str) else (record["text"], record.get("links", ()))
    span_characters = sum(abs(link["end"] - link["start"]) for link in links)
    if span_characters > _MAX_SPAN_COVERAGE * (len(text) + _SPAN_COVERAGE_SLACK):
        raise InputError(f"The links cover the text more than {_MAX_SPAN_COVERAGE} times. Send fewer or shorter ones.")
    return Document.coerce(record)


def _parse_request(request: schemas.LinkRequest | schemas.ExtractRequest) -> Document:
    return _parse_document({"id": request.id, "text": request.text, "links": request.links})


def _parse_batch(records: Sequence[Any]) -> Iterator[Document]:
    for index, record in enumerate(records):
        try:
            yield _parse_document(record)
        except InputError as error:
            raise InputError(f"documents.{index}: {error}") from None


def _add_text_routes(router: APIRouter, service: Service) -> None:
    scheduler = service.scheduler

    async def process_batch(
        records: Sequence[Any], process: Callable[[Iterable[Document]], Iterable[Document]]
    ) -> JsonResponse:
        def build_response() -> JsonResponse:
            lines = [encode_json_line(document.to_json()) for document in process(_parse_batch(records))]
            return JsonResponse(b'{"documents": [%b]}' % b",".join(lines))

        texts = (record if isinstance(record, str) else record["text"] for record in records)
        return await scheduler.run_in_thread(sum(len(text) + CHARACTERS_PER_ITEM for text in texts), build_response)

    async def get_extractor(request: schemas.ExtractRequest | schemas.ExtractBatchRequest) -> Extractor:
        snapshot = service.snapshot
        if not snapshot.is_extractor_loaded:
            await asyncio.to_thread(snapshot.load_extractor)
        return snapshot.get_extractor(request.threshold, request.overlaps)

    @router.post("/link", response_model=schemas.DocumentResponse)
    async def link_text(request: schemas.LinkRequest) -> JsonResponse:
        """Link one text to the knowledge base."""
        linker, document = service.snapshot.get_linker(request.kind, request.threshold), _parse_request(request)
        if request.context:
            link = partial(linker.link, document, context=request.context, spans=request.spans)
            return await scheduler.run_in_thread(len(request.text), lambda: _render_document(link()))
        return await scheduler.process_document(linker.link_many, document, request.spans, _render_document)

    @router.post("/link/batch", response_model=schemas.BatchResponse)
    async def link_batch(request: schemas.LinkBatchRequest) -> JsonResponse:
        """Link many texts."""
        linker = service.snapshot.get_linker(request.kind, request.threshold)
        link_many = partial(linker.link_many, spans=request.spans, thread=request.thread)
        return await process_batch(request.documents, link_many)

    @router.post("/extract", response_model=schemas.DocumentResponse)
    async def extract_text(request: schemas.ExtractRequest) -> JsonResponse:
        """Find the dictionary's names in one text."""
        extractor, document = await get_extractor(request), _parse_request(request)
        return await scheduler.process_document(extractor.extract_many, document, request.spans, _render_document)

    @router.post("/extract/batch", response_model=schemas.BatchResponse)
    async def extract_batch(request: schemas.ExtractBatchRequest) -> JsonResponse:
        """Find the dictionary's names in many texts."""
        extractor = await get_extractor(request)
        return await process_batch(request.documents, partial(extractor.extract_many, spans=request.spans))


def _add_lookup_routes(router: APIRouter, service: Service) -> None:
    @router.get("/entity")
    def get_entity(id: str) -> Sense:
        """Return the entity with this id."""
        if entities := service.snapshot.kb.lookup.get_entities([id]):
            return entities[id]
        raise HTTPException(404, "The knowledge base has no entity with this id. /senses finds entities by name.")

    @router.post("/entity/batch")
    def get_entity_batch(request: schemas.EntityBatchRequest) -> list[Sense | None]:
        """Return the entity of each id, or null."""
        return list(map(service.snapshot.kb.lookup.get_entities(request.ids).get, request.ids))

    @router.get("/senses")
    def get_senses(name: str) -> list[Sense]:
        """Return the candidate entities of a name, most probable first."""
        return service.snapshot.kb.senses(name)

    @router.post("/senses/batch")
    def get_senses_batch(request: schemas.SensesBatchRequest) -> list[list[Sense]]:
        """Return the candidate entities of each name."""
        return list(map(service.snapshot.kb.senses, request.names))

    @router.get("/health")
    async def get_health() -> schemas.HealthResponse:
        """Report the status. `stale` means that the knowledge base is unreadable, and its last version is served."""
        entity_count = len(service.snapshot.kb.index.entities.stats)
        return {"status": "stale" if service.reload_error else "ok", "entities": entity_count}
