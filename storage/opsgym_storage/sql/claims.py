"""Claims: the leases that external agents hold on trials. They use the same rows and fencing numbers as a worker's."""

import re
import time
from collections.abc import Collection
from typing import Any, NamedTuple, Self

from sqlalchemy import ColumnElement, Connection, case, exists, select, tuple_, update

from opsgym.api.evaluations import ACTIVE, Caps, NewEvaluation, Status
from opsgym.errors import Conflict, NotFound
from opsgym_storage.sql import spending
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.evaluations import EXTERNAL, IS_ACTIVE, IS_EXTERNAL, IS_JUDGING, IS_UNFINISHED
from opsgym_storage.sql.spending import Spending
from opsgym_storage.sql.tables import evaluations, trials
from opsgym_storage.sql.trials import Trial, TrialQueue, in_order

_ID = re.compile(r"([0-9a-f]{32})-([0-9]{1,9})")


class ClaimId(NamedTuple):
    episode: str
    lease: int

    def __str__(self) -> str:
        return f"{self.episode}-{self.lease}"

    @classmethod
    def parse(cls, text: str) -> Self | None:
        return cls(found[1], int(found[2])) if (found := _ID.fullmatch(text)) else None


class Hold(NamedTuple):
    """What a request under a claim needs to know about its trial."""

    claim: ClaimId
    evaluation: str
    status: Status  # the evaluation's
    caps: Caps


class Claims:
    """The claims that one caller may use: those in its project or, for a visitor, in visitors' evaluations."""

    def __init__(self, database: Database, project: str, is_visitor: bool) -> None:
        self._database = database
        self._is_visible = (evaluations.c.project == project) & ~IS_JUDGING
        if is_visitor:
            self._is_visible &= evaluations.c.request["external"]["visitor"].as_boolean()

    def evaluation(self, evaluation_id: str) -> Any:
        """The `status` and `plan` of an evaluation whose trials can be claimed."""
        statement = select(*evaluations.c["status", "plan", "owner"]).filter_by(id=evaluation_id)
        with self._database.begin() as connection:
            row = connection.execute(statement.where(self._is_visible)).first()
        if row is None:
            raise NotFound.by_id("unknown_evaluation", "evaluation", evaluation_id)
        if row.owner != EXTERNAL:
            raise Conflict("not_external", "Workers play this evaluation. To claim trials, submit one with `external`.")
        return row

    def take(self, evaluation_id: str, most: int, seconds: float) -> list[Trial]:
        """Lease trials of an evaluation that `evaluation` has allowed. Those whose claims have lapsed come first."""
        return TrialQueue(self._database, EXTERNAL, seconds).lease_of(evaluation_id, most)

    def hold(self, text: str, seconds: float) -> Hold:
        """Extend a claim for one request. A claim that has lapsed is good until another one takes its trial."""
        claim = ClaimId.parse(text)
        columns = *trials.c["evaluation", "lease", "status"], evaluations.c.status.label("overall")
        statement = select(*columns, evaluations.c.request).join_from(trials, evaluations)
        statement = statement.where(trials.c.episode_id == (claim and claim.episode), self._is_visible, IS_EXTERNAL)
        with self._database.begin() as connection:
            if not (claim and (row := connection.execute(statement).first())):
                raise NotFound("unknown_claim", f"There is no claim {text[:80]!r}.")
            if row.lease != claim.lease:
                raise Conflict("stale_lease", "This claim lapsed, and another one holds its trial now.")
            if row.status == "queued" and row.overall not in ACTIVE:
                raise Conflict("evaluation_stopped", f"The evaluation is {row.overall}. It can be resumed.")
            self._extend(connection, [claim], seconds)
        request = NewEvaluation.model_validate(row.request)
        return Hold(claim, row.evaluation, row.overall, Caps(token_cap=request.token_cap, cost_cap=request.cost_cap))

    def renew(self, claims: Collection[ClaimId], seconds: float) -> list[ClaimId]:
        """Extend these claims, and return those whose evaluations go on."""
        with self._database.begin() as connection:
            rows = self._extend(connection, claims, seconds)
            theirs = select(evaluations.c.id).where(evaluations.c.id.in_({row.evaluation for row in rows}))
            active = set(connection.scalars(theirs.where(IS_ACTIVE)))
        return [ClaimId(row.episode_id, row.lease) for row in rows if row.evaluation in active]

    def release(self, claims: Collection[ClaimId]) -> None:
        statement = update(trials).where(in_order(self._among(claims) & (trials.c.status == "running")))
        with self._database.begin() as connection:
            connection.execute(statement.values(status="queued", deadline=0))

    def spend(self, hold: Hold, total: Spending) -> Spending:
        """Raise the trial's total to this, and return the evaluation's."""
        with self._database.begin() as connection:
            return spending.record(connection, hold.evaluation, {hold.claim.episode: total})

    def _extend(self, connection: Connection, claims: Collection[ClaimId], seconds: float) -> list[Any]:
        """A stopped evaluation's running trials are extended too, so that a turn that is paid for can be stored."""
        may_run = (trials.c.status == "running") | _in_evaluation(IS_ACTIVE)
        until = time.time() + seconds
        statement = update(trials).where(in_order(self._among(claims) & IS_UNFINISHED & may_run))
        statement = statement.values(
            status="running", deadline=case((trials.c.deadline > until, trials.c.deadline), else_=until)
        )
        return list(connection.execute(statement.returning(*trials.c["episode_id", "lease", "evaluation"])))

    def _among(self, claims: Collection[ClaimId]) -> ColumnElement[bool]:
        is_named = tuple_(trials.c.episode_id, trials.c.lease).in_(list(map(tuple, claims)))
        return is_named & _in_evaluation(self._is_visible & IS_EXTERNAL)


def _in_evaluation(which: ColumnElement[bool]) -> ColumnElement[bool]:
    return exists().where(evaluations.c.id == trials.c.evaluation, which)
