"""Asks all that a gateway depends on at once, for probes and scrapes, which cannot wait long."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from opsgym.errors import OpsgymError, Unavailable
from opsgym_gateway.context import Context
from opsgym_storage.redis.connection import Connection
from opsgym_storage.sql.database import Database

_PATIENCE_SECONDS = 3
_threads = ThreadPoolExecutor(2, "probe")  # their own, so that probing a hung database holds up nothing else


OfRedis = Callable[[Connection], Awaitable[object]]


async def probe_dependencies(
    context: Context, of_database: Callable[[Database], object], of_redis: OfRedis | None = None
) -> dict[str, Any]:
    """By name, each one's answer or the error that stands for it."""
    questions: dict[str, Awaitable[object]] = {
        "redis": _if_writable(context.redis, of_redis),
        "database": asyncio.get_running_loop().run_in_executor(_threads, _if_committing, context.database, of_database),
        **{name: service.send([]) for name, service in context.tools.services.items()},
    }
    answers = await asyncio.gather(*map(_in_time, questions, questions.values()))
    return dict(zip(questions, answers, strict=True))


def _if_committing(database: Database, question: Callable[[Database], object]) -> object:
    """A database that is read-only or full still answers reads."""
    answer = question(database)
    database.require_writable()
    return answer


async def _if_writable(redis: Connection, question: OfRedis | None) -> object:
    """A demoted Redis still answers reads. Removing a key that is never set is a write that changes nothing."""
    await redis.run("DEL", "opsgym:probe")
    return question and await question(redis)


async def _in_time(name: str, question: Awaitable[object]) -> object:
    try:
        return await asyncio.wait_for(question, _PATIENCE_SECONDS)
    except OpsgymError as error:
        return error
    except TimeoutError:
        who = {"redis": "Redis", "database": "The database"}.get(name, f"The {name} service")
        return Unavailable("not_ready", f"{who} gave no answer in {_PATIENCE_SECONDS} s.")
