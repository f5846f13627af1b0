"""Data augmentation that makes wiki articles resemble user text, for training the linker (Pangloss 3.8.1).

Wiki editors link a name once, in full, in edited prose. Users repeat and shorten names, write in lower case, make
typos and send single sentences. The bundled model is reproducible only while the order of the random draws stays
the same.
"""

import random
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from onoma.documents import UNANSWERED, Document, Link
from onoma.kb.index import INFLECTED, TITLE, Index
from onoma.kb.indexing.words import get_word_stats
from onoma.kb.knowledge_base import KnowledgeBase
from onoma.kb.lookup import find_entity_rows
from onoma.kb.quantization import quantize_count, quantize_fraction
from onoma.linking.preprocessing import preprocess_texts
from onoma.linking.training.noise import add_typing_noise, apply_edits
from onoma.text.phrases import hash_texts
from onoma.text.spans import mark_covered
from onoma.text.tokenizer import LOWER, tokenize


@dataclass(frozen=True)
class AugmentationParameters:
    """The tuned values of data augmentation. Bounds on index statistics are on the byte scale of that statistic.

    Attributes:
        concept_fraction: The default fraction of unlinked common nouns that receive a link.
        concept_lower_case: An entity whose `lower_case` exceeds this is a concept, not a named entity.
        case_evidence_in_links: An entity with more `in_links` has a reliable `lower_case`.
        min_name_link_probability: A capitalised word with a lower, known link probability is not a mention.
        common_word_capitalised_percent: A word that is capitalised less often is a common word.
        noun_ends_phrase_percent: A noun ends a phrase more often than this.
        noun_after_article_percent: A noun follows an article more often than this.
        noun_after_subject_percent: A noun follows a subject pronoun less often than this.
        person_opens_name_percent: The first word of a person's title starts a linked name more often than this.
        person_after_article: A person's `after_article` is below this.
        max_person_words: The maximum number of words in a person's name.
        popular_in_links: An entity with more `in_links` is popular.
        popular_views: An entity with higher `views` is also popular.
        short_sentence_length: Sentences of up to this many characters are dropped.
        excerpt_sentence_counts: The possible numbers of sentences in an excerpt.
        excerpt_weights: The sampling weight of each of those numbers.
        shortening_probability: The probability that names are shortened in an excerpt.
        informal_probability: The probability that such an excerpt is informal, which favours first names throughout.
        informal_first_name_probability: The probability of a popular person's first name in an informal excerpt.
        formal_first_name_probability: The same probability in other excerpts.
        surname_probability: The probability of a popular person's surname.
        obscure_first_name_probability: The probability of any other person's first name.
        obscure_surname_probability: The probability of any other person's surname.
        partial_name_probability: The probability that the name of another popular entity is cut to one word.
    """

    concept_fraction: float = 0.25
    concept_lower_case: float = quantize_fraction(0.35)
    case_evidence_in_links: float = quantize_count(3)
    min_name_link_probability: float = quantize_fraction(0.12)
    common_word_capitalised_percent: int = 40
    noun_ends_phrase_percent: int = 35
    noun_after_article_percent: int = 8
    noun_after_subject_percent: int = 20
    person_opens_name_percent: int = 25
    person_after_article: float = quantize_fraction(0.2)
    max_person_words: int = 3
    popular_in_links: float = quantize_count(12)
    popular_views: int = 100
    short_sentence_length: int = 25
    excerpt_sentence_counts: tuple[int, ...] = (1, 2, 4, 12, 40)
    excerpt_weights: tuple[int, ...] = (40, 14, 7, 4, 2)
    shortening_probability: float = 0.5
    informal_probability: float = 0.3
    informal_first_name_probability: float = 0.6
    formal_first_name_probability: float = 0.08
    surname_probability: float = 0.5
    obscure_first_name_probability: float = 0.06
    obscure_surname_probability: float = 0.1
    partial_name_probability: float = 0.15


