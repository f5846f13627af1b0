"""Extracts the text of Word documents, with python-docx."""

import io
from typing import Any

import docx
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.opc.exceptions import OpcError
from docx.oxml import parse_xml
from docx.oxml.ns import qn
from lxml import etree

from onoma.errors import InputError, NoTextError
from onoma.io.archives import open_archive

MAX_EXPANDED_BYTES = 1_000_000_000
MAX_MARKUP_BYTES = 100_000_000  # Of the XML parts. Their parsed form takes up to 25 times as much memory.
_COMPOUND_FILE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_NOTE_PARTS = (RELATIONSHIP_TYPE.FOOTNOTES, RELATIONSHIP_TYPE.ENDNOTES)
# Tracked deletions, and the second copy of each text box that is stored for older programs.
_HIDDEN_TAGS = (qn("w:del"), qn("w:moveFrom"), "{*}Fallback")
_TEXT_TAGS = tuple(map(qn, ("w:t", "w:tab", "w:br", "w:cr", "w:noBreakHyphen")))
_PARAGRAPH_TAG, _RUN_TAG = qn("w:p"), qn("w:r")


def extract_docx_text(data: bytes, name: str) -> str:
    """Return a line per paragraph of the body, tables, text boxes and notes, with tracked changes applied."""
    if data.startswith(_COMPOUND_FILE_SIGNATURE):
        raise NoTextError(f"{name} is encrypted, or in the old .doc format. Save it as .docx without a password.")
    with (
        open_archive(io.BytesIO(data), name, MAX_EXPANDED_BYTES),
        open_archive(io.BytesIO(data), name, MAX_MARKUP_BYTES, lambda member: member.endswith((".xml", ".rels"))),
    ):
        try:
            document = docx.Document(io.BytesIO(data))
            notes = [rel.target_part for rel in document.part.rels.values() if rel.reltype in _NOTE_PARTS]
            roots = [document.element, *(parse_xml(part.blob) for part in notes)]
        except (OpcError, KeyError, ValueError, AttributeError, etree.LxmlError) as error:
            raise InputError(f"{name} is not a readable Word document ({error}). Save it again as .docx.") from error
    lines = "".join(map(_extract_part_text, roots)).split("\n")
    return "\n".join(line for line in lines if line.strip())


def _extract_part_text(root: Any) -> str:
    """Walk the elements in order. The library's `paragraphs` omit tables, text boxes and tracked insertions."""
    etree.strip_elements(root, *_HIDDEN_TAGS)
    return "".join(
        "\n" if element.tag == _PARAGRAPH_TAG else str(element) if element.getparent().tag == _RUN_TAG else ""
        for element in root.iter(_PARAGRAPH_TAG, *_TEXT_TAGS)
    )
