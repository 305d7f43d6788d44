import pytest

from opsgym.settings import Settings
from opsgym_storage.sql import schema
from opsgym_storage.sql.database import Database
from tests.storage.records import Store
from tests.support import databases


@pytest.fixture(params=databases.KINDS)
def new_database(request, tmp_path):
    """Makes empty databases of one kind, and gives their URLs."""
    stack = request.getfixturevalue("deployed") if request.param == "postgres" else None
    return lambda: databases.empty(request.param, stack, tmp_path)


@pytest.fixture
def database_url(new_database):
    return new_database()


@pytest.fixture
def database(database_url):
    database = Database(Settings(database_url=database_url))
    schema.migrate(database)
    yield database
    database.engine.dispose()


@pytest.fixture
def store(database):
    return Store(database)