_PARAMETERS = AugmentationParameters()
_NAMED_FIELD = "named"  # The link field that is true for a named entity and false for a concept.
_CAPITALISED_WORD = r"[A-ZÀ-Þ][\w&]*(?:['’](?!s\b)\w+)?"
_CAPITALISED_RUN = re.compile(rf"(?<![\w'’]){_CAPITALISED_WORD}(?:(?:[ -]|(?<=\b[A-Z])\. ?){_CAPITALISED_WORD})*")
_SENTENCE = re.compile(r"\S.*?(?:(?<=[a-z0-9)\"]{2}[.!?])(?= [A-Z])|$)", re.MULTILINE)
_SENTENCE_BOUNDARY = re.compile(r'(?:^|[.!?:\n]["”)]*)\s*["“(]*$')
_BOUNDARY_LOOKBEHIND = 6  # The number of characters that are searched for `_SENTENCE_BOUNDARY`.


class Augmenter:
    """Generates training documents from labelled `documents`.

    `kb` must not have been built from `documents`, or their links would leak into its priors. `concept_fraction` is
    the fraction of unlinked common nouns that receive a link.
    """

    def __init__(
        self,
        kb: KnowledgeBase,
        documents: Sequence[Document],
        seed: int = 0,
        concept_fraction: float = _PARAMETERS.concept_fraction,
    ) -> None:
        self._concept_fraction = concept_fraction
        self._index: Index = kb.index
        self._documents = documents
        self._rng = random.Random(seed)
        ids = [link.entity for document in documents for link in document.links if isinstance(link.entity, str)]
        self._entity_rows = find_entity_rows(kb, ids + [str(document.fields.get("title")) for document in documents])

    def generate_documents(self) -> Iterator[Document]:
        """Yield excerpts of the documents, with completed links, shortened names and typing noise."""
        for document in self._documents:
            for excerpt in self._split_excerpts(self._complete_links(document)):
                if self._rng.random() < _PARAMETERS.shortening_probability:
                    excerpt = self._shorten_names(excerpt)
                yield add_typing_noise(excerpt, self._rng)

    def mark_named_entities(self, document: Document) -> Document:
        """Return `document` with the field `named` set on each link."""
        return document.with_links(
            link._replace(fields={_NAMED_FIELD: self._is_named_entity(document, link)}) for link in document.links
        )

    def add_concept_links(self, document: Document) -> Document:
        """Link the common nouns of a `document` that labels only names, and mark other concept titles as unlabelled."""
        text, links = document.text, list(document.links)
        starts, ends = np.array([(link.start, link.end) for link in links], int).reshape(-1, 2).T
        is_unlinked = ~mark_covered(starts, ends, len(text))
        links += self._sample_concept_links(text, is_unlinked)
        batch = preprocess_texts(self._index, [text])
        linked_spans = {(link.start, link.end) for link in links}
        for start_token, end_token, name in zip(*batch.matches, strict=True):
            start, end = int(batch.tokens.start[start_token]), int(batch.tokens.end[end_token - 1])
            is_unlabelled = is_unlinked[start:end].all() and (start, end) not in linked_spans
            if is_unlabelled and text[start:end].islower() and len(self._find_concepts_by_title(name)):
                links.append(Link(start, end, text[start:end], UNANSWERED))
        return document.with_links(sorted(links, key=lambda link: link.start))

    def _find_concepts_by_title(self, name: int) -> np.ndarray:
        """Return the rows of the common concepts whose exact or inflected title is the name at row `name`."""
        index = self._index
        senses = index.names.sense_start[name] + np.arange(index.names.stats[name]["senses"])
        stats = index.entities.stats[index.senses.entity[senses]]
        is_title = np.isin(index.senses.stats["origin"][senses], (TITLE, INFLECTED))
        is_concept = stats["lower_case"] > _PARAMETERS.concept_lower_case
        is_common = (stats["views"] > 0) & (stats["qualified"] == 0)
        return index.senses.entity[senses[is_title & is_concept & is_common]]

    def _get_entity_stats(self, entity: object) -> np.void | None:
        row = self._entity_rows.get(entity) if isinstance(entity, str) else None
        return None if row is None else self._index.entities.stats[row]

    def _get_word_statistic(self, word: str, field: str) -> int:
        words = self._index.words
        return int(get_word_stats(words, words.table.find_rows(hash_texts(tokenize([word]))), field)[0])

    def _is_common_word(self, word: str) -> bool:
        return 0 < self._get_word_statistic(word, "capitalised") < _PARAMETERS.common_word_capitalised_percent

    def _is_named_entity(self, document: Document, link: Link) -> bool:
        stats, mention = self._get_entity_stats(link.entity), link.mention
        if stats is None:
            return not mention.islower()
        has_sentence_case_title = stats["title_words"] > 1 and stats["title_capitals"] <= 1
        if stats["lower_case"] > _PARAMETERS.concept_lower_case or (has_sentence_case_title and not mention.isupper()):
            return False
        # For many one-word titles, the case of the mention is the only evidence of a name.
        is_informal = not any(run.group() != "I" for run in _CAPITALISED_RUN.finditer(document.text, 1))
        has_case_evidence = stats["in_links"] > _PARAMETERS.case_evidence_in_links or stats["title_capitals"] > 1
        return not mention.islower() or (has_case_evidence and (is_informal or not document.fields.get("title")))

    def _is_person(self, link: Link) -> bool:
        words, stats = link.mention.split(), self._get_entity_stats(link.entity)
        if stats is None or not 2 <= len(words) <= _PARAMETERS.max_person_words:
            return False
        return (
            all(word[0].isupper() for word in words)
            and words[-1].isalpha()
            and stats["personal"] > _PARAMETERS.person_opens_name_percent
            and stats["after_article"] < _PARAMETERS.person_after_article
        )

    def _generalize_piped_link(self, link: Link) -> Link:
        """Replace the entity of a lower-case `link` by True (any entity) if it is unknown or overly specific.

        Editors link "police" to the police of one country, where other writers mean police in general.
        """
        if not isinstance(link.entity, str) or not link.mention.islower():
            return link
        title = link.entity.partition(" (")[0]
        is_specific = not title[1:].islower() and title.lower() != link.mention and " " in title
        is_specific |= len(title.split()) > len(link.mention.split()) + 1
        return link._replace(entity=True) if is_specific or self._get_entity_stats(link.entity) is None else link

    def _complete_links(self, document: Document) -> Document:
        """Propagate each link to the other mentions of its name, and add links for unlinked names and nouns."""
        text = document.text
        runs = list(_CAPITALISED_RUN.finditer(text))
        links: list[Link] = []
        is_unlinked = np.ones(len(text), bool)

        def add_links(new_links: Iterable[Link]) -> None:
            for link in new_links:
                links.append(link)
                is_unlinked[link.start : link.end] = False

        add_links(map(self._generalize_piped_link, self.mark_named_entities(document).links))
        link_by_mention = self._index_first_links(document.fields.get("title"), links)
        # This generator sees each of its links in `is_unlinked` before it yields the next, so they do not overlap.
        add_links(self._propagate_links(text, link_by_mention, runs, is_unlinked))
        unlinked_runs = [run for run in runs if is_unlinked[run.start() : run.end()].all()]
        add_links(self._find_unlinked_names(text, unlinked_runs))
        add_links(list(self._sample_concept_links(text, is_unlinked)))
        return document.with_links(sorted(links, key=lambda link: link.start))

    def _index_first_links(self, title: object, links: list[Link]) -> dict[str, Link]:
        """Map each mention and surname to its first link. The page's `title` counts as an empty link at offset 0."""
        if isinstance(title, str) and title:
            subject = Link(0, 0, title, title if title in self._entity_rows else True, fields={_NAMED_FIELD: True})
            links = [subject, *links]
        person_links = [
            link
            for link in links
            if self._is_person(link) or (not link.end and " " in link.mention and link.mention.istitle())
        ]
        first_links = {link.mention.split()[-1]: link for link in reversed(person_links)}
        first_links |= {
            link.mention: link for link in reversed(links) if link.mention[1:] and link.mention[0].isalpha()
        }
        return {
            mention: link for mention, link in first_links.items() if link.entity is not True or not mention.islower()
        }

    def _propagate_links(
        self, text: str, link_by_mention: dict[str, Link], runs: Sequence[re.Match[str]], is_unlinked: np.ndarray
    ) -> Iterator[Link]:
        """Yield a link for each unlinked occurrence of a mention, longest mentions first.

        Parts of a longer capitalised run are skipped, except at its end for a person ("President Obama") or after the
        first word of a sentence.
        """
        inner_offsets = {offset for run in runs if " " in run.group() for offset in range(run.start() + 1, run.end())}
        for mention, source in sorted(link_by_mention.items(), key=lambda item: (-len(item[0]), item[0])):
            for start in _find_occurrences(text, mention):
                end = start + len(mention)
                if not is_unlinked[start:end].all() or end in inner_offsets:
                    continue
                if (
                    start not in inner_offsets
                    or self._is_person(source)
                    or _is_sentence_start(text, text.rfind(" ", 0, start - 1) + 1)
                ):
                    yield Link(start, end, mention, source.entity, fields=source.fields)

    def _sample_concept_links(self, text: str, is_unlinked: np.ndarray) -> Iterator[Link]:
        """Yield links from a sample of the common nouns, which editors never link, to the entities with that title.

        Without them, "love" and "people" would occur in training only as the lower-cased band and magazine.
        """
        index = self._index
        batch = preprocess_texts(index, [text])
        tokens = batch.tokens
        start_token, end_token, name = batch.matches
        last_word = index.words.stats[np.clip(batch.word_row[end_token - 1], 0, len(index.words.stats) - 1)]
        is_common_noun = (
            batch.in_segmentation
            & (index.names.stats[name]["senses"] > 0)
            & (tokens.shape[start_token] == LOWER)
            & (tokens.shape[end_token - 1] == LOWER)
            & (last_word["role"] == 0)
            & (last_word["ends_phrase"] > _PARAMETERS.noun_ends_phrase_percent)
            & (last_word["after_article"] > _PARAMETERS.noun_after_article_percent)
            & (last_word["after_subject"] < _PARAMETERS.noun_after_subject_percent)
        )
        for match in np.flatnonzero(is_common_noun).tolist():
            start, end = int(tokens.start[start_token[match]]), int(tokens.end[end_token[match] - 1])
            if self._rng.random() > self._concept_fraction or not is_unlinked[start:end].all():
                continue
            if len(concepts := self._find_concepts_by_title(name[match])) == 1:
                (entity,) = index.entities.ids.take(concepts)
                yield Link(start, end, text[start:end], entity, fields={_NAMED_FIELD: False})

    def _find_unlinked_names(self, text: str, runs: Sequence[re.Match[str]]) -> Iterator[Link]:
        """Yield each capitalised run as a mention of any entity, except rarely linked words: "Monday", "However"."""
        names = self._index.names
        starts = []
        for run in runs:
            skip_first_word = _is_sentence_start(text, run.start()) and self._is_common_word(run.group().split()[0])
            starts.append(run.start() + run.group().find(" ") + 1 if skip_first_word else run.start())
        mentions = [text[start : run.end()] for start, run in zip(starts, runs, strict=True)]
        rows = names.phrases.table.find_rows(hash_texts(tokenize(mentions)))
        for start, mention, row in zip(starts, mentions, rows, strict=True):
            is_rarely_linked = (
                row >= 0 and 0 < names.stats[row]["link_probability"] < _PARAMETERS.min_name_link_probability
            )
            is_acronym = mention.isupper() and len(mention) > 1
            if " " in mention or is_acronym or not (is_rarely_linked or self._is_common_word(mention)):
                yield Link(start, start + len(mention), mention, True, fields={_NAMED_FIELD: True})

    def _split_excerpts(self, document: Document) -> Iterator[Document]:
        """Yield runs of sentences of random length, from a message's to an article's, without tables and lists."""
        text, links = document.text, document.links
        sentences = [
            match.span()
            for match in _SENTENCE.finditer(text)
            if match[0][-1] in '.!?"' and " | " not in match[0] and len(match[0]) > _PARAMETERS.short_sentence_length
        ]
        link_starts = np.array([link.start for link in links])
        sentence_index = 0
        while sentence_index < len(sentences):
            (sentence_count,) = self._rng.choices(_PARAMETERS.excerpt_sentence_counts, _PARAMETERS.excerpt_weights)
            excerpt, excerpt_links = "", []
            for start, end in sentences[sentence_index : sentence_index + sentence_count]:
                if excerpt:
                    excerpt += "\n" if text[start - 1] == "\n" else " "
                sentence_links = links[link_starts.searchsorted(start) : link_starts.searchsorted(end)]
                excerpt_links += [link.shift(len(excerpt) - start) for link in sentence_links if link.end <= end]
                excerpt += text[start:end]
            sentence_index += sentence_count
            yield Document(excerpt, tuple(excerpt_links), document.id)

    def _shorten_names(self, document: Document) -> Document:
        """Replace some persons' names by the first name or surname, and some other popular names by one word."""
        short_names: dict[object, str | None] = {}
        # Drawn once per document, since a writer who calls one celebrity by a first name does so for the others too.
        is_informal = self._rng.random() < _PARAMETERS.informal_probability
        for link in document.links:
            draw = self._rng.random()  # One draw per link, including the links that are skipped.
            stats, words = self._get_entity_stats(link.entity), link.mention.split()
            if link.entity in short_names or stats is None or len(words) < 2:
                continue
            is_popular = stats["in_links"] > _PARAMETERS.popular_in_links or stats["views"] > _PARAMETERS.popular_views
            if self._is_person(link):
                short_names[link.entity] = _select_name_part(words, draw, is_popular, is_informal)
            elif is_popular and link.mention.istitle() and draw < _PARAMETERS.partial_name_probability:
                rarer_word = min(words[0], words[-1], key=lambda word: self._get_word_statistic(word, "frequency"))
                short_names[link.entity] = None if self._is_common_word(rarer_word) else rarer_word.strip(",")
        edits = [
            (link.start, link.end, short_name)
            for link in document.links
            if (short_name := short_names.get(link.entity)) and short_name in link.mention
        ]
        return apply_edits(document, edits)


