"""A cursor is a place in a list that is ordered by some value and then by id, so later arrivals shift nothing."""

import base64
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from opsgym.errors import InvalidInput


def moment(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(UTC)


def cursor_at(value: object, row_id: str, sort: str = "newest") -> str:
    return base64.urlsafe_b64encode(f"{sort}|{value}|{row_id}".encode()).decode().rstrip("=")


def place_of(cursor: str, sort: str = "newest", read: Callable[[str], Any] = moment) -> tuple[Any, str]:
    try:
        made_for, value, row_id = base64.urlsafe_b64decode(cursor + "==").decode().split("|")
        if made_for == sort and row_id.isalnum():
            return read(value), row_id
    except (ValueError, OverflowError):
        pass
    detail = "That is not a cursor of this list. Pass a page's next_cursor unchanged, and keep the same sort."
    raise InvalidInput("invalid_cursor", detail)
