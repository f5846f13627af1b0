"""The request and response bodies of the service, for validation and for the OpenAPI document."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import BaseModel, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from onoma import defaults

MAX_LOOKUPS = 1000
Fraction = Annotated[float, Field(ge=0, le=1)]
LookupKeys = Annotated[list[str], Field(max_length=MAX_LOOKUPS)]
_ALLOW_EXTRA_FIELDS = ConfigDict(extra="allow", strict=True)


@with_config(_ALLOW_EXTRA_FIELDS)
class Span(TypedDict):
    """Offsets count Unicode code points."""

    start: int
    end: int


@with_config(_ALLOW_EXTRA_FIELDS)
class InputDocument(TypedDict):
    """Further fields, such as `id`, are returned unchanged."""

    text: str
    links: NotRequired[list[Span]]


class _CommonOptions(BaseModel, extra="forbid", strict=True):
    threshold: Fraction | None = Field(None, description="The minimum score of a link.")
    spans: bool = Field(False, description="Take the mentions from the given `links`.")


class _SingleDocument(BaseModel):
    text: str
    id: Any = None
    links: list[Span] = Field(default_factory=list)


class _LinkOptions(_CommonOptions):
    kind: Literal["all", "names"] = defaults.LINK_KIND


class _ExtractOptions(_CommonOptions):
    overlaps: bool = False


class LinkRequest(_SingleDocument, _LinkOptions):
    context: str = Field("", description="Preceding text. It serves as context and receives no links.")


class LinkBatchRequest(_LinkOptions):
    documents: list[str | InputDocument]
    thread: str | None = Field(None, description="Documents with the same value in this field share context.")


class ExtractRequest(_SingleDocument, _ExtractOptions):
    pass


class ExtractBatchRequest(_ExtractOptions):
    documents: list[str | InputDocument]


class EntityBatchRequest(BaseModel, extra="forbid"):
    ids: LookupKeys


class SensesBatchRequest(BaseModel, extra="forbid"):
    names: LookupKeys


class Alternative(TypedDict):
    entity: str
    score: float


class Link(Span):
    mention: str
    entity: str | None
    score: float
    alternatives: list[Alternative]


class DocumentResponse(TypedDict):
    id: Any
    text: str
    links: list[Link]


class BatchResponse(TypedDict):
    documents: list[DocumentResponse]


class HealthResponse(TypedDict):
    status: Literal["ok", "stale"]
    entities: int


class ErrorResponse(TypedDict):
    detail: str


ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {status: {"model": ErrorResponse} for status in (400, 404, 422)}
