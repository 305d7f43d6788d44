import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from opsgym.errors import Unavailable
from opsgym_worker.trials.gateway_client import Readiness


class HeldBack(Exception):
    pass


def lease():
    def wait(seconds):
        raise HeldBack

    return SimpleNamespace(renewed_at=time.monotonic(), wait=wait)


def test_an_old_answer_lets_no_request_through_while_a_new_one_is_awaited():
    asked, answer = threading.Event(), threading.Event()

    def refuse_slowly():
        asked.set()
        answer.wait(30)
        raise Unavailable("not_ready", "The disk is full.")

    gateway = SimpleNamespace(require_ready=lambda: None)
    readiness = Readiness(gateway)
    readiness.wait(lease())
    gateway.require_ready = refuse_slowly
    time.sleep(0.6)  # longer than an answer is trusted

    with ThreadPoolExecutor(1) as threads:
        first = threads.submit(readiness.wait, lease())
        asked.wait(30)
        threading.Timer(0.1, answer.set).start()
        with pytest.raises(HeldBack):
            readiness.wait(lease())
        assert isinstance(first.exception(), HeldBack)
