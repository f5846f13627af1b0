"""Extracts the text layer of PDF files, with PDFium."""

import re
import zlib
from contextlib import closing, suppress
from threading import Lock

import pypdfium2
from pypdfium2.raw import FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY, FPDF_PAGEOBJ_IMAGE

from onoma.errors import InputError, NoTextError, format_list
from onoma.io.readers.wrapping import unwrap_lines
from onoma.io.streams import MAX_DOCUMENT_BYTES, make_size_error
from onoma.progress import log_message

MAX_STREAM_BYTES = 50_000_000  # Of one expanded stream other than an image. PDFium needs about 15 times as much memory.
_STREAM_START = re.compile(rb"(?<!end)stream\r?\n")
_DICTIONARY_BYTES = 1000
_HYPHENATION_MARKS = dict.fromkeys(map(ord, "\x02\ufffe"))  # PDFium's marks for a word that is split across lines.
_PDFIUM_LOCK = Lock()  # PDFium is not thread-safe.


def extract_pdf_text(data: bytes, name: str) -> str:
    """Return the text of all pages, separated by blank lines. Pages that are only images are reported."""
    _check_stream_sizes(data, name)
    pages, scanned_pages, length = [], [], 0
    try:
        with _PDFIUM_LOCK, closing(pypdfium2.PdfDocument(data)) as document:
            for number in range(1, len(document) + 1):
                with closing(document[number - 1]) as page:
                    text = unwrap_lines(page.get_textpage().get_text_range().translate(_HYPHENATION_MARKS))
                    if text:
                        pages.append(text)
                    elif any(page.get_objects([FPDF_PAGEOBJ_IMAGE])):
                        scanned_pages.append(str(number))
                if (length := length + len(text)) > MAX_DOCUMENT_BYTES:
                    raise make_size_error(f"The text of {name}", MAX_DOCUMENT_BYTES)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY):
            raise NoTextError(f"{name} is encrypted. Save a copy without the password.") from None
        raise InputError(f"{name} is not a readable PDF file ({error}). Copy or export it again.") from error
    if not pages:
        raise NoTextError(f"{name} has no text layer, so it is probably scanned. Run OCR on it first.")
    if scanned_pages:
        log_message(f"{name}: page(s) {format_list(scanned_pages)} are scanned images without text, and are skipped.")
    return "\n\n".join(pages)


def _check_stream_sizes(data: bytes, name: str) -> None:
    """Reject a file whose compressed page content is so large that PDFium would abort the process."""
    for start in _STREAM_START.finditer(data):
        dictionary = data[max(start.start() - _DICTIONARY_BYTES, 0) : start.start()].rpartition(b"obj")[2]
        if b"/Width" in dictionary or b"/EmbeddedFile" in dictionary:
            continue
        compressed = memoryview(data)[start.end() : data.find(b"endstream", start.end())]
        with suppress(zlib.error):  # The stream has another encoding, or none.
            if len(zlib.decompressobj().decompress(compressed, MAX_STREAM_BYTES + 1)) > MAX_STREAM_BYTES:
                raise make_size_error(f"A page of {name}, when expanded,", MAX_STREAM_BYTES)
