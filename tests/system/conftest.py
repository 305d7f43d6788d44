import pytest

from tests.support.api import Api
from tests.support.processes import free_port


@pytest.fixture
def api(stack):
    with Api(stack.url) as client:
        yield client


@pytest.fixture
def another(stack):
    """Starts one more process of a service."""
    started = []

    def start(name, **variables):
        port = free_port()
        process = stack.process(name, port)
        process.url = stack.with_key(f"http://127.0.0.1:{port}")
        process.env |= variables
        started.append(process.start())
        return process.wait_ready()

    yield start
    for process in started:
        process.stop()
