"""The errors that a caller can get. They are the same in process and over HTTP.

OpsgymError
├── InvalidInput   422  the request is invalid
│   └── TooLarge   413
├── Forbidden      403  this key may not do that
│   └── Unauthorized  401
├── NotFound       404
├── Conflict       409  the request is valid, but not in the episode's current state
└── Unavailable    503  try again; a step's outcome is unknown
    └── Busy       429
"""

import re
from collections.abc import Iterable
from typing import Self


class OpsgymError(Exception):
    """`code` is stable and meant for programs, `detail` is for people."""

    status = 500

    def __init__(self, code: str, detail: str, choices: list[str] | None = None) -> None:
        super().__init__(code, detail, choices)
        self.code = code
        self.detail = detail
        self.choices = choices

    def __str__(self) -> str:
        return self.detail

    @classmethod
    def unknown(cls, kind: str, given: object, choices: Iterable[str]) -> Self:
        valid = list(choices)
        detail = f"Unknown {kind} {str(given)[:80]!r}. Choose from: {', '.join(valid)}."
        return cls(f"unknown_{kind}", detail, valid)


class InvalidInput(OpsgymError):
    status = 422


class TooLarge(InvalidInput):
    status = 413


class Forbidden(OpsgymError):
    status = 403


class Unauthorized(Forbidden):
    status = 401


class NotFound(OpsgymError):
    status = 404

    @classmethod
    def by_id(cls, code: str, kind: str, given: str) -> Self:
        """Adds a hint if `given` looks like a shortened id, as the web app's lists show them."""
        hint = " Give all 32 characters of its id." if re.fullmatch("[0-9a-f]{6,31}", given) else ""
        return cls(code, f"There is no {kind} {given[:80]!r}.{hint}")


class Conflict(OpsgymError):
    status = 409


class Unavailable(OpsgymError):
    status = 503


class Busy(Unavailable):
    status = 429
    retry_after = 0  # in seconds, where an overloaded server has asked for a pause


BY_STATUS = {
    each.status: each
    for each in (InvalidInput, TooLarge, Forbidden, Unauthorized, NotFound, Conflict, Unavailable, Busy)
}
