"""Counts the deployment's live episodes, unarchived episodes and unfinished trials, for metrics and shutdown."""

import asyncio
from typing import NamedTuple

from sqlalchemy import func, select

from opsgym_storage.redis import memory
from opsgym_storage.redis.connection import Connection
from opsgym_storage.redis.shards import Shard
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.evaluations import IS_ACTIVE, IS_EXTERNAL, IS_UNFINISHED
from opsgym_storage.sql.tables import evaluations, trials


class EpisodeBacklog(NamedTuple):
    live: int
    in_outbox: int
    outbox_age: float
    set_aside: int
    memory: dict[str, int]  # from Redis's INFO, so empty in local mode


class TrialBacklog(NamedTuple):
    waiting: int
    running: int


async def episodes_in(redis: Connection) -> EpisodeBacklog:
    live, in_outbox, ages, set_aside = zip(
        *await asyncio.gather(*(_in_shard(redis, each) for each in redis.shards)), strict=True
    )
    return EpisodeBacklog(sum(live), sum(in_outbox), max(ages), sum(set_aside), await memory.report(redis))


async def _in_shard(redis: Connection, shard: Shard) -> tuple[int, int, float, int]:
    live, in_outbox, oldest, set_aside, now = await asyncio.gather(
        redis.run("ZCARD", shard.live),
        redis.run("XLEN", shard.outbox),
        redis.run("XRANGE", shard.outbox, "-", "+", "COUNT", 1),
        redis.run("SCARD", shard.set_aside),
        redis.now(shard),
    )
    added = int(oldest[0][0].partition(b"-")[0]) / 1000 if oldest else now  # an entry's id begins with its time
    return live, in_outbox, max(0, now - added), set_aside


def trials_in(database: Database) -> TrialBacklog:
    """External evaluations are left out, since more workers would not help them."""
    for_workers = IS_ACTIVE & ~IS_EXTERNAL
    unstarted = select(func.sum(evaluations.c.total - evaluations.c.started)).where(for_workers)
    unfinished = select(trials.c.status, func.count()).join(evaluations).where(for_workers, IS_UNFINISHED)
    with database.begin() as connection:
        counts = {row[0]: row[1] for row in connection.execute(unfinished.group_by(trials.c.status))}
        return TrialBacklog(int(connection.scalar(unstarted) or 0) + counts.get("queued", 0), counts.get("running", 0))


def trials_left_by(database: Database, owner: str) -> list[str]:
    """The episode ids of the unfinished trials of `owner`'s evaluations that have stopped."""
    stopped = select(evaluations.c.id).where(evaluations.c.owner == owner, ~IS_ACTIVE)
    with database.begin() as connection:
        return list(
            connection.scalars(select(trials.c.episode_id).where(trials.c.evaluation.in_(stopped), IS_UNFINISHED))
        )
