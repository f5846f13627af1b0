"""Reads paths, URLs and standard input as bytes, text or JSON, in any supported compression and encoding."""

import codecs
import io
import json
import lzma
import math
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import IO, Any

import msgspec

from onoma.errors import InputError

if sys.version_info >= (3, 14):
    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError

Location = str | os.PathLike[str]

STANDARD_STREAM = "-"
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd"}
JSON_EXTENSIONS = (".jsonl", ".ndjson", ".json")
WORKBOOK_EXTENSIONS = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_DOCUMENT_BYTES = 100_000_000  # Of one text, page, message or line of JSON.
MAX_COMPRESSION_RATIO = 200  # For a compressed file that is read whole and expands beyond MAX_DOCUMENT_BYTES.
_BUFFER_BYTES = 1 << 16
_READ_BYTES = 1 << 24
_SHEET_SELECTION = re.compile(rf"(?i)(.+?(?:{'|'.join(map(re.escape, WORKBOOK_EXTENSIONS))})(?:\?[^#]*)?)#([^/\\]+)")
_ACCENTED_WORD = re.compile("[a-z][ß-ÿ’]|[A-Za-z][ß-ÿ][a-z]")
_URL_PASSWORD = re.compile(r"(?<=://)([^/:@]*):[^/]*@")
_ENCODER = msgspec.json.Encoder(enc_hook=lambda value: float(value) if isinstance(value, float) else str(value))


def is_url(location: Location) -> bool:
    return "://" in os.fspath(location)


def split_sheet_name(location: Location) -> tuple[str, str | None]:
    """Split 'book.xlsx#Sheet' into the workbook's location and the name of the sheet."""
    path = os.fspath(location)
    selection = _SHEET_SELECTION.fullmatch(path)
    return (selection[1], selection[2]) if selection and not Path(path).exists() else (path, None)


def _get_file_name(location: Location) -> PurePosixPath:
    path = split_sheet_name(location)[0]
    return PurePosixPath((re.split("[?#]", path)[0] if is_url(path) else path).lower())


def get_compression(location: Location) -> str | None:
    return COMPRESSIONS.get(_get_file_name(location).suffix)


def get_extension(location: Location) -> str:
    """Return the extension that indicates the format: '.csv' for 'Names.CSV.gz'."""
    name = _get_file_name(location)
    return PurePosixPath(name.stem).suffix if name.suffix in COMPRESSIONS else name.suffix


def describe_location(location: Location) -> str:
    """Return the name of `location` for messages and ids, without the password of a URL."""
    return "standard input" if location == STANDARD_STREAM else _URL_PASSWORD.sub(r"\1@", os.fspath(location), 1)


def wrap_compression(stream: IO[bytes], location: Location, mode: str) -> Any:
    """Wrap `stream` in the compression codec that the extension of `location` names."""
    compression = get_compression(location)
    if compression is None:
        return stream
    from fsspec.compression import compr

    return compr[compression](stream, mode=mode)


def _open_raw(location: Location) -> IO[bytes]:
    if location == STANDARD_STREAM:
        return open(sys.stdin.fileno(), "rb", closefd=False)
    location = split_sheet_name(location)[0]
    if _is_http(location):
        from onoma.io.http import open_url

        return io.BufferedReader(open_url(location, describe_location(location)))
    if is_url(location):
        from fsspec.core import url_to_fs

        file_system, path = url_to_fs(location)
        return file_system.open(path, "rb")
    return open(location, "rb")  # noqa: PTH123


def read_url_version(url: str) -> str:
    """Return metadata that changes when the file at `url` does."""
    url = split_sheet_name(url)[0]
    if _is_http(url):
        from onoma.io.http import open_url

        with open_url(url, describe_location(url)) as body:
            return str([body.headers[name] for name in ("ETag", "Last-Modified", "Content-Length")])
    from fsspec.core import url_to_fs

    file_system, path = url_to_fs(url)
    return json.dumps(file_system.info(path), default=str, sort_keys=True)


