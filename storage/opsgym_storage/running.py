"""Which of an evaluation's trials are being played."""

from sqlalchemy import select

from opsgym_storage.database import Database
from opsgym_storage.tables import trials


def running_episodes(database: Database, evaluation_id: str, most: int) -> list[str]:
    """Their ids, in the order that the trials were made."""
    statement = select(trials.c.episode_id).filter_by(evaluation=evaluation_id, status="running")
    with database.begin() as connection:
        return list(connection.scalars(statement.order_by(*trials.c["trial", "seed", "part"]).limit(most)))
