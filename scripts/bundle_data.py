"""Repairs and splits the corpora of the bundled knowledge base and model, and builds the training sets from them."""

import random
import re
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from onoma.documents import Document, Link
from onoma.io.document_input import read_documents
from onoma.io.streams import encode_json_line
from onoma.io.table_input import read_table
from onoma.kb.building import build_tables
from onoma.kb.building.settings import BuildSettings
from onoma.kb.knowledge_base import KnowledgeBase
from onoma.kb.sources import find_sources
from onoma.linking.model import GIVEN_SPANS
from onoma.linking.training.augmentation import Augmenter, remove_concept_links
from onoma.linking.training.examples import TrainingSet
from onoma.linking.training.noise import add_typing_noise
from onoma.parallel import open_pool

SETTINGS = BuildSettings(
    keep_descriptions=False,
    max_entities=880_000,
    max_vectors=500_000,
    compression_level=19,
    credit="Computed from a sample of English Wikipedia, by its editors (CC BY-SA), and Wikidata (CC0).",
    url_prefix="https://en.wikipedia.org/wiki/",
)
HELD_OUT_ARTICLE_INTERVAL = 30  # Every 30th article is held out.
HELD_OUT_NEWS_DAYS = 120
FOLD_COUNT = 5

_BUILD_WORKERS = 2
_BUILD_MEMORY_BYTES = 4 << 30
_FAST_COMPRESSION_LEVEL = 3
# A title without its non-ASCII characters is restored only if enough of it remains to identify it.
_MIN_STRIPPED_TITLE_LENGTH = 4
_MAX_STRIPPED_CHARACTERS = 5
_MESSAGE_MARKUP = re.compile(r"([^{]*)(?:\{([^|}]+)\|?([^}]*)\})?")


@dataclass(frozen=True)
class CorpusWeights:
    """The example weight of each training corpus.

    Attributes:
        articles: Wikipedia articles.
        dense_articles: Articles in which every common noun is linked.
        news: Wikipedia's daily news summaries.
        conversations: The ConEL conversations. Their noisy copies have half this weight.
        tweets: The Tweeki tweets. Their noisy copies have half this weight.
        messages: The contents of messages.txt.
    """

    articles: float = 0.7
    dense_articles: float = 0.15
    news: float = 1
    conversations: float = 12
    tweets: float = 5
    messages: float = 10


_WEIGHTS = CorpusWeights()


def get_fold(document: Document) -> int:
    """Return the cross-validation fold of `document`, which depends only on its id."""
    return zlib.crc32(str(document.id).encode()) % FOLD_COUNT


def load_messages() -> list[Document]:
    """Return the model-written and model-labelled tickets, e-mails and chat messages of messages.txt.

    Each line is one message, with names marked as {mention|title} or {title}.
    """
    documents = []
    for line_index, line in enumerate(Path(__file__).with_name("messages.txt").read_text("utf-8").splitlines()):
        text, links = "", []
        for prefix, mention, title in _MESSAGE_MARKUP.findall(line.replace(r"\n", "\n")):
            text += prefix + mention
            if mention:
                links.append(Link(len(text) - len(mention), len(text), mention, title or mention))
        documents.append(Document(text, tuple(links), f"message-{line_index}"))
    return documents


