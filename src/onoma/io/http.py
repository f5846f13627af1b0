"""Streams a file over HTTP, and reports the actual cause of a failure."""

import base64
import http.client
import io
import string
import urllib.error
import urllib.request
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from onoma.errors import InputError

_TIMEOUT_SECONDS = 60
_REMEDIES = {
    401: "The server requires credentials. Download the file first, or use a signed URL.",
    403: "Check your access to it, and that a signed URL has not expired.",
    404: "Check the URL.",
    410: "Check the URL.",
    429: "The server limits the request rate. Try again later.",
}


class _ResponseBody(io.RawIOBase):
    """A response body that raises EOFError if it is incomplete, where `http.client` would simply end."""

    def __init__(self, response: http.client.HTTPResponse) -> None:
        self._response = response
        self.headers = response.headers

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            byte_count = self._response.readinto(buffer)
        except http.client.HTTPException as error:
            raise EOFError("the connection closed before the end of the response") from error
        if not byte_count and self._response.length:
            raise EOFError(f"the connection closed {self._response.length:,} bytes before the end of the response")
        return byte_count

    def close(self) -> None:
        self._response.close()
        super().close()


def open_url(url: str, name: str) -> _ResponseBody:
    """Send a GET request for `url` as it is written; only characters that no URL may contain are escaped."""
    try:
        parts = urlsplit(url)
        credentials, _, host = parts.netloc.rpartition("@")
        path, query = (quote(part, safe=string.punctuation) for part in (parts.path, parts.query))
        target = parts._replace(netloc=host, path=path, query=query, fragment="").geturl()
        request = urllib.request.Request(target, headers={"User-Agent": "onoma"})
        if credentials:  # Unredirected, so that they never reach another host.
            token = base64.b64encode(unquote(credentials).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        return _ResponseBody(urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS))
    except urllib.error.HTTPError as error:
        error.close()
        remedy = _REMEDIES.get(error.code, "Try again later, or download the file first.")
        raise InputError(f"{name} returned HTTP {error.code} ({error.reason}). {remedy}") from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = getattr(error, "reason", error)
        raise InputError(f"{name} cannot be reached ({reason}). Check the URL and the connection.") from None
