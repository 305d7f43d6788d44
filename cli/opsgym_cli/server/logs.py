"""Writes a server's log to standard error, as text or as one JSON object per line."""

import json
import logging
import sys
from datetime import UTC, datetime

from opsgym_services.request_id import REQUEST_ID

_OUR_LOGGERS = ("opsgym", "opsgym_services", "opsgym_storage", "opsgym_gateway", "opsgym_worker", "opsgym_cli")

_notices = logging.getLogger("opsgym.start")


class _JsonFormatter(logging.Formatter):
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


class _TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        if record.name == _notices.name:
            return record.message
        # The message may hold a request's path or a model's reply, so line breaks and escape codes are escaped.
        message = "".join(each if each.isprintable() else repr(each)[1:-1] for each in record.message)
        request = f" [{request_id}]" if (request_id := REQUEST_ID.get()) else ""
        return f"{self.formatTime(record)} {record.levelname} {record.name}{request}: {message}"


def configure(role: str, log_format: str, level: str) -> None:
    """`level` applies to opsgym's own loggers. Libraries log only their warnings and errors."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonFormatter(role) if log_format == "json" else _TextFormatter())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _OUR_LOGGERS:
        logging.getLogger(name).setLevel(level.upper())
    _notices.setLevel(logging.INFO)


def announce(text: str) -> None:
    """Logs a start-up message, whatever the log level."""
    _notices.info(text)