def remove_concept_links(document: Document) -> Document:
    """Return `document` with only the links that `Augmenter` marked as named entities."""
    return document.with_links(link for link in document.links if link.fields and link.fields[_NAMED_FIELD])


def _select_name_part(words: list[str], draw: float, is_popular: bool, is_informal: bool) -> str | None:
    """Return a person's first name, surname or None (the full name), according to the uniform `draw`."""
    if not is_popular:
        first_name_probability = _PARAMETERS.obscure_first_name_probability
    elif is_informal:
        first_name_probability = _PARAMETERS.informal_first_name_probability
    else:
        first_name_probability = _PARAMETERS.formal_first_name_probability
    surname_probability = _PARAMETERS.surname_probability if is_popular else _PARAMETERS.obscure_surname_probability
    if draw < first_name_probability:
        return words[0]
    return words[-1] if draw < first_name_probability + surname_probability else None


def _is_sentence_start(text: str, offset: int) -> bool:
    return bool(_SENTENCE_BOUNDARY.search(text[max(0, offset - _BOUNDARY_LOOKBEHIND) : offset]))


def _find_occurrences(text: str, mention: str) -> Iterator[int]:
    """Yield the offset of each occurrence of `mention` in `text` that is not part of a longer word."""
    start = text.find(mention)
    while start >= 0:
        end = start + len(mention)
        if not text[start - 1 : start].isalnum() and not text[end : end + 1].isalnum():
            yield start
        start = text.find(mention, end)
