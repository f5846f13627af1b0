"""The baseline linkers, built from the same articles as the bundled knowledge base."""

import gc
import pickle
import random
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np
from bundle_data import Corpora
from measuring import GOLD_SETS, load_documents

from onoma import Document, Link
from onoma.io.document_input import read_documents
from onoma.text.pretrained import load_default_vectors

_WORD = re.compile(r"\w+(?:\+\+|#(?!\w))?")
_MIN_LINK_PROBABILITY = 0.2  # The baseline does not detect anchors that are linked less often.

# The knowledge base of the spaCy linker.
_VECTOR_DIMENSIONS = 64
_PASSAGES_PER_ENTITY = 2
_PASSAGE_RADIUS = 80  # In characters on each side of a link.
_MAX_CANDIDATES = 10
_MAX_PRIOR_SUM = 0.999  # spaCy rejects priors whose sum rounds above 1.
# Its training.
_PARAGRAPH_COUNT = 2000
_INITIALIZATION_EXAMPLES = 10
_TRAINING_CPU_SECONDS = 30
_BATCH_SIZE = 8
_DROPOUT = 0.2


def _normalize_anchor(text: str) -> str:
    return " ".join(_WORD.findall(text.lower()))


class MostFrequentSense:
    """Links the longest anchor that is linked often enough to its most frequent target, without using context."""

    def __init__(self, documents: Sequence[Document]) -> None:
        target_counts, linking_documents = defaultdict(Counter), Counter()
        for document in documents:
            anchors = [_normalize_anchor(link.mention) for link in document.links]
            linking_documents.update(set(anchors))
            for anchor, link in zip(anchors, document.links, strict=True):
                target_counts[anchor][link.entity] += 1
        self.targets = {anchor: max(counts, key=counts.get) for anchor, counts in target_counts.items() if anchor}
        self.prefixes = {anchor[: space.start()] for anchor in self.targets for space in re.finditer(" ", anchor)}
        document_frequency = Counter()
        for document in documents:
            words = _WORD.findall(document.text.lower())
            document_frequency.update({anchor for _, _, anchor in self._find_anchors(words)})
        self.linkable_anchors = {
            anchor
            for anchor in self.targets
            if linking_documents[anchor] >= _MIN_LINK_PROBABILITY * (document_frequency[anchor] + 1)
        }

    def _find_anchors(self, words: list[str]) -> Iterator[tuple[int, int, str]]:
        """Yield the first word index, the last word index and the text of each known anchor in `words`."""
        targets, prefixes, max_index = self.targets, self.prefixes, len(words) - 1
        for start, phrase in enumerate(words):
            last = start
            while True:
                if phrase in targets:
                    yield start, last, phrase
                if last == max_index or phrase not in prefixes:
                    break
                last += 1
                phrase = f"{phrase} {words[last]}"

    def link(self, document: Document) -> Document:
        """Return `document` with detected links."""
        words, links, next_word = list(_WORD.finditer(document.text)), [], 0
        anchors = self._find_anchors([word[0].lower() for word in words])
        longest = {start: (last, anchor) for start, last, anchor in anchors if anchor in self.linkable_anchors}
        for start, (last, anchor) in longest.items():
            if start >= next_word:
                links.append(Link(words[start].start(), words[last].end(), anchor, self.targets[anchor]))
                next_word = last + 1
        return document.with_links(links)

    def link_spans(self, document: Document) -> Document:
        """Return `document` with a predicted entity for each of its links."""
        return document.with_links(
            link._replace(entity=self.targets.get(_normalize_anchor(link.mention))) for link in document.links
        )


def _read_articles(corpora: Corpora) -> Iterator[Document]:
    return read_documents(sorted(corpora.data.glob("enwiki/part-*")))


@cache
def load_most_frequent_sense(corpora: Corpora) -> MostFrequentSense:
    """Return the baseline, which is cached in the work directory."""
    path = corpora.work / "most-frequent-sense-baseline.pickle"
    gc.disable()
    if not path.exists():
        path.write_bytes(pickle.dumps(MostFrequentSense(list(_read_articles(corpora)))))
    baseline = pickle.loads(path.read_bytes())
    gc.freeze()  # Otherwise the garbage collector would traverse its tables during all timings.
    gc.enable()
    return baseline


