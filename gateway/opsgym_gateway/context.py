"""The parts that routes work with, built once for each gateway."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from fastapi import Request

from opsgym.grader import Grader
from opsgym.settings import Settings
from opsgym_gateway.lookup import Lookup
from opsgym_gateway.play import Play
from opsgym_gateway.tools import Tools
from opsgym_storage.connection import Connection
from opsgym_storage.database import Database
from opsgym_storage.evaluations import Evaluations
from opsgym_storage.history import History
from opsgym_storage.live import LiveEpisodes


@dataclass(frozen=True)
class Context:
    settings: Settings
    redis: Connection
    database: Database
    tools: Tools
    history: History
    evaluations: Evaluations
    lookup: Lookup
    play: Play


@asynccontextmanager
async def open_context(settings: Settings, database: Database, owner: str) -> AsyncIterator[Context]:
    redis, tools, history = Connection(settings.redis_url), Tools(settings), History(database)
    live = LiveEpisodes(redis)
    lookup = Lookup(live, history)
    grader = Grader(settings.grader_processes)
    play = Play(live, lookup, tools, grader, settings.max_live_episodes)
    try:
        yield Context(settings, redis, database, tools, history, Evaluations(database, owner), lookup, play)
    finally:
        grader.close()
        await tools.close()
        await redis.close()


def context_of(request: Request) -> Context:
    context: Context = request.state.context
    return context
