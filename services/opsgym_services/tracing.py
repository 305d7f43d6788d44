"""OpenTelemetry traces. Unless the standard variables ask for them, nothing is recorded and the SDK is not imported.

The provider is not made the global one, because other libraries' spans can hold URLs, headers and prompts.
"""

import logging
import os
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opsgym_services.tracer import Tracer

logger = logging.getLogger(__name__)

_FLUSH_SECONDS = 5  # a collector that is down must not hold up an exit for longer

tracer: "Tracer | None" = None
"""None while tracing is off."""


def _variable(*names: str) -> str:
    return next((value for name in names if (value := os.environ.get(f"OTEL_{name}", "").strip().lower())), "")


def start(role: str) -> None:
    global tracer
    exporters = {each.strip() for each in _variable("TRACES_EXPORTER").split(",")} - {""}
    is_asked = exporters or _variable("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT")
    if tracer or not is_asked or exporters == {"none"} or _variable("SDK_DISABLED") == "true":
        return
    protocol = _variable("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL")
    if (exporters and "otlp" not in exporters) or protocol not in ("", "http/protobuf"):
        logger.warning("No traces are sent: opsgym has only the exporter otlp, with the protocol http/protobuf.")
        return
    from opsgym_services.tracer import Tracer

    try:
        tracer = Tracer(f"opsgym-{role}")
    except ImportError:
        logger.warning("No traces are sent: install opsgym with its extra, as in pip install '.[otel]'.")


def flush() -> None:
    if tracer:
        (sender := threading.Thread(target=tracer.flush, daemon=True)).start()
        sender.join(_FLUSH_SECONDS)


def context() -> dict[str, str]:
    """The current span as the headers of W3C trace context. It is empty outside a trace."""
    return tracer.context() if tracer else {}