class SpacyLinker:
    """spaCy's EntityLinker with an InMemoryLookupKB, trained for 30 CPU-seconds. It requires input spans."""

    def __init__(self, corpora: Corpora) -> None:
        import spacy
        from spacy.kb import InMemoryLookupKB
        from spacy.training import Example

        articles = load_documents(corpora.data, "enwiki-valid")
        paragraphs = [paragraph for article in articles for paragraph in _split_linked_paragraphs(article)]
        paragraphs = random.Random(0).sample(paragraphs, _PARAGRAPH_COUNT)
        # Loading only the names that will be looked up gives the same predictions in much less time.
        gold = [document for name in GOLD_SETS for document in load_documents(corpora.data, name)]
        target_counts = {link.mention: Counter() for document in paragraphs + gold for link in document.links}
        passages = defaultdict(list)
        for article in _read_articles(corpora):
            for link in article.links:
                if link.mention in target_counts:
                    target_counts[link.mention][link.entity] += 1
                    if len(passages[link.entity]) < _PASSAGES_PER_ENTITY:
                        start, end = max(0, link.start - _PASSAGE_RADIUS), link.end + _PASSAGE_RADIUS
                        passages[link.entity].append(article.text[start:end])
        descriptions = [" ".join([entity, *texts]) for entity, texts in passages.items()]
        vectors = load_default_vectors().embed(descriptions)[:, :_VECTOR_DIMENSIONS]

        spacy.util.fix_random_seed(0)
        self.nlp = spacy.blank("en")
        self.sentencizer = self.nlp.add_pipe("sentencizer")
        kb = InMemoryLookupKB(self.nlp.vocab, _VECTOR_DIMENSIONS)
        kb.set_entities(list(passages), [1] * len(passages), vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
        for name, counts in target_counts.items():
            if top_counts := dict(counts.most_common(_MAX_CANDIDATES)):
                priors = [_MAX_PRIOR_SUM * count / counts.total() for count in top_counts.values()]
                kb.add_alias(name, list(top_counts), priors)
        self.linker = self.nlp.add_pipe("entity_linker", config={"entity_vector_length": _VECTOR_DIMENSIONS})
        self.linker.set_kb(lambda _: kb)

        labelled_docs = [
            self._make_doc(paragraph, [link for link in paragraph.links if link.entity in passages])
            for paragraph in paragraphs
        ]
        examples = [Example(self.sentencizer(self.nlp.make_doc(doc.text)), doc) for doc in labelled_docs if doc.ents]
        optimizer = self.nlp.initialize(lambda: examples[:_INITIALIZATION_EXAMPLES])
        deadline = time.process_time() + _TRAINING_CPU_SECONDS
        rng = random.Random(0)
        while time.process_time() < deadline:
            self.linker.update(rng.sample(examples, _BATCH_SIZE), sgd=optimizer, drop=_DROPOUT)

    def _make_doc(self, document: Document, links: Iterable[Link]):
        """Return a spaCy Doc of `document` whose entities are `links`."""
        from spacy.util import filter_spans

        doc = self.sentencizer(self.nlp.make_doc(document.text))
        spans = (doc.char_span(link.start, link.end, "X", link.entity or 0, alignment_mode="expand") for link in links)
        doc.ents = filter_spans(filter(None, spans))
        return doc

    def link_spans(self, document: Document) -> Document:
        """Return `document` with a predicted entity for each of its links."""
        doc = self.linker(self._make_doc(document, (link._replace(entity=None) for link in document.links)))
        entities = {offset: span.kb_id_ for span in doc.ents for offset in range(span.start_char, span.end_char)}
        return document.with_links(link._replace(entity=entities.get(link.start)) for link in document.links)


train_spacy_linker = cache(SpacyLinker)


def _split_linked_paragraphs(document: Document) -> Iterator[Document]:
    """Yield each line of `document` that contains a link."""
    for line in re.finditer(".+", document.text):
        if links := [link.shift(-line.start()) for link in document.links if line.start() <= link.start < line.end()]:
            yield Document(line[0], tuple(links))
