"""DBpedia Spotlight's `/rest/annotate`."""

import re
from collections.abc import Iterator
from typing import Annotated, Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, tostring

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from onoma.documents import Document
from onoma.errors import InputError
from onoma.highlighting import render_page
from onoma.kb.knowledge_base import KnowledgeBase
from onoma.kb.lookup import Sense
from onoma.server.base import JsonResponse
from onoma.server.schemas import Fraction
from onoma.server.service import Service

_WIKIPEDIA_PREFIX, _DBPEDIA_PREFIX = "https://en.wikipedia.org/wiki/", "http://dbpedia.org/resource/"
_ESCAPED_BY_DBPEDIA = re.compile(r'["%?\\^`]')
_ILLEGAL_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_RESPONSE_FORMATS: dict[int | str, dict[str, Any]] = {200: {"content": {"text/xml": {}, "text/html": {}}}}


class AnnotateRequest(BaseModel):
    text: str
    confidence: Fraction = Field(0, description="The minimum score; 0 is the model's own threshold.")
    support: int = Field(0, description="The minimum number of documents that link to an entity.")
    types: str = Field("", description="Must be empty.")
    sparql: str = Field("", description="Must be empty.")
    policy: str = "whitelist"


def _get_uri(sense: Sense) -> str:
    if sense.url and sense.url.startswith(_WIKIPEDIA_PREFIX):
        return _DBPEDIA_PREFIX + _ESCAPED_BY_DBPEDIA.sub(lambda match: quote(match[0]), sense.entity.replace(" ", "_"))
    return sense.url or sense.entity


def _list_resources(kb: KnowledgeBase, document: Document, support: int) -> Iterator[dict[str, Any]]:
    senses, position, offset = kb.lookup.get_entities(str(link.entity) for link in document.links), 0, 0
    for link in document.links:
        offset += len(document.text[position : link.start].encode("utf-16-le", "surrogatepass")) // 2  # UTF-16 units.
        sense, position = senses.get(str(link.entity)), link.start
        if sense and sense.links >= support:
            second_rank_ratio = link.alternatives[0].score / link.score if link.alternatives and link.score else 0.0
            yield {
                "URI": _get_uri(sense),
                "support": sense.links,
                "types": "",
                "surfaceForm": link.mention,
                "offset": offset,
                "similarityScore": link.score,
                "percentageOfSecondRank": round(second_rank_ratio, 4),
            }


def _render_json(parameters: dict[str, Any], resources: list[dict[str, Any]]) -> Response:
    def prefix_keys(fields: dict[str, Any]) -> dict[str, Any]:
        return {f"@{key}": str(value) for key, value in fields.items()}

    return JsonResponse(
        prefix_keys(parameters) | ({"Resources": list(map(prefix_keys, resources))} if resources else {})
    )


def _render_xml(parameters: dict[str, Any], resources: list[dict[str, Any]]) -> Response:
    def sanitize_values(fields: dict[str, Any]) -> dict[str, str]:
        return {key: _ILLEGAL_IN_XML.sub(" ", str(value)) for key, value in fields.items()}

    annotation = Element("Annotation", sanitize_values(parameters))
    if resources:
        SubElement(annotation, "Resources").extend(
            [Element("Resource", sanitize_values(resource)) for resource in resources]
        )
    return Response(tostring(annotation, "utf-8", xml_declaration=True), media_type="text/xml")


def add_routes(router: APIRouter, service: Service) -> None:
    async def annotate_text(parameters: AnnotateRequest, request: Request) -> Response:
        if parameters.types or parameters.sparql:
            raise InputError("The knowledge base has no types and no SPARQL to filter by. Omit types and sparql.")
        snapshot, accepted = service.snapshot, request.headers.get("accept", "")

        def render_response(document: Document) -> Response:
            if "text/html" in accepted and "json" not in accepted:
                return HTMLResponse(b"".join(render_page("onoma", [document.to_html()])))
            render = _render_xml if "xml" in accepted and "json" not in accepted else _render_json
            return render(parameters.model_dump(), list(_list_resources(snapshot.kb, document, parameters.support)))

        linker = snapshot.get_linker("all", parameters.confidence or None)
        return await service.scheduler.process_document(
            linker.link_many, Document(parameters.text), False, render_response
        )

    @router.get("/rest/annotate", tags=["Spotlight"], responses=_RESPONSE_FORMATS)
    async def annotate_query(parameters: Annotated[AnnotateRequest, Query()], request: Request) -> Response:
        """Link a text. The Accept header chooses JSON, XML or HTML."""
        return await annotate_text(parameters, request)

    @router.post("/rest/annotate", tags=["Spotlight"], responses=_RESPONSE_FORMATS)
    async def annotate_form(parameters: Annotated[AnnotateRequest, Form()], request: Request) -> Response:
        """Link a text that is sent as a form."""
        return await annotate_text(parameters, request)
