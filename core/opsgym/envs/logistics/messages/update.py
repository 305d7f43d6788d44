"""The parameters of `update_crm`, and the message that the customer gets from them."""

import re
from datetime import date
from typing import Any, NamedTuple, Self

from opsgym import Json, ToolError
from opsgym.envs.logistics.models import STATUSES, TOOLS
from opsgym.envs.shared.data_files import load
from opsgym_services.records import Status

_NEWS: dict[str, list[str]] = load("logistics", "news.toml")
_PARAMETERS = frozenset(TOOLS["update_crm"].parameters)
_LARGEST_AMOUNT = 10**9
_ISO_DATE = re.compile("[0-9]{4}-[0-9]{2}-[0-9]{2}")

INVALID_DATE = "delivery_date must be a date in the form YYYY-MM-DD, or empty."


class Update(NamedTuple):
    order_id: str
    status: Status | None
    delivery_date: date | None
    refund_amount: float
    message: str

    @classmethod
    def parse(cls, parameters: Json) -> Self:
        """Raises a `ToolError` that names the wrong parameter. A null parameter counts as left out."""
        given = parameters.get
        if not parameters.keys() <= _PARAMETERS and any(
            given(name) is not None for name in parameters.keys() - _PARAMETERS
        ):
            raise ToolError(f"update_crm takes only these parameters: {', '.join(TOOLS['update_crm'].parameters)}.")
        order_id, status, message = given("order_id"), given("status"), given("message")
        if not (isinstance(order_id, str) and (message is None or isinstance(message, str))):
            raise ToolError("update_crm takes order_id and message as text.")
        if status is not None or not (message and message.strip()):
            status = _status(status)
        return cls(order_id, status, _date(given("delivery_date")), _amount(given("refund_amount")), message or "")

    def render(self) -> str:
        """A sentence made from the typed fields, and then the note. With no status, the message is sent unchanged."""
        if self.status is None:
            return self.message
        detail = self.refund_amount if self.status == "refunded" else self.delivery_date
        news = _NEWS[self.status][bool(detail)].format(delivery_date=detail, refund_amount=detail)
        return f"Your order {self.order_id.strip().upper()} {news}.\n\n{self.message}".strip()


def _status(value: Any) -> Status:
    if isinstance(value, str) and (status := value.strip().lower()) in STATUSES:
        return status
    raise ToolError(f"update_crm needs a status, which is one of {', '.join(STATUSES)}.")


def _date(value: Any) -> date | None:
    if value is None or (isinstance(value, str) and not value.strip()):
        return None
    try:
        if isinstance(value, str) and _ISO_DATE.fullmatch(value.strip()):
            return date.fromisoformat(value.strip())
    except ValueError:
        pass
    raise ToolError(INVALID_DATE)


def _amount(value: Any) -> float:
    if value is None:
        return 0
    if isinstance(value, str) and re.fullmatch(r"(?:[0-9]{1,9}(?:\.[0-9]{1,9})?)?", value.strip()):
        value = float(value.strip() or 0)
    if isinstance(value, (int, float)) and not isinstance(value, bool) and 0 <= value < _LARGEST_AMOUNT:
        return round(value, 2)
    raise ToolError("refund_amount must be a number of dollars, such as 149.99, or 0.")
