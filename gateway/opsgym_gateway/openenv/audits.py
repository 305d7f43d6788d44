"""Each environment's audit, run once for each gateway and away from its event loop."""

import asyncio
from collections.abc import Mapping

from pydantic import BaseModel

from opsgym.grading_pool import GradingPool
from opsgym.types import Json

_SEEDS = 10


class AuditCache:
    def __init__(self, configs: Mapping[str, Json]) -> None:
        self._configs = configs
        self._grader = GradingPool(1)  # not the gateway's own, whose episodes would wait behind an audit
        self._reports: dict[str, asyncio.Task[BaseModel]] = {}

    async def of(self, env: str) -> BaseModel:
        task = self._reports.get(env)
        if task is None or (task.done() and task.exception()):
            task = self._reports[env] = asyncio.create_task(self._grader.run(_audit, env, self._configs.get(env)))
        return await asyncio.shield(task)

    def close(self) -> None:
        self._grader.close()


def _audit(env: str, config: Json | None) -> BaseModel:
    from opsgym.audit import check_env

    return check_env(env, seeds=_SEEDS, config=config)
