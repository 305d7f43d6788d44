import uuid

import pytest

from opsgym.settings import Settings
from opsgym_storage import schema
from opsgym_storage.database import Database


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    """An empty database."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/empty.sqlite"
    stack, name = request.getfixturevalue("deployed"), f"test_{uuid.uuid4().hex}"
    stack.sql(f"CREATE DATABASE {name}")
    return f"{stack.variables('migrate')['OPSGYM_DATABASE_URL'].rpartition('/')[0]}/{name}"


@pytest.fixture
def database(database_url):
    database = Database(Settings(database_url=database_url))
    schema.migrate(database)
    yield database
    database.engine.dispose()
