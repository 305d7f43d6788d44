"""Celery, which only wakes workers. SQL records which trials exist and which worker holds each.

A message names no trial, so one that is lost, late or delivered twice changes nothing. With no broker URL, as
beside a Redis Cluster, which Celery cannot use, each worker has a queue in its own memory and wakes itself.
"""

import threading
from collections.abc import Callable
from typing import Any

from celery import Celery
from kombu.exceptions import ChannelError

from opsgym.settings import Settings

_QUEUE = "opsgym.trials"
_TASK = "opsgym.run_trials"
_MOST_MESSAGES = 16
# With ack emulation, each acknowledgement is a write to Redis, and one that fails keeps its prefetch slot. Once every
# slot is lost that way, the worker never reads another message. A lost message does no harm, so the emulation is off.
_REDIS_OPTIONS = {"socket_timeout": 5, "socket_connect_timeout": 5, "ack_emulation": False}
_MEMORY_OPTIONS = {"polling_interval": 0.05}  # at the default interval, each task waits about a second


def _verified(url: str) -> str:
    """Adds certificate checks to a TLS URL, since Celery accepts any certificate by default."""
    if url.startswith("rediss:") and "ssl_cert_reqs=" not in url:
        return f"{url}{'&' if '?' in url else '?'}ssl_cert_reqs=required"
    return url


class Broker:
    def __init__(self, settings: Settings, wake: Callable[[], object]) -> None:
        """`wake` is called on Celery's thread for each message, and must return at once."""
        self._app = Celery("opsgym", broker=_verified(settings.broker_url or "memory://localhost"))
        self._app.conf.update(
            task_default_queue=_QUEUE,
            task_ignore_result=True,
            worker_pool="solo",
            worker_prefetch_multiplier=1,
            worker_enable_remote_control=False,
            worker_hijack_root_logger=False,
            worker_redirect_stdouts=False,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            broker_channel_error_retry=True,  # or a full Redis would stop the archiver that frees its memory
            broker_transport_options=_REDIS_OPTIONS if settings.broker_url else _MEMORY_OPTIONS,
        )
        self._app.set_default()  # or Celery's thread would look for the task in another app

        @self._app.task(name=_TASK, shared=False)
        def run_trials() -> None:
            wake()

    def top_up(self, waiting: int) -> None:
        """Keep one message in the broker for each waiting trial, up to 16."""
        with self._app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
            channel: Any = connection.default_channel
            try:
                depth = channel.queue_declare(_QUEUE, passive=True).message_count
            except ChannelError:  # Redis keeps no key for an empty queue
                depth = 0
            for _ in range(min(waiting, _MOST_MESSAGES) - depth):
                self._app.send_task(_TASK, connection=connection, retry=False)

    def consume(self) -> threading.Thread:
        """Run a Celery worker on a thread until this process exits."""
        worker = self._app.WorkController(without_mingle=True, without_gossip=True, without_heartbeat=True)
        thread = threading.Thread(target=worker.start, name="celery", daemon=True)
        thread.start()
        return thread
