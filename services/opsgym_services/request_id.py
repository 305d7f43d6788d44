"""The id of the request in hand, which each log line bears, from a worker through the gateway to a service."""

from contextvars import ContextVar

REQUEST_ID = ContextVar("request_id", default="")
