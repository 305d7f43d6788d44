"""Records spans with OpenTelemetry's SDK, and sends them over OTLP."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Literal

from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from opsgym_services.tool import ToolCall, ToolError, ToolResult

_W3C = TraceContextTextMapPropagator()
_TRIAL = ContextVar("trial", default="")


def _trial_trace_id() -> int | None:
    """A trial's trace id comes from its episode's id, so a trial that another worker continues stays in its trace."""
    # Samplers need all of an id's bits to be uniform, and some of a UUID's are fixed.
    return int.from_bytes(hashlib.sha256(trial.encode()).digest()[:16]) if (trial := _TRIAL.get()) else None


class Tracer:
    def __init__(self, service_name: str) -> None:
        # The SDK is an extra, and a service imports this module in any case, as it searches the package for tools.
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

        class TrialIds(RandomIdGenerator):
            def generate_trace_id(self) -> int:
                return _trial_trace_id() or super().generate_trace_id()

        ours = Resource.create({"service.name": service_name, "service.version": version("opsgym")})
        resource = ours.merge(OTELResourceDetector().detect())  # so OTEL_SERVICE_NAME overrides our name
        self._provider = TracerProvider(resource=resource, id_generator=TrialIds(), shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("opsgym")

    def flush(self) -> None:
        self._provider.force_flush()

    def context(self) -> dict[str, str]:
        _W3C.inject(carrier := dict[str, str]())
        return carrier

    @contextmanager
    def span(
        self,
        name: str,
        attributes: Mapping[str, Any],
        kind: Literal["INTERNAL", "CLIENT", "SERVER"] = "INTERNAL",
        parent: Mapping[str, Any] | None = None,
    ) -> Iterator[Span]:
        """`parent` holds another process's `context()`. Without it, the parent is the current span.

        An exception leaves only its code or type, since its text may quote a prompt or a key.
        """
        context = None if parent is None else _W3C.extract(parent, Context())
        with self._tracer.start_as_current_span(
            name, context, SpanKind[kind], known(attributes), record_exception=False, set_status_on_exception=False
        ) as span:
            try:
                yield span
            except Exception as error:
                mark_failed(span, getattr(error, "code", type(error).__name__))
                raise

    @contextmanager
    def trial(self, episode_id: str, agent: str, facts: Mapping[str, Any]) -> Iterator[Span]:
        """The root span of one attempt at a trial."""
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent}
        attributes["gen_ai.conversation.id"] = episode_id
        attributes |= {f"opsgym.{name}": value for name, value in facts.items()}
        token = _TRIAL.set(episode_id)
        try:
            with self.span(f"invoke_agent {agent}", attributes, parent={}) as span:
                yield span
        finally:
            _TRIAL.reset(token)

    def traced(self, call: ToolCall, traceparent: str | None) -> ToolCall:
        """The call, which now records a span if it belongs to a trace."""
        return _TracedCall(call.tool, call.input, self, {"traceparent": traceparent}) if traceparent else call


@dataclass(slots=True)
class _TracedCall(ToolCall):
    tracer: Tracer
    parent: Mapping[str, Any]

    def run(self) -> ToolResult:
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": self.tool.name}
        attributes["opsgym.service"] = self.tool.service
        with self.tracer.span(f"execute_tool {self.tool.name}", attributes, parent=self.parent) as span:
            result = ToolCall.run(self)
            span.set_attribute("opsgym.refused", isinstance(result, ToolError))
            return result


def known(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def mark_failed(span: Span, error_type: object) -> None:
    span.set_attribute("error.type", str(error_type))
    span.set_status(StatusCode.ERROR)
