"""A cursor is a place in a list that is ordered by time and id, so later arrivals shift nothing."""

import base64
from datetime import UTC, datetime

from opsgym.errors import InvalidInput


def cursor_at(moment: datetime | None, row_id: str) -> str:
    return base64.urlsafe_b64encode(f"{moment}|{row_id}".encode()).decode().rstrip("=")


def place_of(cursor: str) -> tuple[datetime, str]:
    try:
        moment, row_id = base64.urlsafe_b64decode(cursor + "==").decode().split("|")
        if row_id.isalnum():
            return datetime.fromisoformat(moment).astimezone(UTC), row_id
    except (ValueError, OverflowError):
        pass
    raise InvalidInput("invalid_cursor", "That is not a cursor. Pass a page's next_cursor unchanged.")
