"""The current request's id. It is passed from a worker through the gateway to a service, and is in each log line."""

from contextvars import ContextVar

REQUEST_ID = ContextVar("request_id", default="")
