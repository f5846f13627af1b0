"""Reads e-mail messages and mbox files."""

import email
import email.policy
import re
from collections.abc import Iterator
from contextlib import suppress
from email.errors import MessageError
from email.message import EmailMessage
from typing import IO, Any

from onoma.errors import InputError
from onoma.io.readers.html import extract_html_text
from onoma.io.readers.wrapping import unwrap_lines
from onoma.io.streams import MAX_DOCUMENT_BYTES, decode_text, make_size_error

_HEADER_FIELDS = ("from", "to", "date")
_MESSAGE_ID = re.compile(r"<([^<>\s]+)>")
_MBOX_SEPARATOR = re.compile(rb"From \S+ .*\d\d:\d\d")
_ESCAPED_FROM = re.compile(rb">+From ")


def parse_message(data: bytes, name: str, encoding: str | None) -> dict[str, Any]:
    """Return a document record whose text is the subject and the body. Attachments are listed by name, not read."""
    try:
        message = email.message_from_bytes(data, policy=email.policy.default)
        bodies = _extract_bodies(message, name, encoding)
        text = "\n\n".join(filter(None, [_get_header(message, "subject"), *bodies]))
        record: dict[str, Any] = {field: value for field in _HEADER_FIELDS if (value := _get_header(message, field))}
        # The first reference is the message that started the thread.
        references = " ".join(_get_header(message, field) for field in ("references", "in-reply-to", "message-id"))
        if root := _MESSAGE_ID.search(references):
            record["thread"] = root[1]
        if attachments := [file_name for part in message.walk() if (file_name := part.get_filename())]:
            record["attachments"] = attachments
    except (MessageError, ValueError, IndexError, AttributeError, RecursionError) as error:
        raise InputError(f"{name} is not a valid e-mail message ({error!r}). Export it again.") from error
    return {**record, "text": text}


def split_mbox(stream: IO[bytes], name: str) -> Iterator[tuple[int, bytes]]:
    """Yield the line number and the content of each message. The `mailbox` module cannot read a stream."""
    start, size, lines = 0, 0, list[bytes]()
    for number, line in enumerate(iter(lambda: stream.readline(MAX_DOCUMENT_BYTES + 1), b""), 1):
        if _MBOX_SEPARATOR.match(line):
            if start:
                yield start, b"".join(lines)
            start, size, lines = number, 0, []
        elif start:
            lines.append(line[1:] if _ESCAPED_FROM.match(line) else line)
            if (size := size + len(line)) > MAX_DOCUMENT_BYTES:
                raise make_size_error(f"{name}, line {start}: the message", MAX_DOCUMENT_BYTES)
        elif line.strip():
            raise InputError(f"{name}, line {number}: an mbox file begins with a 'From ' line. Pass another `format`.")
    if start:
        yield start, b"".join(lines)


def _get_header(message: EmailMessage, field: str) -> str:
    """Return a decoded header or, if it is too malformed for the parser, its raw text."""
    with suppress(MessageError, ValueError, IndexError, AttributeError, TypeError):
        return str(message.get(field, "")).strip()
    return next(value for key, value in message.raw_items() if key.lower() == field)


def _extract_bodies(part: Any, name: str, encoding: str | None) -> Iterator[str]:
    """Yield the text of each inline part, including forwarded messages. Of alternatives, plain text is preferred."""
    if part.is_multipart():
        children = part.get_payload()
        if part.get_content_subtype() != "alternative":
            for child in children:
                yield from _extract_bodies(child, name, encoding)
            return
        for child in sorted(children, key=lambda child: child.get_content_type() != "text/plain"):
            if any(texts := list(_extract_bodies(child, name, encoding))):
                yield from texts
                return
    elif part.get_content_type() in ("text/plain", "text/html") and not part.is_attachment():
        text = _decode_part(part, name, encoding)
        yield extract_html_text(text) if part.get_content_subtype() == "html" else unwrap_lines(text)


def _decode_part(part: EmailMessage, name: str, encoding: str | None) -> str:
    """Decode with the declared charset. One that is missing, unknown or wrong is detected as for a text file."""
    data: Any = part.get_payload(decode=True)
    with suppress(LookupError, ValueError):
        return data.decode(part.get_content_charset() or "ascii")
    return decode_text(data, name, encoding)
