"""/metrics: this process's Prometheus counters, and gauges for the whole deployment."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from opsgym.errors import Forbidden
from opsgym_gateway.auth import AnyKey
from opsgym_gateway.context import context_of
from opsgym_gateway.http.openapi import text_reply
from opsgym_gateway.routes import health
from opsgym_storage import backlog

router = APIRouter(tags=["operations"])

_MONITORING = "monitoring"


@dataclass
class _DeploymentCollector(Collector):
    """A gauge that could not be read is left out, since a zero would look like an empty queue."""

    found: dict[str, Any]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        up = GaugeMetricFamily("opsgym_dependency_up", "1 if it answers this gateway.", labels=["dependency"])
        for name, result in self.found.items():
            up.add_metric([name], not isinstance(result, Exception))
        yield up
        if isinstance(episodes := self.found["redis"], backlog.EpisodeBacklog):
            yield GaugeMetricFamily("opsgym_live_episodes", "Unfinished episodes.", episodes.live)
            yield GaugeMetricFamily("opsgym_outbox_episodes", "Finished and not yet stored.", episodes.in_outbox)
            yield GaugeMetricFamily("opsgym_outbox_age_seconds", "The age of the oldest one.", episodes.outbox_age)
            yield GaugeMetricFamily("opsgym_set_aside_episodes", "Refused by the database.", episodes.set_aside)
            if memory := episodes.memory:
                yield GaugeMetricFamily("opsgym_redis_used_bytes", "Redis's memory.", memory["used_memory"])
                yield GaugeMetricFamily("opsgym_redis_max_bytes", "Its maxmemory, or 0.", memory["maxmemory"])
        if isinstance(trials := self.found["database"], backlog.TrialBacklog):
            yield GaugeMetricFamily("opsgym_waiting_trials", "Trials that no worker has.", trials.waiting)
            yield GaugeMetricFamily("opsgym_running_trials", "Trials that a worker has.", trials.running)


@router.get("/metrics", response_class=Response, responses=text_reply("text/plain"))
async def get_metrics(request: Request, caller: AnyKey) -> Response:
    """Prometheus metrics. They cover all projects, so once keys exist they need a key of the project `monitoring`."""
    if caller.project != _MONITORING and context_of(request).authenticator.has_keys():
        detail = f"The metrics total all projects. Use a key from `opsgym keys create --project {_MONITORING}`."
        raise Forbidden("monitoring_only", detail)
    found = await health.probe_dependencies(context_of(request), backlog.trials_in, backlog.episodes_in)
    counted = generate_latest()
    return Response(counted + generate_latest(_DeploymentCollector(found)), media_type=CONTENT_TYPE_PLAIN_0_0_4)
