"""Holds back model requests while their replies could not be stored."""

import logging
import math
import threading
import time

from opsgym.errors import OpsgymError
from opsgym_worker.gateway import Gateway
from opsgym_worker.leases import Lease

logger = logging.getLogger(__name__)

_FRESH_SECONDS = 0.5  # the gateway is asked again after this long
_STALE_SECONDS = 3  # until then, its last answer stands for the other threads while one is asking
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
            lease.wait(_FRESH_SECONDS / 2)

    def _ask(self) -> bool:
        if self._asking.locked() and time.monotonic() - self._asked_at < _STALE_SECONDS:
            return self._is_ready
        with self._asking:
            if time.monotonic() - self._asked_at >= _FRESH_SECONDS:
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
