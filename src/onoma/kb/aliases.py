"""Forms derived from an entity's title: its URL, and aliases that are shortened, inflected, joined or acronyms."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onoma.kb.index import ACRONYM, BARE_TITLE, INFLECTED, JOINED, PREFIX, SUFFIX, TITLE
from onoma.text.function_words import FUNCTION_WORDS

# Matches the qualifier of "Mercury (planet)". Replacing the match with group 1 leaves the bare title.
QUALIFIER_PATTERN = r"(.)\s+\([^()]*\)$"
_REGION_PATTERN = r"^([^,]+), \p{Lu}[^,]*(?:, [^,]+)?$"  # Group 1 of "Portland, Oregon" is "Portland".
_NON_ALPHANUMERIC = re.compile(r"[\W_]+")
_COMPLEMENT_MARKERS = ("of", "in", "at", "for", "and")  # The words after these name a different entity.
_VARIANT_SCHEMA = pa.schema({"row": pa.int32(), "name": pa.string(), "origin": pa.uint8()})


@dataclass(frozen=True)
class AliasParameters:
    """Limits on the aliases that are generated from titles.

    Attributes:
        max_rank: Entities from this popularity rank on get only their title and its unqualified forms.
        max_popular_rank: Entities from this rank on get no hashtag forms and no two-letter acronyms.
        max_title_words: Titles with more words get only their unqualified forms.
        max_joined_words: Titles with more words are not joined into one word.
        min_joined_length: The minimum number of characters in a joined form.
        max_inflected_words: Titles with more words are not inflected.
        min_word_length: The minimum length of a word that is inflected, or that starts or ends a partial name.
        min_acronym_length: The minimum number of initials, except for popular entities.
    """

    max_rank: int = 200_000
    max_popular_rank: int = 40_000
    max_title_words: int = 6
    max_joined_words: int = 3
    min_joined_length: int = 5
    max_inflected_words: int = 3
    min_word_length: int = 3
    min_acronym_length: int = 3


_PARAMETERS = AliasParameters()


def format_wiki_url(url_prefix: str, title: str) -> str:
    """Return the URL of the wiki article `title`."""
    return url_prefix + quote(title.replace(" ", "_"), safe="/:,()'")


def strip_qualifiers(titles: pa.ChunkedArray) -> pa.ChunkedArray:
    """Remove the parenthesized qualifier from each title: 'Mercury (planet)' becomes 'Mercury'."""
    return pc.replace_substring_regex(titles, QUALIFIER_PATTERN, r"\1")


def generate_name_variants(titles: pa.ChunkedArray, ranks: np.ndarray, is_concept: np.ndarray) -> pa.Table:
    """Return the titles and their aliases, with the columns `row` (in `titles`), `name` and `origin`.

    `ranks` holds each entity's popularity rank, and `is_concept` whether it is often written in lower case.
    """
    bare_titles = strip_qualifiers(titles)
    short_titles = pc.replace_substring_regex(bare_titles, _REGION_PATTERN, r"\1")
    rows = np.arange(len(titles))
    has_region = pc.not_equal(short_titles, bare_titles).to_numpy().astype(bool)
    eligible_rows = np.flatnonzero(ranks < _PARAMETERS.max_rank)
    eligible_entities = zip(
        eligible_rows.tolist(),
        short_titles.take(eligible_rows).to_pylist(),
        is_concept[eligible_rows],
        ranks[eligible_rows] < _PARAMETERS.max_popular_rank,
        strict=True,
    )
    aliases = [
        (row, name, origin)
        for row, title, title_is_concept, is_popular in eligible_entities
        for name, origin in _generate_aliases(title, title_is_concept, is_popular)
    ]
    column_groups: list[tuple[Any, ...]] = [
        (rows, bare_titles, np.where(pc.equal(bare_titles, titles).to_numpy(), TITLE, BARE_TITLE)),
        (rows[has_region], short_titles.filter(has_region), np.full(has_region.sum(), BARE_TITLE)),
        tuple(zip(*aliases, strict=True)) or ([], [], []),
    ]
    return pa.concat_tables(
        pa.table(list(columns), _VARIANT_SCHEMA.names).cast(_VARIANT_SCHEMA) for columns in column_groups
    )


def _generate_aliases(title: str, is_concept: bool, is_popular: bool) -> Iterator[tuple[str, int]]:
    """Yield each alias of `title` with its origin."""
    words = title.split()
    if not 0 < len(words) <= _PARAMETERS.max_title_words or title[0].isdigit():
        return
    last_word = words[-1]
    if is_popular and len(words) <= _PARAMETERS.max_joined_words:
        joined = _NON_ALPHANUMERIC.sub("", title)
        if joined != title and len(joined) >= _PARAMETERS.min_joined_length:
            yield joined, JOINED
    if "'" in title:
        yield title.replace("'", ""), JOINED
    if is_concept or (len(words) > 1 and last_word.islower()):
        is_inflectable = last_word.isalpha() and len(last_word) >= _PARAMETERS.min_word_length
        if is_inflectable and len(words) <= _PARAMETERS.max_inflected_words:
            yield _toggle_plural(title), INFLECTED
    elif len(words) > 1:
        yield from _generate_partial_names(words, is_popular)
    initials = [word[0] for word in words if word.lower() not in FUNCTION_WORDS]
    has_acronym = len(initials) >= _PARAMETERS.min_acronym_length or (is_popular and len(initials) == 2 < len(words))
    if has_acronym and (is_popular or last_word[0].isupper()):
        yield "".join(initials).upper(), ACRONYM


def _generate_partial_names(words: list[str], is_popular: bool) -> Iterator[tuple[str, int]]:
    """Yield the prefixes and suffixes of a proper name, and the name without a middle initial, with their origins."""
    for split in range(1, len(words)):
        # The first word of a long title is rarely a name by itself.
        if _is_boundary_word(words[split - 1]) and (split > 1 or is_popular or len(words) == 2):
            yield " ".join(words[:split]).rstrip(":,"), PREFIX
        if _is_boundary_word(words[split]) and words[split - 1].lower() not in _COMPLEMENT_MARKERS:
            yield " ".join(words[split:]), SUFFIX
    match words:
        case [first_name, initial, surname] if _is_boundary_word(first_name) and initial.endswith("."):
            yield f"{first_name} {surname}", INFLECTED


def _is_boundary_word(word: str) -> bool:
    """Return whether `word` can start or end a partial name."""
    is_capitalised = not word.islower() and word[0].isalpha()
    return len(word) >= _PARAMETERS.min_word_length and is_capitalised and word.lower() not in FUNCTION_WORDS


def _toggle_plural(phrase: str) -> str:
    """Return the English plural of a singular `phrase`, or the singular of a plural one."""
    if phrase.endswith("ies"):
        return phrase.removesuffix("ies") + "y"
    if phrase.endswith(("ss", "us", "x", "ch", "sh")):
        return phrase + "es"
    if phrase.endswith("s"):
        return phrase[:-1]
    return phrase[:-1] + "ies" if phrase[-1] == "y" and phrase[-2] not in "aeiou" else phrase + "s"
