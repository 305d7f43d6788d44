"""The parts that routes work with, built once for each gateway."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from starlette.requests import HTTPConnection

from opsgym.settings import Settings
from opsgym.types import Json
from opsgym_gateway.access import Access
from opsgym_gateway.audits import Audits
from opsgym_gateway.computing import Computing
from opsgym_gateway.copies import Copies
from opsgym_gateway.heartbeat import Heartbeat
from opsgym_gateway.lookup import Lookup
from opsgym_gateway.play import Play
from opsgym_gateway.rollbacks import Rollbacks
from opsgym_gateway.starts import Starts
from opsgym_gateway.tools import Tools
from opsgym_storage.analytics.reports import Reports
from opsgym_storage.redis.connection import Connection, location
from opsgym_storage.redis.episodes import LiveEpisodes
from opsgym_storage.redis.key_cache import ApiKeyCache
from opsgym_storage.redis.rate_limits import EndpointLimits
from opsgym_storage.redis.sessions import Sessions
from opsgym_storage.sql.archive import Archive
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.episodes import History
from opsgym_storage.sql.evaluations import Evaluations
from opsgym_storage.sql.keys import Keys


@dataclass(frozen=True)
class Serving:
    """What the command that runs a gateway chooses, beyond the settings."""

    root_env: str | None = None
    configs: Mapping[str, Json] = field(default_factory=dict)  # by environment; a request's own go on top
    operator_key: str | None = None


@dataclass(frozen=True)
class Context:
    settings: Settings
    configs: Mapping[str, Json]
    redis: Connection
    database: Database
    access: Access
    tools: Tools
    audits: Audits
    history: History
    evaluations: Evaluations
    reports: Reports
    throttle: EndpointLimits
    sessions: Sessions
    lookup: Lookup
    play: Play
    starts: Starts


@asynccontextmanager
async def open_context(settings: Settings, database: Database, owner: str, serving: Serving) -> AsyncIterator[Context]:
    redis, tools, history = Connection(location(settings, database)), Tools(settings), History(database)
    live, computing = LiveEpisodes(redis), Computing(settings.grader_processes)
    keyring = ApiKeyCache(Keys(database), redis, confirms=not serving.operator_key)
    copies, lookup, audits = (
        Copies(),
        Lookup(live, history, Rollbacks(live, Archive(database))),
        Audits(serving.configs),
    )
    play = Play(live, copies, lookup, tools, computing, settings)
    await keyring.refresh()
    tasks = [asyncio.create_task(keyring.keep_fresh())]
    if not serving.operator_key:  # no agent can reach a command's own gateway, so it must not run the idle clock
        heartbeat = Heartbeat(live, tools, settings.idle_seconds)
        if settings.redis_url is None:  # however quick the restart, the last server's clients were cut off
            await heartbeat.beat(after_outage=True)
        tasks.append(asyncio.create_task(heartbeat.keep_beating()))
    try:
        yield Context(
            settings=settings,
            configs=serving.configs,
            redis=redis,
            database=database,
            access=Access(settings, keyring, serving.operator_key),
            tools=tools,
            audits=audits,
            history=history,
            evaluations=Evaluations(database, owner),
            reports=Reports(database),
            throttle=EndpointLimits(redis, settings.lease_seconds),
            sessions=Sessions(redis, settings.idle_seconds, live.memory),
            lookup=lookup,
            play=play,
            starts=Starts(live, copies, lookup, play, computing, settings, serving.configs),
        )
    finally:
        for task in tasks:
            task.cancel()
        computing.close()
        audits.close()
        tools.close()
        await redis.close()


def context_of(connection: HTTPConnection) -> Context:
    context: Context = connection.state.context
    return context
