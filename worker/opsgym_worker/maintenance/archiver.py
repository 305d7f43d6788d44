"""Moves finished episodes from the outbox to SQL. An episode is deleted from Redis only once SQL has it."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from opsgym.errors import Unavailable
from opsgym_storage.batching import batches_by_size
from opsgym_storage.redis.episodes import LiveEpisodes
from opsgym_storage.redis.outbox import Entry, Outbox
from opsgym_storage.redis.records import Fields, is_outage
from opsgym_storage.sql import rows
from opsgym_storage.sql.archive import Archive
from opsgym_storage.sql.evaluations import Evaluations

logger = logging.getLogger(__name__)

_BATCH = 200
_RECLAIM_SECONDS = 3
_PAUSE_FOR_EACH, _LONGEST_PAUSE = 0.01, 0.25


class Archiver:
    def __init__(self, live: LiveEpisodes, outbox: Outbox, archive: Archive) -> None:
        self._live = live
        self._outbox = outbox
        self._archive = archive
        self._identity: str | None = None
        # The allocator keeps freed memory for each thread, so batches on many threads would each leave their peak.
        self._thread = ThreadPoolExecutor(1, "archiver")

    async def bind(self) -> None:
        """Raises `Conflict` if this Redis holds episodes for another database."""
        self._identity = self._identity or await asyncio.to_thread(self._archive.identity)
        await self._outbox.bind(self._identity)

    async def drain(self, reclaim_after: float = _RECLAIM_SECONDS) -> None:
        if await self._outbox.is_empty():
            return
        await self.bind()
        while entries := await self._outbox.take(_BATCH, reclaim_after):
            for batch in batches_by_size(entries, _BATCH):
                await self._store(batch)
            if len(entries) < _BATCH:
                # Each batch costs several syncs to disk, so a busy archiver lets the next one grow.
                await asyncio.sleep(min(_LONGEST_PAUSE, (len(entries) - 1) * _PAUSE_FOR_EACH))
                return

    async def _store(self, entries: list[Entry]) -> None:
        ids = [each.episode_id for each in entries]
        try:
            # A missing episode is one that an archiver stored and deleted just before it died.
            hashes = await self._live.hashes(ids)
            unfinished = await asyncio.get_running_loop().run_in_executor(self._thread, self._add_finished, hashes)
        except Exception as error:
            if is_outage(error):
                with suppress(Unavailable):
                    await self._outbox.report_fault(str(error))
                raise
            if len(entries) > 1:  # store them singly, so that one bad row does not fail the rest
                for entry in entries:
                    await self._store([entry])
            else:
                key = await self._outbox.set_aside(entries[0])
                logger.exception("Episode %s cannot be stored. It stays in Redis, in %s", entries[0].episode_id, key)
        else:
            await self._live.remove([each for each in ids if each not in unfinished])
            await self._outbox.release(entries)

    def _add_finished(self, hashes: dict[str, Fields]) -> set[str]:
        """Store the finished episodes, and return the ids of the others.

        A rollback of Redis may have undone an episode's end. It stays live, and gets a new entry when it ends.
        """
        found = {episode_id: rows.from_hash(fields) for episode_id, fields in hashes.items()}
        self._archive.add(filter(None, found.values()))
        return {episode_id for episode_id, row in found.items() if row is None}


_RETRY_SECONDS = 60


class DeadLetterRetrier:
    """Retries each minute the episodes that SQL refused, and keeps evaluations from waiting for them."""

    def __init__(self, outbox: Outbox, evaluations: Evaluations) -> None:
        self._outbox = outbox
        self._evaluations = evaluations
        self._recorded: set[str] = set()
        self._retry_at = time.monotonic()

    async def run(self) -> None:
        aside, is_due = await self._outbox.set_aside_ids(), time.monotonic() >= self._retry_at
        # SQL comes first, so that retries do not pile up in the outbox while it is down.
        if unrecorded := aside if is_due else aside - self._recorded:
            await asyncio.to_thread(self._evaluations.set_aside, unrecorded)
        self._recorded = aside
        if is_due:
            if aside:
                logger.warning("Trying again to store the episodes that are set aside: %d", len(aside))
                await self._outbox.retry(aside)
            self._retry_at = time.monotonic() + _RETRY_SECONDS
