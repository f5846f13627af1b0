"""The base application of the service and the review page: origin and host checks, size limits, error responses."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.cors import CORSMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import FileResponse, JSONResponse
from starlette.routing import Match
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from onoma.errors import InputError, OnomaError
from onoma.io.streams import encode_json_line

MAX_BODY_BYTES = 4_000_000
LOCAL_ORIGINS = r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?"
_MAX_REPORTED_ERRORS = 5
_PAGE_DIRECTORY = Path(__file__).parent / "page"
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
)


class JsonResponse(JSONResponse):
    def render(self, content: Any) -> bytes:
        return content if isinstance(content, bytes) else encode_json_line(content)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass
class _OriginCheckMiddleware:
    """Prevents cross-site request forgery: rejects a write from any origin but the app's own and `origins`."""

    app: ASGIApp
    origins: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope["type"] == "http" and scope["method"] not in ("GET", "HEAD"):
            headers = Headers(scope=scope)
            origin = headers.get("origin")
            if origin and origin.partition("://")[2] != headers.get("host") and not re.fullmatch(self.origins, origin):
                app = JsonResponse({"detail": f"Pages of {origin} may not send requests here."}, 403)
        await app(scope, receive, send)


def create_base_app(
    page: str, host: str, allowed_origins: Sequence[str] = (), *, allow_local_origins: bool = False, **app_options: Any
) -> FastAPI:
    """Create an app that serves `page`. Pages of `allowed_origins` may call it, and their host names are accepted."""
    app = FastAPI(
        title="onoma",
        version=version("onoma"),
        default_response_class=JsonResponse,
        docs_url=None,  # These two pages would load scripts from other hosts.
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        form_limits={"max_part_size": MAX_BODY_BYTES},
        **app_options,
    )
    origins = "|".join([*map(re.escape, allowed_origins), *[LOCAL_ORIGINS] * allow_local_origins])
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    if origins:
        app.add_middleware(CORSMiddleware, allow_origin_regex=origins, allow_methods=("GET", "POST"))
    app.add_middleware(_OriginCheckMiddleware, origins=origins)
    if is_loopback(host):
        host_names = [
            "localhost",
            "127.0.0.1",
            "[::1]",
            host,
            *(str(urlsplit(origin).hostname) for origin in allowed_origins),
        ]
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=host_names, www_redirect=False)
    app.add_exception_handler(OnomaError, _handle_onoma_error)
    app.add_exception_handler(RequestValidationError, _handle_invalid_request)
    app.add_exception_handler(FileNotFoundError, _handle_missing_file)
    app.add_exception_handler(405, _handle_wrong_method)
    app.mount("/page", StaticFiles(directory=_PAGE_DIRECTORY))

    @app.get("/", include_in_schema=False)
    def get_page() -> Response:
        return FileResponse(_PAGE_DIRECTORY / page, headers={"Content-Security-Policy": _CONTENT_SECURITY_POLICY})

    return app


async def _handle_onoma_error(request: Request, error: Exception) -> Response:
    return JsonResponse({"detail": str(error)}, 400 if isinstance(error, InputError) else 500)


async def _handle_missing_file(request: Request, error: Exception) -> Response:
    return JsonResponse({"detail": "The knowledge base is being replaced, or its directory is gone. Try again."}, 503)


async def _handle_invalid_request(request: Request, error: Any) -> Response:
    hint = ". Send JSON, as application/json." if isinstance(error.body, bytes) else ""
    return JsonResponse({"detail": format_validation_error(error) + hint}, 422)


async def _handle_wrong_method(request: Request, error: Any) -> Response:
    """List all methods of the path. The default handler lists only those of its first route."""
    path_routes = [route for route in request.app.routes if route.matches(request.scope)[0] is Match.PARTIAL]
    methods = ", ".join(sorted(method for route in path_routes for method in route.methods)) or "GET"
    return JsonResponse({"detail": f"This path takes {methods}."}, 405, {"Allow": methods})


def format_validation_error(error: Any) -> str:
    """Format the first of Pydantic's errors as a sentence, without repeating the input."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or 'input'}: {problem['msg']}"
        for problem in error.errors()[:_MAX_REPORTED_ERRORS]
    )
