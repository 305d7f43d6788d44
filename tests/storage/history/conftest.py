import pytest

from tests.storage.history.records import Store


@pytest.fixture
def store(database):
    return Store(database)
