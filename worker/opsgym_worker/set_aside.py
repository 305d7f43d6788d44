"""Looks after the episodes that SQL has refused: no evaluation waits for one, and each is tried again."""

import asyncio
import logging
import time

from opsgym_storage.redis.outbox import Outbox
from opsgym_storage.sql.evaluations import Evaluations

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 60


class SetAside:
    def __init__(self, outbox: Outbox, evaluations: Evaluations) -> None:
        self._outbox = outbox
        self._evaluations = evaluations
        self._noted: set[str] = set()
        self._retry_at = time.monotonic()

    async def tend(self) -> None:
        aside, is_due = await self._outbox.aside(), time.monotonic() >= self._retry_at
        # SQL comes first, so that retries do not pile up in the outbox while it is down.
        if unnoted := aside if is_due else aside - self._noted:
            await asyncio.to_thread(self._evaluations.set_aside, unnoted)
        self._noted = aside
        if is_due:
            if aside:
                logger.warning("Trying again to store the episodes that are set aside: %d", len(aside))
                await self._outbox.retry(aside)
            self._retry_at = time.monotonic() + _RETRY_SECONDS