def _is_http(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


@contextmanager
def open_bytes(location: Location) -> Iterator[io.BufferedReader]:
    """Open the decompressed content. A read error becomes an InputError that names the file."""
    name = describe_location(location)
    try:
        raw = _open_raw(location)
    except FileNotFoundError:
        raise InputError(f"{name} does not exist. Check the path.") from None
    except (OSError, ValueError, ImportError) as error:
        raise InputError(f"{name} cannot be opened: {getattr(error, 'strerror', None) or error}.") from error
    try:
        with raw, io.BufferedReader(wrap_compression(raw, location, "rb"), _BUFFER_BYTES) as stream:
            yield stream
    except (OSError, EOFError, zlib.error, lzma.LZMAError, ZstdError) as error:
        raise InputError(f"{name} is truncated or damaged ({error}). Copy or download it again.") from error


def read_bytes(location: Location) -> bytes:
    with open_bytes(location) as stream:
        return read_all(stream, location)


def read_all(stream: io.BufferedReader, location: Location, max_bytes: int | None = None) -> bytes:
    """Read `stream` to its end. Raise InputError as soon as it exceeds `max_bytes` or MAX_COMPRESSION_RATIO."""
    name = describe_location(location)
    if max_bytes is None and get_compression(location) and Path(location).is_file():
        max_bytes = max(MAX_DOCUMENT_BYTES, MAX_COMPRESSION_RATIO * Path(location).stat().st_size)
        name = f"{name} expands more than {MAX_COMPRESSION_RATIO} times, and"
    if max_bytes is None:
        return stream.read()
    content = io.BytesIO()
    while chunk := stream.read(_READ_BYTES):
        if content.write(chunk) and content.tell() > max_bytes:
            raise make_size_error(name, max_bytes)
    return content.getvalue()


def make_size_error(subject: str, max_bytes: int) -> InputError:
    return InputError(f"{subject} exceeds the limit of {max_bytes // 1_000_000:,} MB. Split it into smaller parts.")


def _resolve_codec(encoding: str) -> str:
    try:
        name = codecs.lookup(encoding).name
        b"\0\0\0\0".decode(name)
    except (LookupError, UnicodeError):
        raise InputError(f"{encoding!r} is not a text encoding. Try utf-8, utf-16 or cp1252.") from None
    return "utf-8-sig" if name == "utf-8" else name


def _make_decode_error(name: str, line: int, error: UnicodeError) -> InputError:
    encoding = getattr(error, "encoding", "the expected encoding")
    return InputError(f"{name}, line {line}: the bytes are not {encoding}. Name the file's encoding with `encoding`.")


def _detect_encoding(data: bytes, name: str) -> str:
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data) or 1, encoding_era=chardet.EncodingEra.MODERN_WEB)["encoding"]
    if encoding is None:
        raise InputError(f"{name} does not look like text. If it is, name its encoding with `encoding`.")
    if not encoding.lower().startswith(("ascii", "utf")):
        _reject_mixed_encodings(data, name)
    return encoding


def _reject_mixed_encodings(data: bytes, name: str) -> None:
    """Raise InputError if `data` is partly UTF-8, which decoding it in a legacy encoding would garble.

    Legacy text forms valid UTF-8 sequences by accident, up to one for every five invalid ones in East Asian
    encodings. It practically never forms a whole valid line with an accented letter inside a lower-case word.
    """
    try:
        data.decode()
    except UnicodeDecodeError as error:
        text = data.decode("utf-8", "replace")
        invalid_count = text.count("\ufffd")
        valid_count = len(text) - len(text.encode("ascii", "ignore")) - invalid_count
        valid_lines = (line for line in text.splitlines() if not line.isascii() and "\ufffd" not in line)
        if valid_count > invalid_count or (valid_count and any(map(_ACCENTED_WORD.search, valid_lines))):
            line = data.count(b"\n", 0, error.start) + 1
            raise InputError(
                f"{name}, line {line}: the byte 0x{data[error.start]:02x} is not UTF-8, although other text in the "
                "file is. Save the file in one encoding, or force one with `encoding`."
            ) from None


