"""A server's log, on standard error, as text or as one JSON object a line."""

import json
import logging
import sys
from datetime import UTC, datetime

from opsgym_services.request_id import REQUEST_ID

_OURS = ("opsgym", "opsgym_services", "opsgym_storage", "opsgym_gateway", "opsgym_worker", "opsgym_cli")

_notices = logging.getLogger("opsgym.start")


class _Json(logging.Formatter):
    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "role": self._role,
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "facts", {}),
        }
        if request_id := REQUEST_ID.get():
            line["request_id"] = request_id
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        if record.name == _notices.name:
            return record.message
        # A path or a model's words may be in the message, and must not start a line or steer a terminal.
        message = "".join(each if each.isprintable() else repr(each)[1:-1] for each in record.message)
        request = f" [{request_id}]" if (request_id := REQUEST_ID.get()) else ""
        return f"{self.formatTime(record)} {record.levelname} {record.name}{request}: {message}"


def configure(role: str, form: str, level: str) -> None:
    """`level` is that of opsgym's own loggers. Libraries log only their warnings and errors."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Json(role) if form == "json" else _Text())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _OURS:
        logging.getLogger(name).setLevel(level.upper())
    _notices.setLevel(logging.INFO)


def announce(text: str) -> None:
    """Say this at any level."""
    _notices.info(text)
