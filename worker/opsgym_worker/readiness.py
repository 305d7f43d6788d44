"""Holds back model requests while their replies could not be stored."""

import logging
import math
import threading
import time

from opsgym.errors import OpsgymError
from opsgym_worker.gateway import Gateway
from opsgym_worker.leases import Lease

logger = logging.getLogger(__name__)

_REFRESH_SECONDS = 0.25  # after this long, one thread asks the gateway again while the others go on
_FRESH_SECONDS = 0.5  # an older answer is never used, so every thread waits for the new one
_UNRENEWED_SECONDS = 3  # leases are renewed every second, so by now the database has refused this worker's writes


class Readiness:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._is_ready = True
        self._asked_at = -math.inf
        self._asking = threading.Lock()

    def wait(self, lease: Lease) -> None:
        """Return once this worker can write to the database, and the gateway can keep steps and episodes."""
        while not self._ask() or time.monotonic() - lease.renewed_at > _UNRENEWED_SECONDS:
            lease.wait(_REFRESH_SECONDS)

    def _ask(self) -> bool:
        if self._asking.locked() and time.monotonic() - self._asked_at < _FRESH_SECONDS:
            return self._is_ready
        with self._asking:
            if time.monotonic() - self._asked_at >= _REFRESH_SECONDS:
                try:
                    self._gateway.require_ready()
                except OpsgymError as fault:
                    if self._is_ready:
                        logger.warning("Model requests wait until their replies can be stored: %s", fault)
                    self._is_ready = False
                else:
                    if not self._is_ready:
                        logger.warning("Model requests go on")
                    self._is_ready = True
                self._asked_at = time.monotonic()
            return self._is_ready
