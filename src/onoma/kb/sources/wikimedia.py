"""Wikimedia's line-based formats: page views (Pangloss 3.3.2) and the Wikidata JSON dump."""

import json
import re
from collections.abc import Iterator
from typing import Any

from onoma.kb.sources.wikitext import DEFAULT_SITE, get_wikipedia_code

# pagecounts-raw and pageviews: project title views bytes. pageview_complete: wiki title [page id] access views hours.
PAGE_VIEW_LINE = re.compile(
    r"([a-z][\w.-]*|\"\") (\S*) (?:(\d{1,12}) \d+|(?:\S+ )?(?:desktop|mobile-\w+) (\d{1,12}) \S*)\s*"
)
_LABEL_COUNT = 3  # The count of a Wikidata item's label. Each alias has count 1.
_MULTILINGUAL = "mul"  # The language code of the Wikidata values that apply to all languages.
_INSTANCE_OF = "P31"
_DISAMBIGUATION_CLASSES = {"Q4167410", "Q22808320"}  # Disambiguation pages, and those of human names.


def parse_page_view_line(line: str, language: str) -> Iterator[dict[str, Any]]:
    """Yield the views in a log line. They are optional, because logs include requests for nonexistent pages."""
    code = get_wikipedia_code(language)
    if line.startswith(code) and (match := PAGE_VIEW_LINE.fullmatch(line)):
        project, target, views, complete_format_views = match.groups()
        is_wikipedia = project in (code, f"{code}.m", f"{code}.wikipedia")
        if is_wikipedia and (title := DEFAULT_SITE.normalize_title(target)):
            yield {"id": title, "views": int(views or complete_format_views), "optional": True}


def parse_wikidata_line(line: str, language: str, only_articles: bool) -> Iterator[dict[str, Any]]:
    """Yield the facts of the Wikidata item in `line`. Its id is its Wikipedia title or, without one, its QID.

    With `only_articles`, the facts apply only to articles that another source contains.
    """
    line = line.strip().removesuffix(",")
    if line in ("", "[", "]"):
        return
    item = json.loads(line)

    def get_localized(field: str) -> Any:
        values = item.get(field) or {}
        return values.get(language) or values.get(_MULTILINGUAL)

    site = get_wikipedia_code(language).replace("-", "_") + "wiki"
    article = (item.get("sitelinks") or {}).get(site, {}).get("title")
    label = (get_localized("labels") or {}).get("value")
    fallback_title = None if only_articles else label
    title = DEFAULT_SITE.normalize_title(article) if article else fallback_title
    if item["type"] != "item" or not title or _is_disambiguation_item(item):
        return
    common_fields = {"id": title if article else item["id"], "optional": only_articles}
    description = (get_localized("descriptions") or {}).get("value")
    yield {**common_fields, "title": title, "qid": item["id"], "description": description}
    aliases_by_language = item.get("aliases") or {}
    aliases = dict.fromkeys(
        alias["value"] for code in (language, _MULTILINGUAL) for alias in aliases_by_language.get(code, ())
    )
    for name in filter(None, (label, *aliases)):
        yield {**common_fields, "name": name, "count": _LABEL_COUNT if name == label else 1}


def _is_disambiguation_item(item: dict[str, Any]) -> bool:
    return any(
        claim["mainsnak"].get("datavalue", {}).get("value", {}).get("id") in _DISAMBIGUATION_CLASSES
        for claim in (item.get("claims") or {}).get(_INSTANCE_OF, ())
        if claim.get("rank") != "deprecated"
    )
