"""The parts that routes work with, built once for each gateway."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from starlette.requests import HTTPConnection

from opsgym.grader import Grader
from opsgym.settings import Settings
from opsgym.types import Json
from opsgym_gateway.access import Access
from opsgym_gateway.audits import Audits
from opsgym_gateway.copies import Copies
from opsgym_gateway.lookup import Lookup
from opsgym_gateway.play import Play
from opsgym_gateway.starts import Starts
from opsgym_gateway.tools import Tools
from opsgym_storage.connection import Connection
from opsgym_storage.database import Database
from opsgym_storage.evaluations import Evaluations
from opsgym_storage.history import History
from opsgym_storage.keyring import Keyring
from opsgym_storage.keys import Keys
from opsgym_storage.live import LiveEpisodes
from opsgym_storage.reports import Reports
from opsgym_storage.sessions import Sessions
from opsgym_storage.throttle import Throttle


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
    throttle: Throttle
    sessions: Sessions
    lookup: Lookup
    play: Play
    starts: Starts


@asynccontextmanager
async def open_context(settings: Settings, database: Database, owner: str, serving: Serving) -> AsyncIterator[Context]:
    redis, tools, history = Connection(settings.redis_url), Tools(settings), History(database)
    live, grader, keyring = LiveEpisodes(redis), Grader(settings.grader_processes), Keyring(Keys(database), redis)
    copies, lookup, audits = Copies(), Lookup(live, history), Audits(serving.configs)
    play = Play(live, copies, lookup, tools, grader, settings)
    await keyring.refresh()
    refresher = asyncio.create_task(keyring.keep_fresh())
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
            throttle=Throttle(redis, settings.lease_seconds),
            sessions=Sessions(redis, settings.idle_seconds),
            lookup=lookup,
            play=play,
            starts=Starts(live, copies, lookup, play, settings, serving.configs),
        )
    finally:
        refresher.cancel()
        grader.close()
        audits.close()
        tools.close()
        await redis.close()


def context_of(connection: HTTPConnection) -> Context:
    context: Context = connection.state.context
    return context
