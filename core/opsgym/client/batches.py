"""Many starts or steps, sent in as few requests as the server takes. A retry sends only the unanswered items."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Generic

from pydantic_core import to_json

from opsgym.api.batches import MOST_ITEMS
from opsgym.api.problems import Problem
from opsgym.client.request import Call, ReplyT
from opsgym.errors import BY_STATUS, InvalidInput, OpsgymError, Unavailable
from opsgym.types import Json
from opsgym.validation import clean

_MOST_BYTES = 1_000_000  # under a server's default max_body_bytes
_UNSENT = Unavailable("no_server", "The server became unavailable before it answered this item.")


class Batch(Generic[ReplyT]):
    def __init__(
        self, path: str, items: Iterable[Json | OpsgymError], read: Callable[[bytes], Sequence[ReplyT | Problem]]
    ) -> None:
        self._path = path
        self._read = read
        self._waiting: dict[int, bytes] = {}
        self.results: list[ReplyT | OpsgymError] = []
        self.was_answered = False
        for index, item in enumerate(items):
            self.results.append(item if isinstance(item, OpsgymError) else _UNSENT)
            if not isinstance(item, OpsgymError):
                try:
                    self._waiting[index] = to_json(clean(item, max_text=math.inf))
                except InvalidInput as error:
                    self.results[index] = error

    def calls(self) -> Iterator[Call[None]]:
        """The requests of one attempt. After the last, this raises the error of an item that should be tried again."""
        for indexes in self._groups():
            body = b'{"items":[%b]}' % b",".join(self._waiting[index] for index in indexes)
            yield Call(partial(self._keep, indexes), "POST", self._path, body)
        for index in self._waiting:
            if isinstance(error := self.results[index], Unavailable):
                raise error

    def _groups(self) -> list[list[int]]:
        groups, room = list[list[int]](), 0
        for index, item in self._waiting.items():
            if len(item) > room or len(groups[-1]) == MOST_ITEMS:
                groups.append([])
                room = _MOST_BYTES
            groups[-1].append(index)
            room -= len(item)
        return groups

    def _keep(self, indexes: list[int], body: bytes) -> None:
        for index, reply in zip(indexes, self._read(body), strict=True):
            self.results[index] = result = _error(reply) if isinstance(reply, Problem) else reply
            if not isinstance(result, Unavailable):
                del self._waiting[index]
        self.was_answered = True


def _error(problem: Problem) -> OpsgymError:
    return BY_STATUS.get(problem.status, OpsgymError)(problem.code, problem.detail, problem.choices)
