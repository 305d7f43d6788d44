import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import inspect

from opsgym.settings import Settings
from opsgym_storage.sql import schema
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.tables import metadata
from tests.support.programs import ROOT

# The views have no model in the code. What they must offer is what the manual says.
VIEWS = {
    view: re.findall(r"`(\w+)`", columns)
    for view, columns in re.findall(r"^\| `(analysis_\w+)` \|(.*)", (ROOT / "docs/history.md").read_text(), re.M)
}


def layout(connection):
    """All that the database says of its tables. Alembic's own comparison overlooks keys and an index's condition."""
    inspector, found = inspect(connection), {}
    for table in set(inspector.get_table_names()) - {"alembic_version"}:
        for column in inspector.get_columns(table):
            found[f"{table}.{column['name']}"] = repr(column["type"]), column["nullable"], column["default"]
        for index in inspector.get_indexes(table):
            options = {name: str(value) for name, value in index.get("dialect_options", {}).items()}
            found[index["name"]] = table, index["column_names"], index["unique"], options
        asks = "pk_constraint", "foreign_keys", "unique_constraints", "check_constraints"
        found[table] = [getattr(inspector, f"get_{each}")(table) for each in asks]
    for view in inspector.get_view_names():
        found[view] = list(connection.exec_driver_sql(f"SELECT * FROM {view}").keys())
    return found


@pytest.fixture
def database(database_url):
    """These tests damage the schema, so each has a database of its own."""
    database = Database(Settings(database_url=database_url))
    schema.migrate(database)
    yield database
    database.engine.dispose()


@pytest.fixture
def disagreements(database, new_database):
    """The names on which the migrated database differs from one that is made straight from the models."""
    modelled = Database(Settings(database_url=new_database()))
    with modelled.begin() as connection:
        metadata.create_all(connection)
        wanted = layout(connection) | VIEWS
    modelled.engine.dispose()

    def find():
        with database.begin() as connection:
            found = layout(connection)
        return {name for name in wanted | found if wanted.get(name) != found.get(name)}

    return find


def test_the_migrations_and_the_models_agree_and_each_kind_of_difference_would_show(database, disagreements):
    assert disagreements() == set()
    changes = {
        "keys.extra": "ALTER TABLE keys ADD extra text",
        "keys.rate_limit": "ALTER TABLE keys DROP rate_limit; ALTER TABLE keys ADD rate_limit bigint",
        "keys.revoked_at": "ALTER TABLE keys DROP revoked_at",
        "identity": "DROP TABLE identity; CREATE TABLE identity (id text NOT NULL)",
        "trials_by_status": "DROP INDEX trials_by_status",
        "episodes_by_parent": "DROP INDEX episodes_by_parent; "
        "CREATE INDEX episodes_by_parent ON episodes (parent, ended_at, id)",
        "analysis_steps": "DROP VIEW analysis_steps",
        "analysis_episodes": "DROP VIEW analysis_episodes; CREATE VIEW analysis_episodes AS SELECT id FROM episodes",
    }
    with database.begin() as connection:
        for statement in "; ".join(changes.values()).split("; "):
            connection.exec_driver_sql(statement)
    assert disagreements() == changes.keys()


def test_a_server_waits_for_the_migration_and_several_migrations_can_race(cli, database_url):
    assert "opsgym migrate" in cli("serve", "--port", "0", status=1, OPSGYM_DATABASE_URL=database_url).stderr
    with ThreadPoolExecutor(3) as pool:
        said = list(pool.map(lambda _: cli("migrate", OPSGYM_DATABASE_URL=database_url).stdout, range(3)))
    assert sorted(said) == ["Migrated the database.\n"] + ["The database is up to date.\n"] * 2
    assert "completed" in cli("eval", "logistics", "--episodes", "1", OPSGYM_DATABASE_URL=database_url).stdout


FROM_THE_FUTURE = "UPDATE alembic_version SET version_num = '9999'"


def test_a_database_from_a_newer_version_is_refused_in_one_line(cli, database, database_url):
    with database.begin() as connection:
        connection.exec_driver_sql(FROM_THE_FUTURE)
    for command in (["migrate"], ["serve", "--port", "0"]):
        [line] = cli(*command, status=1, OPSGYM_DATABASE_URL=database_url).stderr.splitlines()
        assert "revision 9999, from a newer opsgym" in line


def test_a_local_history_from_a_newer_version_is_refused(cli, tmp_path):
    cli("migrate")
    with closing(sqlite3.connect(tmp_path / "history.sqlite")) as history, history:
        history.execute(FROM_THE_FUTURE)
    [line] = cli("episodes", "list", status=1).stderr.splitlines()
    assert "revision 9999, from a newer opsgym" in line


def test_a_local_history_that_is_no_database_is_named_and_left_alone(cli, tmp_path):
    (history := tmp_path / "history.sqlite").write_text(text := "These are my notes.\n" * 100)
    [line] = cli("episodes", "list", status=1).stderr.splitlines()
    assert f"{history}: file is not a database" in line and history.read_text() == text
