from concurrent.futures import ThreadPoolExecutor

from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from opsgym_storage.tables import metadata


def test_the_migrations_and_the_tables_agree(database):
    with database.begin() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_server_waits_for_the_migration_and_several_migrations_can_race(cli, database_url):
    assert "opsgym migrate" in cli("serve", "--port", "0", status=1, OPSGYM_DATABASE_URL=database_url).stderr
    with ThreadPoolExecutor(3) as pool:
        said = list(pool.map(lambda _: cli("migrate", OPSGYM_DATABASE_URL=database_url).stdout, range(3)))
    assert sorted(said) == ["Migrated the database.\n"] + ["The database is up to date.\n"] * 2
    assert "completed" in cli("eval", "logistics", "--episodes", "1", OPSGYM_DATABASE_URL=database_url).stdout


def test_a_database_from_a_newer_version_is_left_alone(cli, database, database_url):
    with database.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    assert "newer opsgym" in cli("migrate", status=1, OPSGYM_DATABASE_URL=database_url).stderr
