"""OBO ontologies (https://owlcollab.github.io/oboformat/doc/obo-syntax.html). Each non-obsolete term is an entity."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from onoma.errors import InputError

_Stanza = dict[str, list[tuple[str, str]]]  # The (text, scope) values of each tag.

_QUOTED_VALUE = re.compile(r'"((?:[^"\\]|\\.)*)"\s*(\w*)')
_UNQUOTED_VALUE = re.compile(r"((?:[^\\]|\\.)*?)\s*(?:\s\{[^{}]*=[^{}]*\}\s*)?(?:(?<!\S)!.*)?")
_ESCAPE = re.compile(r"\\(.)")
_COUNTS_BY_SCOPE = {"name": 4, "EXACT": 3}  # Broad, narrow and related synonyms have count 1.


def parse_obo(lines: Iterable[tuple[int, str]], location: str) -> Iterator[dict[str, Any]]:
    """Yield the facts of each term in `lines`, the (line number, line) pairs of the file at `location`."""
    header, header_line_number = "", 0
    stanza: _Stanza = defaultdict(list)
    for line_number, line in chain(lines, [(0, "[End]")]):  # The sentinel terminates the last stanza.
        if line.startswith("["):
            if header.startswith("[Term]"):
                if not stanza["id"]:
                    raise InputError(
                        f"{location}, line {header_line_number}: the term has no id. Check that the file is complete."
                    )
                yield from _convert_term(stanza)
            header, header_line_number, stanza = line, line_number, defaultdict(list)
        elif header and not line.lstrip().startswith("!"):
            tag, colon, value = map(str.strip, line.partition(":"))
            is_synonym = tag.endswith("synonym")
            match = _QUOTED_VALUE.match(value) if tag == "def" or is_synonym else _UNQUOTED_VALUE.fullmatch(value)
            if not colon or not match:
                raise InputError(
                    f"{location}, line {line_number}: expected an OBO 'tag: value'. Check that the file is complete."
                )
            text = _ESCAPE.sub(lambda escape: " " if escape[1] in "ntW" else escape[1], match[1])
            scope = "EXACT" if tag == "exact_synonym" else match[2] if tag == "synonym" else tag
            stanza["synonym" if is_synonym else tag].append((text, scope))


def _convert_term(stanza: _Stanza) -> Iterator[dict[str, Any]]:
    """Yield the facts of one term. An obsolete term yields at most a redirect."""

    def get_value(tag: str) -> str | None:
        return stanza[tag][0][0] if stanza[tag] else None

    entity = get_value("id")
    if get_value("is_obsolete") == "true":
        if len(stanza["replaced_by"]) == 1:
            yield {"id": entity, "redirect": get_value("replaced_by")}
        return
    yield {"id": entity, "title": (get_value("name") or "").replace("_", " ") or None, "description": get_value("def")}
    for alternative_id, _ in stanza["alt_id"]:
        yield {"id": alternative_id, "redirect": entity}
    for text, scope in stanza["name"] + stanza["synonym"]:
        yield {"id": entity, "name": text.replace("_", " "), "count": _COUNTS_BY_SCOPE.get(scope, 1)}
