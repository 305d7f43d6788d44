"""The stores and services that routes use, built once for each gateway."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from starlette.requests import HTTPConnection

from opsgym.settings import Settings
from opsgym.types import Json
from opsgym_gateway.auth import Authenticator
from opsgym_gateway.episodes.cache import EpisodeCache
from opsgym_gateway.episodes.compute_pool import ComputePool
from opsgym_gateway.episodes.heartbeat import Heartbeat
from opsgym_gateway.episodes.reader import EpisodeReader, RollbackDetector
from opsgym_gateway.episodes.service import EpisodeService
from opsgym_gateway.episodes.stepper import Stepper
from opsgym_gateway.episodes.tool_client import ToolRouter
from opsgym_gateway.openenv.audits import AuditCache
from opsgym_storage.analytics.reports import Reports
from opsgym_storage.redis.connection import Connection, location
from opsgym_storage.redis.episodes import LiveEpisodes
from opsgym_storage.redis.key_cache import ApiKeyCache
from opsgym_storage.redis.rate_limits import EndpointLimits
from opsgym_storage.redis.sessions import Sessions
from opsgym_storage.sql.archive import Archive
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.datasets import Datasets
from opsgym_storage.sql.episodes import History
from opsgym_storage.sql.evaluations import Evaluations
from opsgym_storage.sql.keys import Keys


@dataclass(frozen=True)
class GatewayOptions:
    """The options that a command gives its gateway, in addition to the settings."""

    root_env: str | None = None
    configs: Mapping[str, Json] = field(default_factory=dict)  # defaults by environment; a request can override them
    operator_key: str | None = None


@dataclass(frozen=True)
class Context:
    settings: Settings
    configs: Mapping[str, Json]
    redis: Connection
    database: Database
    authenticator: Authenticator
    tools: ToolRouter
    audits: AuditCache
    history: History
    datasets: Datasets
    evaluations: Evaluations
    reports: Reports
    endpoint_limits: EndpointLimits
    sessions: Sessions
    reader: EpisodeReader
    episodes: EpisodeService
    compute: ComputePool


@asynccontextmanager
async def open_context(
    settings: Settings, database: Database, owner: str, options: GatewayOptions
) -> AsyncIterator[Context]:
    redis, tools, history = Connection(location(settings, database)), ToolRouter(settings), History(database)
    live, compute = LiveEpisodes(redis), ComputePool(settings.grader_processes)
    keys = ApiKeyCache(Keys(database), redis, confirms=not options.operator_key)
    reader = EpisodeReader(live, history, RollbackDetector(live, Archive(database)))
    audits, datasets = AuditCache(options.configs), Datasets(database)
    cache = EpisodeCache()
    stepper = Stepper(live, cache, reader, tools, compute, settings)
    await keys.refresh()
    tasks = [asyncio.create_task(keys.keep_fresh())]
    if not options.operator_key:  # agents cannot reach a command's private gateway, so it counts no idle time
        heartbeat = Heartbeat(live, tools, settings.idle_seconds)
        if settings.redis_url is None:  # in local mode, every restart has disconnected the clients
            await heartbeat.beat(after_outage=True)
        tasks.append(asyncio.create_task(heartbeat.keep_beating()))
    try:
        yield Context(
            settings=settings,
            configs=options.configs,
            redis=redis,
            database=database,
            authenticator=Authenticator(settings, keys, options.operator_key),
            tools=tools,
            audits=audits,
            history=history,
            datasets=datasets,
            evaluations=Evaluations(database, owner),
            reports=Reports(database),
            endpoint_limits=EndpointLimits(redis),
            sessions=Sessions(redis, settings.idle_seconds),
            reader=reader,
            compute=compute,
            episodes=EpisodeService(live, cache, reader, stepper, compute, settings, options.configs, datasets),
        )
    finally:
        for task in tasks:
            task.cancel()
        compute.close()
        audits.close()
        tools.close()
        await redis.close()


def context_of(connection: HTTPConnection) -> Context:
    context: Context = connection.state.context
    return context
