"""Schedules requests so that short ones have low latency and long ones do not block the event loop."""

import asyncio
from collections.abc import Callable, Iterable
from typing import TypeVar

from anyio import CapacityLimiter, to_thread

from onoma.documents import Document

Result = TypeVar("Result")
BatchFunction = Callable[..., Iterable[Document]]

CHARACTERS_PER_ITEM = 10  # The cost of one link or one document, expressed in characters of text.
_MAX_INLINE_CHARACTERS = 2000  # A request up to this size runs on the event loop.
_MAX_CONCURRENT_CHARACTERS = 250_000  # Larger requests run one at a time, which bounds memory.
_THREAD_COUNT = 4


class RequestScheduler:
    """Batches short requests on the event loop, and runs the others in threads."""

    def __init__(self) -> None:
        self._pending: dict[tuple[BatchFunction, bool], list[tuple[Document, asyncio.Future[Document]]]] = {}
        self._default_limiter, self._large_limiter = CapacityLimiter(_THREAD_COUNT), CapacityLimiter(1)

    async def run_in_thread(self, characters: int, function: Callable[[], Result]) -> Result:
        """Run `function`, which processes a request of `characters`, in a worker thread."""
        limiter = self._large_limiter if characters > _MAX_CONCURRENT_CHARACTERS else self._default_limiter
        return await to_thread.run_sync(function, limiter=limiter)

    async def process_document(
        self, process_batch: BatchFunction, document: Document, spans: bool, render: Callable[[Document], Result]
    ) -> Result:
        """Process and render one document. Concurrent short ones form a batch, which costs little more than one."""
        size = len(document.text) + CHARACTERS_PER_ITEM * len(document.links)
        if size > _MAX_INLINE_CHARACTERS:
            return await self.run_in_thread(size, lambda: render(*process_batch([document], spans=spans)))
        loop = asyncio.get_running_loop()
        if not self._pending:
            loop.call_soon(self._process_pending)
        future = loop.create_future()
        self._pending.setdefault((process_batch, spans), []).append((document, future))
        return render(await future)

    def _process_pending(self) -> None:
        pending, self._pending = self._pending, {}
        for (process_batch, spans), requests in pending.items():
            try:
                results = list(process_batch([document for document, _ in requests], spans=spans))
                for (_, future), result in zip(requests, results, strict=True):
                    if not future.cancelled():
                        future.set_result(result)
            except Exception as error:  # Every future must be resolved, or its request would hang.
                for _, future in requests:
                    if not future.done():
                        future.set_exception(error)
