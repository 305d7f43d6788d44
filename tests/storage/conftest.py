import pytest

from opsgym.settings import Settings
from opsgym_storage.sql import schema
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.tables import identity, metadata
from tests.storage.records import Store
from tests.support import databases


@pytest.fixture(params=databases.KINDS)
def kind(request):
    return request.param


@pytest.fixture
def new_database(request, kind, tmp_path_factory):
    """Makes empty databases of one kind, and returns their URLs."""
    stack = request.getfixturevalue("deployed") if kind == "postgres" else None
    return lambda: databases.empty(kind, stack, tmp_path_factory.mktemp("database"))


@pytest.fixture
def database_url(new_database):
    return new_database()


@pytest.fixture(scope="session")
def migrated():
    """One migrated database of each kind, since migrating takes longer than most of these tests."""
    return {}


@pytest.fixture
def database(kind, migrated, new_database):
    """A migrated database with no rows. A test that changes the schema must change it back."""
    if kind not in migrated:
        migrated[kind] = Database(Settings(database_url=new_database()))
        schema.migrate(migrated[kind])
    with migrated[kind].begin() as connection:
        for table in reversed(metadata.sorted_tables):
            if table is not identity:
                connection.execute(table.delete())
    yield migrated[kind]
    migrated[kind].engine.dispose()  # an open connection would delay Postgres's shutdown


@pytest.fixture
def store(database):
    return Store(database)