def decode_text(data: bytes, name: str, encoding: str | None = None) -> str:
    """Decode a whole file, leaving its line endings unchanged."""
    try:
        return data.decode(_resolve_codec(encoding or _detect_encoding(data, name)))
    except UnicodeDecodeError as error:
        raise _make_decode_error(name, data.count(b"\n", 0, error.start) + 1, error) from None


def read_text(location: Location, encoding: str | None = None) -> str:
    return decode_text(read_bytes(location), describe_location(location), encoding)


def convert_to_utf8(data: bytes, name: str, encoding: str | None = None) -> bytes:
    """Convert a text file's content to UTF-8, for Arrow. Content that already is UTF-8 is not copied."""
    # Detection checks every byte, but tolerates a truncated last character.
    if (
        encoding is None
        and (encoding := _detect_encoding(data, name)).lower() in ("ascii", "utf-8")
        and data[-1:].isascii()
    ):
        return data
    return decode_text(data, name, encoding).encode("utf-8", "replace")


def wrap_text_stream(
    stream: io.BufferedReader, encoding: str | None = None, *, lenient: bool = False
) -> io.TextIOWrapper:
    """Decode a stream in a Unicode format that begins with ASCII, such as JSON or XML, by its first bytes."""
    codec = _resolve_codec(encoding or json.detect_encoding(stream.peek(4)[:4]))
    return io.TextIOWrapper(stream, codec, "replace" if lenient else "strict")


def read_numbered_lines(
    stream: io.BufferedReader, name: str, encoding: str | None = None, *, lenient: bool = False
) -> Iterator[tuple[int, str]]:
    """Yield each non-blank line with its line number."""
    line_number = 0
    try:
        with wrap_text_stream(stream, encoding, lenient=lenient) as text:
            for line_number, line in enumerate(iter(partial(text.readline, MAX_DOCUMENT_BYTES), ""), 1):
                if len(line) == MAX_DOCUMENT_BYTES:
                    raise make_size_error(f"{name}, line {line_number}: the line", MAX_DOCUMENT_BYTES)
                if not line.isspace():
                    yield line_number, line
    except UnicodeError as error:
        buffered_lines = error.object.count(b"\n", 0, error.start) if isinstance(error, UnicodeDecodeError) else 0
        raise _make_decode_error(name, line_number + buffered_lines + 1, error) from None


def read_json_records(stream: io.BufferedReader, name: str, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Yield numbered JSON Lines. An array, or one indented object, is read whole, and its records are numbered."""
    lines = read_numbered_lines(stream, name, encoding)
    first_line = list(islice(lines, 1))
    if not first_line or not re.match(r"""\s*(?:\[\s*(?:[{"]|\]?\s*$)|\{\s*$)""", first_line[0][1]):
        return chain(first_line, lines)
    content = parse_json("".join(line for _, line in chain(first_line, lines)), name, first_line[0][0])
    return enumerate(map(json.dumps, content if isinstance(content, list) else [content]), 1)


def parse_json(line: str, name: str, line_number: int) -> Any:
    try:
        return json.loads(line.lstrip("\ufeff"))  # Files joined with `cat` keep their byte-order marks.
    except (ValueError, RecursionError) as error:
        reason = str(error)
        if isinstance(error, json.JSONDecodeError):
            reason = f"{error.msg} at column {error.colno}"
            line_number += line.rstrip().count("\n", 0, error.pos)
        raise InputError(
            f"{name}, line {line_number}: this is not JSON ({reason}). Each line must hold one complete JSON object."
        ) from None


def encode_json_line(record: Any) -> bytes:
    try:
        with suppress(UnicodeEncodeError):
            return _ENCODER.encode(record) + b"\n"
        # A lone surrogate, as in a truncated emoji, has no UTF-8 form, but its backslash escape is valid JSON.
        text = json.dumps(_replace_non_finite(record), ensure_ascii=False, default=str, separators=(",", ":"))
        return text.encode("utf-8", "backslashreplace") + b"\n"
    except RecursionError:
        raise InputError("A field is nested too deeply to be written. Flatten it, or remove it.") from None


def _replace_non_finite(value: Any) -> Any:
    """Replace NaN and infinity, which JSON lacks, with None, as the fast encoder does."""
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_replace_non_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
