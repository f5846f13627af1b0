"""The state of one server process: its linkers and extractors, reloaded when the knowledge base changes."""

import asyncio
from dataclasses import dataclass
from functools import lru_cache
from threading import Lock

from onoma import defaults
from onoma.errors import OnomaError
from onoma.extraction.extractor import Extractor
from onoma.kb.knowledge_base import KnowledgeBase
from onoma.linking.linker import Linker
from onoma.progress import log_message
from onoma.server.scheduler import RequestScheduler

_POLL_INTERVAL_SECONDS = 0.5
_MAX_CACHED_VARIANTS = 32  # Of linkers or extractors that differ only in their options.
_WARM_UP_TEXT = "Apple opened a store in New Yrok (NY)."


@dataclass(frozen=True)
class ServiceSettings:
    """The options of `onoma serve`."""

    kb: str | None = None
    model: str | None = None
    dictionary: str | None = None
    extract_model: str | None = None
    host: str = defaults.HOST
    allowed_origins: tuple[str, ...] = ()


class Snapshot:
    """The linkers and extractors for one version of the knowledge base."""

    def __init__(self, settings: ServiceSettings) -> None:
        linker = Linker(settings.kb, model=settings.model)
        self.settings, self.kb, self._model = settings, linker.kb, linker.model
        self.get_linker = lru_cache(_MAX_CACHED_VARIANTS)(self._create_linker)
        self.get_extractor = lru_cache(_MAX_CACHED_VARIANTS)(self._create_extractor)
        self._default_extractor: Extractor | None = None
        self._extractor_lock = Lock()
        linker.link(_WARM_UP_TEXT)
        if settings.dictionary or settings.extract_model:
            self.load_extractor()

    @property
    def is_extractor_loaded(self) -> bool:
        return self._default_extractor is not None

    def load_extractor(self) -> Extractor:
        """Return the extractor with default options. The first call is slow, as it compiles the dictionary."""
        with self._extractor_lock:
            if self._default_extractor is None:
                extractor = Extractor(self.settings.dictionary or self.kb, model=self.settings.extract_model)
                extractor.extract(_WARM_UP_TEXT)
                self._default_extractor = extractor
            return self._default_extractor

    def _create_linker(self, kind: str, threshold: float | None) -> Linker:
        return Linker(self.kb, kind=kind, threshold=threshold, model=self._model)

    def _create_extractor(self, threshold: float | None, overlaps: bool) -> Extractor:
        return self.load_extractor().with_options(threshold, overlaps)


class Service:
    """One worker's state. A request reads `snapshot` once, so it sees a single version of the knowledge base."""

    def __init__(self, settings: ServiceSettings) -> None:
        self.snapshot, self.scheduler = Snapshot(settings), RequestScheduler()
        self.reload_error: str | None = None

    async def watch_knowledge_base(self) -> None:
        """Poll the knowledge base, and replace the snapshot when it has changed. This runs until cancelled."""
        while True:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            await asyncio.to_thread(self._reload_if_changed)

    def _reload_if_changed(self) -> None:
        try:
            if KnowledgeBase(self.snapshot.settings.kb).version != self.snapshot.kb.version:
                self.snapshot = Snapshot(self.snapshot.settings)
            self.reload_error = None
        except OnomaError as error:
            if self.reload_error != str(error):
                log_message(f"Still serving the previous version of the knowledge base. {error}")
            self.reload_error = str(error)