@dataclass(frozen=True)
class Corpora:
    """The source corpora and the files that are derived from them.

    Attributes:
        data: The directory of the corpora.
        work: The directory of derived files. Existing ones are reused.
    """

    data: Path
    work: Path

    @property
    def table_paths(self) -> list[Path]:
        """The tables of entities, aliases, descriptions and popularity."""
        return [self.data / "enwiki-descriptions/entities.jsonl.zst", *sorted(self.data.glob("enwiki-extra/*.csv.zst"))]

    @cached_property
    def _title_by_stripped_title(self) -> dict[str, str]:
        """The article corpus lacks most non-ASCII characters, so this maps "Beyonc" to "Beyoncé"."""
        titles = {link.entity for document in self._read_news() for link in document.links}
        for table in map(read_table, self.table_paths):
            titles.update(table.get_texts("id" if table.has_columns("id") else "entity").to_pylist())
        originals = {" ".join(title.encode("ascii", "ignore").decode().split()): title for title in sorted(titles)}
        return {
            stripped: title
            for stripped, title in originals.items()
            if stripped not in titles
            and len(stripped) >= _MIN_STRIPPED_TITLE_LENGTH
            and len(title) - len(stripped) <= _MAX_STRIPPED_CHARACTERS
        }

    def _repair_titles(self, document: Document) -> Document:
        """Return `document` with the escaped and the missing non-ASCII characters of its entity ids restored."""

        def repair_title(title: str) -> str:
            title = re.sub(r"<U\+([0-9A-F]{4})>", lambda escape: chr(int(escape[1], 16)), title)
            return self._title_by_stripped_title.get(title, title)

        return document.with_links(link._replace(entity=repair_title(link.entity)) for link in document.links)

    def _read_news(self) -> list[Document]:
        return list(read_documents([self.data / "enwiki-extra/current-events.jsonl.zst"]))

    def _write_if_missing(self, file_name: str, load_documents: Callable[[], Iterable[Document]]) -> Path:
        """Return the path of `file_name` in the work directory, and write it atomically if it does not exist."""
        path = self.work / file_name
        if not path.exists():
            self.work.mkdir(parents=True, exist_ok=True)
            temporary_path = path.with_suffix(".part")
            temporary_path.write_bytes(b"".join(encode_json_line(document.to_json()) for document in load_documents()))
            temporary_path.replace(path)
        return path

    def prepare_articles(self, held_out: bool) -> Path:
        """Return the file of the held-out articles, or of the others."""

        def load_articles() -> Iterable[Document]:
            for index, article in enumerate(read_documents(sorted(self.data.glob("enwiki/part-*.jsonl.zst")))):
                if (index % HELD_OUT_ARTICLE_INTERVAL == 0) == held_out:
                    yield self._repair_titles(article)

        return self._write_if_missing(f"enwiki-{held_out:d}.jsonl", load_articles)

    def prepare_news(self, held_out: bool) -> Path:
        """Return the file of the held-out news days, which are the most recent, or of the others."""
        days = slice(-HELD_OUT_NEWS_DAYS, None) if held_out else slice(-HELD_OUT_NEWS_DAYS)
        return self._write_if_missing(f"current-events-{held_out:d}.jsonl", lambda: self._read_news()[days])

    def _build_kb(self, name: str, splits: tuple[bool, ...], settings: BuildSettings) -> KnowledgeBase:
        """Return the knowledge base `name`, built if missing from the `held_out` values in `splits` and the tables."""
        directory = self.work / name
        if not (directory / "manifest.json").exists():
            with open_pool(_BUILD_WORKERS) as pool:
                paths = [*map(self.prepare_articles, splits), *map(self.prepare_news, splits), *self.table_paths]
                sources = find_sources(paths)
                build_tables(sources, directory, settings, pool=pool, memory=_BUILD_MEMORY_BYTES, background=None)
        return KnowledgeBase(directory)

    def build_full_kb(self, name: str = "full", settings: BuildSettings = SETTINGS) -> KnowledgeBase:
        """Return the knowledge base of all documents, in the subdirectory `name` of the work directory."""
        return self._build_kb(name, (False, True), settings)

    @cached_property
    def training_kb(self) -> KnowledgeBase:
        """The knowledge base without the held-out documents, whose training labels must not leak into its priors."""
        return self._build_kb("training", (False,), replace(SETTINGS, compression_level=_FAST_COMPRESSION_LEVEL))

    def build_training_sets(self, include: Callable[[Document], bool] = lambda document: True) -> list[TrainingSet]:
        """Return the training sets of the bundled model, from the documents for which `include` is true."""
        kb, training_sets = self.training_kb, []
        both_tasks = ("all", GIVEN_SPANS)

        def read_included(path: Path) -> list[Document]:
            return list(filter(include, read_documents([path])))

        def augment_documents(documents: list[Document], **options: float) -> list[Document]:
            return list(Augmenter(kb, documents, **options).generate_documents())

        def add_training_set(
            documents: list[Document], tasks: tuple[str, ...], weight: float, *, is_sparse: bool
        ) -> None:
            training_sets.append(TrainingSet(documents, kb, tasks, weight, is_sparse))
            if tasks == both_tasks:
                training_sets.append(TrainingSet(list(map(remove_concept_links, documents)), kb, ("names",), weight))

        articles = list(map(self._repair_titles, read_included(self.data / "enwiki-valid/gold.jsonl")))
        news = read_included(self.prepare_news(held_out=True))
        for seed in range(2):
            add_training_set(augment_documents(articles, seed=seed), both_tasks, _WEIGHTS.articles, is_sparse=True)
            add_training_set(augment_documents(news, seed=seed), both_tasks, _WEIGHTS.news, is_sparse=True)
        dense_articles = augment_documents(articles[::2], seed=2, concept_fraction=1)
        add_training_set(dense_articles, ("all",), _WEIGHTS.dense_articles, is_sparse=False)
        # These articles contain only their linked sentences, so they train disambiguation but not mention detection.
        abridged_articles = augment_documents(read_included(self.prepare_articles(held_out=True)))
        add_training_set(abridged_articles, (GIVEN_SPANS,), _WEIGHTS.articles, is_sparse=True)

        for name, weight, is_sparse in (("conel", _WEIGHTS.conversations, False), ("tweeki", _WEIGHTS.tweets, True)):
            documents = read_included(self.data / name / "train.jsonl")
            marked_documents = list(map(Augmenter(kb, documents).mark_named_entities, documents))
            rng = random.Random(0)
            noisy_documents = [add_typing_noise(document, rng, clean_probability=0) for document in marked_documents]
            add_training_set(marked_documents, both_tasks, weight, is_sparse=is_sparse)
            add_training_set(noisy_documents, both_tasks, weight / 2, is_sparse=is_sparse)

        # These get no noise: in lower case, their "Settings" and "Opera" would be negative examples of common concepts.
        messages = list(filter(include, load_messages()))
        augmenter = Augmenter(kb, messages, concept_fraction=1)
        messages = [augmenter.add_concept_links(augmenter.mark_named_entities(message)) for message in messages]
        add_training_set(messages, both_tasks, _WEIGHTS.messages, is_sparse=False)
        return training_sets
