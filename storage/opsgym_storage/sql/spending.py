"""What trials and evaluations have spent on models.

A trial's row has its running total, and an evaluation's row has the sum of its trials' totals. A total is written
whole and only rises, so the worker and the archiver can both write it, in any order, and count nothing twice.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from sqlalchemy import Connection, bindparam, select, update

from opsgym.api.evaluations import Caps
from opsgym.errors import OpsgymError
from opsgym_storage.sql.tables import evaluations, trials

_AMOUNTS: dict[str, Any] = {"tokens": bindparam("new_tokens"), "cost": bindparam("new_cost")}
_SET_TRIAL = update(trials).where(trials.c.episode_id == bindparam("row")).values(_AMOUNTS)
_SET_EVALUATION = update(evaluations).where(evaluations.c.id == bindparam("row")).values(_AMOUNTS)


class Spending(NamedTuple):
    tokens: int = 0
    cost: float = 0

    @classmethod
    def of(cls, usages: Iterable[Any]) -> Self:
        """The sum of these usages. A figure that is unknown adds nothing."""
        known = [each for each in usages if each]
        tokens = sum((each.prompt_tokens or 0) + (each.completion_tokens or 0) for each in known)
        return cls(tokens, sum(each.cost or 0 for each in known))

    def plus(self, other: "Spending") -> "Spending":
        return Spending(self.tokens + other.tokens, self.cost + other.cost)

    def beyond(self, other: "Spending") -> "Spending":
        """The amount by which this exceeds `other`, or zero."""
        return Spending(max(0, self.tokens - other.tokens), max(0, self.cost - other.cost))


class CapReached(OpsgymError):
    """No more may be spent, so the evaluation is cancelled."""


def cap_reached(caps: Caps, spent: Spending) -> CapReached | None:
    if caps.token_cap and spent.tokens >= caps.token_cap:
        return CapReached("token_cap_reached", f"It reached its token_cap of {caps.token_cap:,}.")
    if caps.cost_cap and spent.cost >= caps.cost_cap:
        return CapReached("cost_cap_reached", f"It reached its cost_cap of {caps.cost_cap:g}.")
    return None


def total(connection: Connection, evaluation_id: str) -> Spending:
    found = connection.execute(select(*evaluations.c["tokens", "cost"]).filter_by(id=evaluation_id)).first()
    return Spending(*found) if found else Spending()


def record(connection: Connection, evaluation_id: str, by_episode: Mapping[str, Spending]) -> Spending:
    """Raise these trials' totals to the given ones, and return the evaluation's. It locks all of those rows."""
    # Every writer locks an evaluation before its trials, and trials in order of id, so that none can deadlock.
    # An update takes the lock, because SQLite has no SELECT FOR UPDATE.
    lock = update(evaluations).filter_by(id=evaluation_id).values(tokens=evaluations.c.tokens)
    if (found := connection.execute(lock.returning(*evaluations.c["tokens", "cost"])).first()) is None:
        return Spending()
    these = select(*trials.c["episode_id", "tokens", "cost"]).where(trials.c.episode_id.in_(by_episode))
    spent, raised = Spending(*found), []
    for episode_id, *amounts in connection.execute(these.order_by(trials.c.episode_id).with_for_update()).all():
        if any(more := by_episode[episode_id].beyond(was := Spending(*amounts))):
            raised.append(_values(episode_id, was.plus(more)))
            spent = spent.plus(more)
    if raised:
        connection.execute(_SET_TRIAL, raised)
        connection.execute(_SET_EVALUATION, [_values(evaluation_id, spent)])
    return spent


def _values(row_id: str, spent: Spending) -> dict[str, Any]:
    return {"row": row_id, "new_tokens": spent.tokens, "new_cost": spent.cost}
