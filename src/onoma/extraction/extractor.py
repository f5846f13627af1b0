"""`Extractor`: finds the names of a dictionary in texts."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from onoma import defaults
from onoma.documents import Document, DocumentLike, batch_documents
from onoma.errors import InputError, require_choice, require_fraction
from onoma.extraction import heuristics, scoring
from onoma.extraction.dictionary import Dictionary
from onoma.extraction.dictionary_loading import DictionarySource, open_dictionary
from onoma.extraction.methods.exact import find_exact_hits
from onoma.extraction.methods.rescoring import Rescorer
from onoma.extraction.methods.two_level import CoreIndex, find_two_level_hits
from onoma.extraction.model import ExtractModel
from onoma.extraction.preprocessing import TextBatch
from onoma.extraction.results import Hits, create_links, resolve_input_spans, select_hits
from onoma.extraction.scoring import ScoredCandidates
from onoma.io.streams import Location
from onoma.kb.english_statistics import load_english_statistics
from onoma.text.language_statistics import list_languages
from onoma.text.ngrams import read_ngrams
from onoma.text.pretrained import load_vectors
from onoma.text.tokenizer import Tokens, tokenize

METHODS = ("default", "exact", "2ed", "2ed-rescored")
_MIN_SIMILARITY = 0.5  # With a lower `delta` or `tau`, nearly everything matches and the search is very slow.
_TRAINED_LENGTH_BONUS = 0.2  # Replaces heuristics.LENGTH_BONUS when a model scores the candidates.


@dataclass(frozen=True)
class _Options:
    """The validated parameters of an Extractor."""

    method: str
    threshold: float
    overlaps: bool
    language: str | None
    delta: float
    tau: float
    base: float
    ngrams: Location | None
    vectors: Location
    encoding: str | None


class Extractor:
    """Finds the names of a dictionary in texts. Create one and reuse it; it is thread-safe.

    Args:
        dictionary: A table with `id` and `name`, or its path; a knowledge base or its directory; a list of names or
            of (id, name) pairs; or a dict from id to one or more names.
        method: 'default', 'exact', '2ed' or '2ed-rescored'.
        threshold: The minimum score of a link, from 0 to 1. The default is 0.4, or `delta` for the 2ED methods.
        overlaps: Also return matches that overlap or lie within other matches.
        model: A model from `train_extract`, or its directory. It requires the default method.
        language: The language code of the texts, such as 'de'. The default is to detect it per text.
        delta: For 2ED, the minimum similarity of a whole name, from 0.5 to 1.
        tau: For 2ED, the minimum similarity of a word, from 0.5 to 1.
        base: For rescoring, the base of the distance curve, above 1. A larger value is more tolerant.
        ngrams: For rescoring, a file of n-gram counts or an ARPA file. The default is the bundled English counts.
        vectors: For rescoring, a word2vec or GloVe file, or a model2vec directory or hub name.
        encoding: The encoding of input files. The default is to detect it.

    Raises:
        InputError: The dictionary or a parameter is invalid.
        StoreError: The knowledge base or model cannot be loaded.

    Examples:
        >>> extractor = onoma.Extractor({"f1": "Code of Honour", "f2": ["Spider-Man", "Spidey"]})
        >>> [(link.mention, link.entity) for link in extractor.extract("code of honor beats spiderman").links]
        [('code of honor', 'f1'), ('spiderman', 'f2')]
    """

    def __init__(
        self,
        dictionary: DictionarySource,
        *,
        method: str = defaults.METHOD,
        threshold: float | None = None,
        overlaps: bool = False,
        model: ExtractModel | Location | None = None,
        language: str | None = None,
        delta: float = defaults.EXTRACT_DELTA,
        tau: float = defaults.EXTRACT_TAU,
        base: float = defaults.EXTRACT_BASE,
        ngrams: Location | None = None,
        vectors: Location = defaults.VECTORS,
        encoding: str | None = None,
    ) -> None:
        require_choice("method", method, METHODS)
        require_fraction("threshold", threshold)
        require_fraction("delta", delta, _MIN_SIMILARITY)
        require_fraction("tau", tau, _MIN_SIMILARITY)
        if not base > 1:
            raise InputError(f"`base` is {base}. It must be greater than 1.")
        if model is not None and method != "default":
            raise InputError(f"`model` requires `method='default'`, not {method!r}. Omit `model` or `method`.")
        if language is not None:
            require_choice("language", language, list_languages())
        if threshold is None:
            threshold = delta if method.startswith("2ed") else defaults.EXTRACT_THRESHOLD
        self.options = _Options(method, threshold, overlaps, language, delta, tau, base, ngrams, vectors, encoding)
        self.model = model if isinstance(model, ExtractModel | None) else ExtractModel.load(model)
        learned_names = self.model.learned_names if self.model else ()
        self.dictionary: Dictionary = open_dictionary(dictionary, encoding, learned_names)

    def __repr__(self) -> str:
        """Return the name count and the method."""
        return f"Extractor(<{self.dictionary.name_count:,} names>, method={self.options.method!r})"

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, which omits the cached properties."""
        return {"options": self.options, "model": self.model, "dictionary": self.dictionary}

    def with_options(self, threshold: float | None, overlaps: bool) -> "Extractor":
        """Create an extractor with other options that shares this one's dictionary.

        Args:
            threshold: The minimum score of a link. None keeps the current value.
            overlaps: Also return matches that overlap or lie within other matches.

        Returns:
            The new extractor.

        Raises:
            InputError: `threshold` is not between 0 and 1.
        """
        require_fraction("threshold", threshold)
        if threshold is None:
            threshold = self.options.threshold
        extractor = copy(self)
        extractor.options = replace(self.options, threshold=threshold, overlaps=overlaps)
        return extractor

    def extract(self, text: DocumentLike, *, spans: bool = False) -> Document:
        """Find the names in one document.

        Args:
            text: A string, dict or Document.
            spans: Take the mentions from the document's `links` instead of detecting them.

        Returns:
            The document with its links.

        Raises:
            InputError: The document is invalid.
        """
        return self._extract_batch([Document.coerce(text)], spans)[0]

    def extract_many(self, texts: Iterable[DocumentLike], *, spans: bool = False) -> Iterator[Document]:
        """Find the names in many documents, lazily. Batching makes this much faster than calling `extract` on each.

        Args:
            texts: Strings, dicts or Documents.
            spans: Take the mentions from each document's `links` instead of detecting them.

        Yields:
            Each document with its links, in input order.

        Raises:
            InputError: A document is invalid.
        """
        for batch in batch_documents(map(Document.coerce, texts)):
            yield from self._extract_batch(batch, spans)

    def score_candidates(self, texts: Sequence[str], *, spans: bool = False) -> tuple[ScoredCandidates, Hits]:
        """Run the default method up to its scores. This is a low-level method, used for active learning.

        Args:
            texts: One batch of texts.
            spans: Score only the choice of name, for spans that are known to be mentions.

        Returns:
            The candidates with their features, and one hit per candidate.
        """
        batch = TextBatch.from_texts(texts, self.options.language)
        scored = scoring.score_candidates(batch, self.dictionary, spans=spans)
        if self.model is None:
            hits = scored.to_hits(scored.log_odds, heuristics.LENGTH_BONUS)
        elif spans:  # The trees predict whether a span is a mention, which is already known.
            hits = scored.to_hits(self.model.label_statistics.compute_features(scored, self.dictionary)[1], 0)
        else:
            hits = scored.to_hits(self.model.predict_log_odds(scored, self.dictionary), _TRAINED_LENGTH_BONUS)
        return scored, hits.round_scores()

    def find_hits(self, texts: Sequence[str], *, spans: bool = False) -> tuple[Tokens, Hits]:
        """Run the method without applying `threshold` or resolving overlaps. This is a low-level method.

        Args:
            texts: One batch of texts.
            spans: Score only the choice of name, for spans that are known to be mentions.

        Returns:
            The tokens of the batch, and the hits as ranges of those tokens.
        """
        options = self.options
        if options.method == "default":
            scored, hits = self.score_candidates(texts, spans=spans)
            return scored.batch.tokens, hits
        tokens = tokenize(texts)
        if options.method == "exact":
            return tokens, find_exact_hits(tokens, self.dictionary)
        hits = find_two_level_hits(tokens, self.dictionary, self._core_index, options.delta, options.tau)
        if options.method == "2ed-rescored":
            hits = self._rescorer.rescore(tokens, self.dictionary, hits)
        return tokens, hits.round_scores()

    def _extract_batch(self, documents: Sequence[Document], spans: bool) -> list[Document]:
        texts, options = [document.text for document in documents], self.options
        tokens, hits = self.find_hits(texts, spans=spans)
        if spans:
            links = resolve_input_spans(
                documents, tokens, self.dictionary, hits, options.threshold, allow_partial=options.method == "default"
            )
        else:
            selection = select_hits(hits, self.dictionary, options.threshold, options.overlaps)
            links = create_links(texts, tokens, self.dictionary, selection)
        return list(map(Document.with_links, documents, links))

    @cached_property
    def _core_index(self) -> CoreIndex:
        return CoreIndex.from_dictionary(self.dictionary, self.options.delta)

    @cached_property
    def _rescorer(self) -> Rescorer:
        path = self.options.ngrams
        ngrams = load_english_statistics().ngrams if path is None else read_ngrams(path, self.options.encoding)
        return Rescorer(ngrams, load_vectors(str(self.options.vectors)), self.options.base)
