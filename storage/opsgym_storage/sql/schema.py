"""Checks the database's schema and brings it up to date."""

import logging
import re
from functools import cache

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_random

from opsgym.errors import Conflict, InvalidInput, Unavailable
from opsgym.settings import Settings
from opsgym_storage.sql.database import Database, driver_message

logger = logging.getLogger(__name__)

_MIGRATION_LOCK = int.from_bytes(b"opsgym")
# Connection errors that waiting cannot fix. libpq gives them no SQLSTATE, so this matches its English messages.
# A server with another language is treated as being down.
_BAD_SETTING = re.compile(
    r"authentication failed|no password supplied|does not exist|pg_hba|invalid .*(value|option)|permission denied for"
    r"|certificate|does not support SSL"
)


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", "opsgym_migrations:")
    return config


@cache
def _revisions() -> list[str]:
    """Newest first. The list is cached, since it imports every migration and each readiness probe needs it."""
    return [each.revision for each in ScriptDirectory.from_config(_config()).walk_revisions()]


def _is_current(connection: Connection) -> bool:
    known = _revisions()
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision and revision not in known:
        raise Conflict("newer_database", f"The database is at revision {revision}, from a newer opsgym. Upgrade.")
    return revision == known[0]


def open_database(settings: Settings, *, must_answer: bool = True) -> Database:
    """Migrates local mode's database. A configured database must have been migrated by `opsgym migrate`."""
    database = Database(settings)
    try:
        if settings.database_url is None:
            migrate(database)
        else:
            require_current(database)
    except Unavailable as outage:
        if settings.database_url and _BAD_SETTING.search(outage.detail):
            raise InvalidInput("bad_setting", f"OPSGYM_DATABASE_URL: {driver_message(outage.__cause__)}") from None
        if must_answer:
            raise
        logger.warning("%s Starting without it.", outage)
    return database


def require_current(database: Database) -> None:
    with database.begin() as connection:
        if not _is_current(connection):
            raise Conflict("unmigrated_database", "The database's schema is missing or old. Run `opsgym migrate`.")


def migrate(database: Database) -> bool:
    """Apply the missing migrations, and say whether there were any. Several processes may do so at once."""
    if not database.is_sqlite:
        return _upgrade(database, f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
    try:
        _use_write_ahead_log(database)
        return _upgrade(database, "BEGIN IMMEDIATE")
    except Unavailable as fault:
        detail = f"Cannot use {database.engine.url.database}: {driver_message(fault.__cause__)}."
        raise Unavailable(fault.code, detail) from None


def _upgrade(database: Database, lock: str) -> bool:
    with database.begin() as connection:
        connection.exec_driver_sql(lock)
        if _is_current(connection):
            return False
        config = _config()
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
        return True


@retry(retry=retry_if_exception_type(Unavailable), stop=stop_after_attempt(20), wait=wait_random(0, 0.1), reraise=True)
def _use_write_ahead_log(database: Database) -> None:
    """Lets processes read while one writes. SQLite does not wait for the lock that this switch needs."""
    with database.begin() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode=WAL")
