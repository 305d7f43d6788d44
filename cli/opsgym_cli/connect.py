"""How a command reaches a gateway: the one at `--url`, or its own for as long as it runs."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from pydantic import TypeAdapter, ValidationError

from opsgym.client import Client
from opsgym.errors import InvalidInput
from opsgym.settings import HttpUrl, Settings


@contextmanager
def connect(url: str | None, settings: Settings | None = None, *, evaluates: bool = False) -> Iterator[Client]:
    if url:
        try:
            url = TypeAdapter[str](HttpUrl).validate_python(url)
        except ValidationError:
            raise InvalidInput("bad_url", "--url must look like http://localhost:8000.") from None
        with closing(Client(url)) as client:
            yield client
        return

    from opsgym_cli import listening, local

    listener = listening.bind("127.0.0.1", 0)
    with (
        local.stack(settings or Settings.load(), listener, lasting=False, evaluates=evaluates) as own,
        closing(Client(own)) as client,
    ):
        yield client
