"""The Reconciliation Service API 0.2, which OpenRefine uses."""

from collections.abc import Iterator, Mapping
from html import escape
from typing import Annotated, Any

from fastapi import APIRouter, Form, HTTPException, Query, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from onoma.documents import Document, Link
from onoma.errors import InputError
from onoma.highlighting import render_page
from onoma.kb.lookup import Sense
from onoma.server.base import JsonResponse, format_validation_error
from onoma.server.schemas import MAX_LOOKUPS
from onoma.server.service import Service, Snapshot

_TYPES = [{"id": "entity", "name": "Entity"}]
_MIN_MATCH_SCORE, _SUGGESTION_COUNT = 0.8, 10


class _Property(BaseModel):
    pid: str
    v: Any


class _Query(BaseModel):
    """Types are ignored, since entities have none. Properties serve as context."""

    query: str = Field("", max_length=1000)
    limit: int = Field(5, gt=0)
    properties: list[_Property] = Field(default_factory=list)

    def to_document(self) -> Document:
        name, context = self.query.strip(), (text for item in self.properties for text in _extract_texts(item.v))
        return Document("\n".join([name, *context]), (Link(0, len(name), name),) if name else ())


_BATCH = TypeAdapter(dict[str, _Query])


def _extract_texts(value: Any) -> Iterator[str]:
    for item in value if isinstance(value, list) else [value]:
        yield str(item.get("name") or item.get("id", "")) if isinstance(item, Mapping) else str(item)


def _describe_entity(sense: Sense) -> dict[str, Any]:
    description = {"description": sense.description} if sense.description else {}
    return {"id": sense.entity, "name": sense.title or sense.entity, **description}


def _rank_candidates(snapshot: Snapshot, link: Link, limit: int) -> list[dict[str, Any]]:
    scores = {str(link.entity): link.score or 0.0, **dict(link.alternatives)} if link.entity else {}
    senses = snapshot.kb.senses(link.mention)
    # A query that is an id matches that entity, unless it is also a name of other entities.
    if [sense.entity for sense in senses] == [link.mention]:
        scores[link.mention] = 1.0
    entities = {sense.entity: sense for sense in senses} | snapshot.kb.lookup.get_entities(scores)
    ranked = sorted(entities, key=lambda entity: (-scores.get(entity, 0), -entities[entity].prior, entity))[:limit]
    return [
        {
            **_describe_entity(entities[entity]),
            "type": _TYPES,
            "score": round(100 * scores.get(entity, 0), 2),
            "match": entity == ranked[0] and scores.get(entity, 0) >= _MIN_MATCH_SCORE,
        }
        for entity in ranked
    ]


def _reconcile_batch(snapshot: Snapshot, queries: str) -> JsonResponse:
    try:
        batch = _BATCH.validate_json(queries)
    except ValidationError as error:
        raise InputError(f"queries must be a JSON object of queries. {format_validation_error(error)}") from None
    if len(batch) > MAX_LOOKUPS:
        raise HTTPException(413, f"A batch holds at most {MAX_LOOKUPS:,} queries.")
    linked = snapshot.get_linker("all", 0).link_many((query.to_document() for query in batch.values()), spans=True)
    return JsonResponse(
        {
            key: {"result": _rank_candidates(snapshot, document.links[0], query.limit) if document.links else []}
            for (key, query), document in zip(batch.items(), linked, strict=True)
        }
    )


def _build_manifest(snapshot: Snapshot, service_url: str) -> JsonResponse:
    preview, prefix = service_url + "/preview?id=", snapshot.kb.root.manifest["settings"].get("url_prefix")
    identifier_space = prefix if prefix and not snapshot.kb.has_edits else preview
    return JsonResponse(
        {
            "versions": ["0.2"],
            "name": "onoma" if snapshot.kb.is_bundled else f"onoma: {snapshot.kb.path.name}",
            "identifierSpace": identifier_space,
            "schemaSpace": "https://schema.org/Thing",
            "defaultTypes": _TYPES,
            "batchSize": MAX_LOOKUPS,
            "view": {"url": identifier_space + "{{id}}"},
            "preview": {"url": preview + "{{id}}", "width": 400, "height": 140},
            "suggest": {"entity": {"service_url": service_url, "service_path": "/suggest"}},
        }
    )


def add_routes(router: APIRouter, service: Service) -> None:
    @router.post("/reconcile", tags=["OpenRefine"])
    async def reconcile_queries(queries: Annotated[str, Form()]) -> JsonResponse:
        """Return candidates for a batch of queries."""
        return await service.scheduler.run_in_thread(len(queries), lambda: _reconcile_batch(service.snapshot, queries))

    @router.get("/reconcile", tags=["OpenRefine"])
    async def get_manifest(request: Request, queries: str | None = None) -> JsonResponse:
        """Return the manifest or, given queries, their candidates."""
        if queries is None:
            return _build_manifest(service.snapshot, str(request.url.replace(query="")))
        return await reconcile_queries(queries)

    @router.get("/reconcile/suggest", tags=["OpenRefine"])
    def suggest_entities(prefix: str, cursor: Annotated[int, Query(ge=0, le=MAX_LOOKUPS)] = 0) -> JsonResponse:
        """Return the entities whose title starts with `prefix`."""
        return JsonResponse(
            {
                "result": list(
                    map(_describe_entity, service.snapshot.kb.lookup.complete_prefix(prefix, cursor, _SUGGESTION_COUNT))
                )
            }
        )

    @router.get("/reconcile/preview", tags=["OpenRefine"], responses={200: {"content": {"text/html": {}}}})
    def preview_entity(id: str) -> HTMLResponse:
        """Return a small page about an entity."""
        if not (sense := service.snapshot.kb.lookup.get_entities([id]).get(id)):
            raise HTTPException(404, "The knowledge base has no entity with this id.")
        title = sense.title or sense.entity
        parts = [f"<b>{escape(title)}</b>", f"<p>{escape(sense.description or '')}</p>"]
        if sense.url and sense.url.startswith(("https://", "http://")):
            parts.append(f'<a href="{escape(sense.url)}" target="_blank" rel="noreferrer">{escape(sense.url)}</a>')
        return HTMLResponse(b"".join(render_page(title, parts)))
