"""The input formats, and their detection by file extension or by content."""

import io
import json
import re
import zipfile

from onoma.io.streams import JSON_EXTENSIONS, WORKBOOK_EXTENSIONS, Location, get_extension

FORMAT_BY_EXTENSION = {
    **dict.fromkeys((".txt", ".text", ".md", ".markdown", ".rst", ".log"), "text"),
    **dict.fromkeys(JSON_EXTENSIONS, "json"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys(WORKBOOK_EXTENSIONS, "xlsx"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    ".parquet": "parquet",
    ".eml": "eml",
    ".mbox": "mbox",
    ".docx": "docx",
    ".pdf": "pdf",
    ".zip": "zip",
}
# Any extension names its format, so both `tsv` and `csv` are accepted.
FORMAT_BY_NAME = {extension.removeprefix("."): name for extension, name in FORMAT_BY_EXTENSION.items()}
TABLE_FORMATS = ("csv", "xlsx", "parquet")

_SIGNATURES = {
    "parquet": rb"PAR1",
    "pdf": rb"%PDF-\d",
    "zip": rb"PK\x03\x04",
    "html": rb"(?i)(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html[\s>])",
    "mbox": rb"From \S+ +\w{3} \w{3} [^\n]*\n[\w-]+:",
    "eml": rb"(?im)(?=(?:[\w-]+:.*\n(?:[ \t].*\n)*)*?(?:mime-version|message-id|received):)[\w-]+:",
    "json": rb'\{\s*(?:"|\}|$)|\[\s*\{\s*"|$',
}
_ZIP_MARKERS = {"word/document.xml": "docx", "xl/workbook.xml": "xlsx", "content.xml": "xlsx"}
SIGNATURE_BYTES = 16_000


def get_format(location: Location) -> str | None:
    """Return the format that the extension of `location` names, if any."""
    return FORMAT_BY_EXTENSION.get(get_extension(location))


def detect_signature(head: bytes) -> str | None:
    """Return the format that the first bytes of a file identify, if any. An empty file is JSON Lines."""
    head = head[:SIGNATURE_BYTES].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, head)), None)


def detect_format(data: bytes) -> str | None:
    """Return the format of a whole file, or None for text, which may be prose or delimited rows."""
    format_name = detect_signature(data)
    if format_name == "zip" and zipfile.is_zipfile(io.BytesIO(data)):
        members = zipfile.ZipFile(io.BytesIO(data)).namelist()
        return next((name for member, name in _ZIP_MARKERS.items() if member in members), "zip")
    return "json" if format_name is None and _is_json_array(data) else format_name


def _is_json_array(data: bytes) -> bool:
    try:
        records = json.loads(data) if data.lstrip().startswith(b"[") else None
    except (ValueError, RecursionError):
        return False
    return records is not None and all(isinstance(record, str | dict) for record in records)
