"""Runs each environment's audit for /validate, in another process, and caches the report."""

import asyncio
from collections.abc import Mapping

from pydantic import BaseModel

from opsgym.grading_pool import GradingPool
from opsgym.types import Json

_SEEDS = 10


class AuditCache:
    def __init__(self, configs: Mapping[str, Json]) -> None:
        self._configs = configs
        self._pool = GradingPool(1)  # a separate pool, so that no episode's grade waits behind an audit
        self._reports: dict[str, asyncio.Task[BaseModel]] = {}

    async def report(self, env: str) -> BaseModel:
        task = self._reports.get(env)
        if task is None or (task.done() and task.exception()):
            task = self._reports[env] = asyncio.create_task(self._pool.run(_audit, env, self._configs.get(env)))
        return await asyncio.shield(task)

    def close(self) -> None:
        self._pool.close()


def _audit(env: str, config: Json | None) -> BaseModel:
    from opsgym.audit import check_env

    return check_env(env, seeds=_SEEDS, config=config)
