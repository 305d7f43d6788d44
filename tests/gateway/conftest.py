import pytest

import opsgym


@pytest.fixture
def client(api):
    with opsgym.Client(str(api.base_url)) as client:
        yield client
